"""Finding each quicklook row's parent, from its id, its natural key, or both."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.consdb.tables import Layout, TableSpec

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
_NOT_FOUND = -1


@dataclass(frozen=True)
class Matches:
    keys: dict[str, Integers]  # the parent's id and natural key, meaningless in a row with a fault
    faults: dict[str, Mask]  # the rows to refuse, by cause


class Parents:
    """The keys of the night's parent rows."""

    def __init__(
        self, connection: postgres.Connection, layout: Layout, child: TableSpec, day_obs: int
    ) -> None:
        assert child.parent
        self._child, self._parent_name, self._day_obs = child, child.parent.name, day_obs
        self._within_night = child.natural_key[1:]
        fields = [
            sql.SQL("int8send({})").format(sql.Identifier(name))
            for name in (child.parent.id_column, *self._within_night)
        ]
        # One packed value, since a Python object for each key would cost ten times the memory.
        statement = sql.SQL("SELECT string_agg({}, '') FROM {} WHERE day_obs = %s").format(
            sql.SQL(" || ").join(fields), layout.table(child.parent).identifier
        )
        with postgres.quick_reads(connection):
            [(packed,)] = connection.execute(statement, [day_obs], binary=True)
        columns = np.frombuffer(packed or b"", ">i8").reshape(-1, len(fields)).T.astype(np.int64)
        self._keys = dict(zip((child.id_column, *self._within_night), columns, strict=True))
        self._by_id = _Index(columns[0])
        self._by_natural_key = _Index(_pack(list(columns[1:])))

    def match(self, cells: Mapping[str, pa.Array], rows: int) -> Matches:
        """`cells` has whichever key columns the file has. The folder supplies a missing day_obs."""
        given, value = {}, {}
        for name in (self._child.id_column, *self._child.natural_key):
            column = cells[name] if name in cells else pa.nulls(rows, pa.int64())
            given[name] = column.is_valid().to_numpy(zero_copy_only=False)
            value[name] = column.fill_null(0).to_numpy()

        has_id = given[self._child.id_column]
        has_natural_key = np.logical_and.reduce([given[name] for name in self._within_night])
        position = np.where(
            has_id,
            self._by_id.find(value[self._child.id_column]),
            self._by_natural_key.find(_pack([value[name] for name in self._within_night])),
        )
        keys = {name: known[position] if len(known) else value[name] for name, known in self._keys.items()}
        keys["day_obs"] = np.full(rows, self._day_obs)
        faults = {
            f"with neither {self._child.id_column} nor {' and '.join(self._within_night)}": ~(
                has_id | has_natural_key
            ),
            f"from another night than {self._day_obs}": given["day_obs"]
            & (value["day_obs"] != self._day_obs),
            f"without a parent in this night's {self._parent_name}": position == _NOT_FOUND,
            "whose id and natural key name different parents": np.logical_or.reduce(
                [given[name] & (value[name] != keys[name]) for name in self._within_night]
            ),
        }
        return Matches(keys, faults)


class _Index:
    def __init__(self, keys: Integers) -> None:
        self._order = np.argsort(keys)
        self._sorted = keys[self._order]

    def find(self, wanted: Integers) -> Integers:
        if not len(self._sorted):
            return np.full(len(wanted), _NOT_FOUND)
        nearest = np.searchsorted(self._sorted, wanted).clip(max=len(self._sorted) - 1)
        return np.where(self._sorted[nearest] == wanted, self._order[nearest], _NOT_FOUND)


def _pack(columns: list[Integers]) -> Integers:
    """One or two columns of 32-bit integers as a single key."""
    return columns[0] if len(columns) == 1 else (columns[0] << 32) + columns[1]
