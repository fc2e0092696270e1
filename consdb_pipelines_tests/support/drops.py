"""Drops of Solar System results for an observatory's PPDB."""

import itertools
from dataclasses import asdict

import pyarrow as pa
import pytest

from consdb_pipelines.local.simulated_catalogues import FIRST_SS_OBJECT_ID, SimulatedCatalogues, write_drop
from consdb_pipelines.prompt_products.solar_system import applying
from consdb_pipelines.prompt_products.solar_system.drop import RefusedDropError, read_drop
from consdb_pipelines_tests.support.observatory import KEYS, NIGHT

CATALOGUES = {"mpc_orbits": "id", "SSObject": "ssObjectId", "SSSource": "diaSourceId"}


def asteroid(number):
    return FIRST_SS_OBJECT_ID + number


def with_cell(table, column, row, value):
    values = table[column].to_pylist()
    values[row] = value
    return table.set_column(table.column_names.index(column), column, pa.array(values))


class Drops:
    def __init__(self, observatory, root):
        self.observatory, self.root = observatory, root
        self.simulated, self._numbers = SimulatedCatalogues(observatory.ppdb), itertools.count()

    def tables(self, asteroids, found=None, removed=(), withdrawn=()):
        """`found` gives an asteroid's number for each source that turned out to be one."""
        tables = {
            "mpc_orbits": self.simulated.orbits(asteroids),
            "SSObject": self.simulated.objects(asteroids),
        }
        if found:
            sources = self.simulated.sources([source.diaSourceId for source in found], list(found.values()))
            tables |= {"SSSource": sources, "reassociations": sources.select(["diaSourceId", "ssObjectId"])}
        if removed:
            tables["removed_objects"] = pa.table({"diaObjectId": [target.diaObjectId for target in removed]})
        if withdrawn:
            rows = pa.Table.from_pylist([asdict(target) for target in withdrawn])
            tables["withdrawn_forced_sources"] = rows.select(KEYS["DiaForcedSource"])
        return tables

    def write(self, tables, night=NIGHT):
        return write_drop(self.root / f"drop_{next(self._numbers)}", night, tables)

    def apply(self, drop, night=NIGHT, **options):
        """A folder, or tables. Returns the update."""
        directory = self.write(drop, night) if isinstance(drop, dict) else drop
        return applying.apply(self.observatory.apdb, self.observatory.ppdb, read_drop(directory), **options)[
            0
        ]

    def refusal(self, drop, night=NIGHT):
        """Its faults, once it is certain that it changed nothing."""
        before = self.state()
        with pytest.raises(RefusedDropError) as refused:
            self.apply(drop, night)
        assert self.state() == before
        return list(refused.value.faults)

    def state(self):
        """Changes with every write to a row of the catalogues, or to the APDB."""
        tables = [*CATALOGUES, "pipelines_ssp_updates"]
        rows = [self.observatory.sql(f'SELECT xmin::text, ctid::text FROM "{name}"') for name in tables]
        return rows, self.observatory.apdb.chunks()

    def assert_stored(self, name, table):
        """The table has just these rows."""
        cursor = self.observatory.connection.execute(f'TABLE "{name}"', binary=True)
        names = [column.name for column in cursor.description]
        unpadded = ([cell.rstrip() if isinstance(cell, str) else cell for cell in row] for row in cursor)
        stored, key = (dict(zip(names, row, strict=True)) for row in unpadded), CATALOGUES[name]
        wanted = {row[key]: dict.fromkeys(names) | row for row in table.to_pylist()}
        assert {row[key]: row for row in stored} == wanted


@pytest.fixture
def drops(observatory, tmp_path):
    return Drops(observatory, tmp_path)
