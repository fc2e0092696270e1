"""Against Keck's own schema, and what Keck's ingester made of a corpus of files."""

import csv
import json
from datetime import datetime

import pytest

from consdb_pipelines import postgres
from consdb_pipelines.kpf import catalogue
from consdb_pipelines.kpf.extraction import Extractor
from consdb_pipelines.kpf.fits import fast, reference
from consdb_pipelines.kpf.levels import LEVELS
from consdb_pipelines_tests.kpf.support import comparable, dump
from consdb_pipelines_tests.support.command import run


def test_the_schema_is_kecks(tsdb, kpf_reference):
    with (kpf_reference / "tsdb_columns.csv").open() as file:
        theirs = {(row.pop("table"), row.pop("column")): row for row in csv.DictReader(file)}
    # A row number is not a velocity.
    theirs["tsdb_l2rv", "CCD2ROW"]["unit"] = ""
    spelt = {"float8": "DOUBLE PRECISION", "int4": "INTEGER", "bool": "BOOLEAN"}
    indexed = tsdb.connection.execute(
        "SELECT attrelid::regclass::text, attname FROM pg_index"
        " JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]"
    ).fetchall()
    units = dict(tsdb.connection.execute("SELECT keyword, units FROM tsdb_metadata"))
    origins = {spec.name: (spec.level, spec.extension) for spec in catalogue.tables() if spec.level}
    ours = {}
    for table in postgres.describe_tables(tsdb.connection, "public").values():
        for name, column in table.columns.items():
            level, extension = origins.get(table.name if name != "ObsID" else None, ("", ""))
            ours[table.name, name] = {
                "sql_type": spelt.get(column.type, column.type.upper()),
                "unit": units.get(name, ""),
                "file_level": level,
                "extension": extension,
                "indexed": str((table.name, name) in indexed).lower(),
            }
    assert ours == theirs


def test_every_cell_of_the_corpus_is_as_expected(tsdb, kpf_reference):
    corpus = kpf_reference / "corpus"
    expected = json.loads((corpus / "expected.json").read_text())
    for correction in json.loads((corpus / "corrections.json").read_text()):
        expected[correction["table"]][correction["ObsID"]][correction["column"]] = correction["right"]

    result = run("tsdb", "ingest", "20221109", "20240423", KPF_DATA_ROOT=str(corpus))
    assert result.returncode == 0, result.stdout

    found = dump(tsdb.connection)
    assert {table: set(rows) for table, rows in found.items()} == {
        table: set(rows) for table, rows in expected.items()
    }
    for table, rows in found.items():
        for obs_id, row in rows.items():
            cells = {
                name: cell.isoformat() if isinstance(cell, datetime) else cell for name, cell in row.items()
            }
            assert cells == expected[table][obs_id], (table, obs_id)


@pytest.mark.parametrize("level", LEVELS)
def test_the_fast_reader_understands_the_corpus_as_astropy_does(kpf_reference, level):
    wanted = Extractor([spec for spec in catalogue.tables() if spec.level is level]).wanted
    paths = list((kpf_reference / "corpus" / level).rglob("*.fits"))
    assert len(paths) > 5
    for path in paths:
        assert comparable(fast.read_plain(path, wanted)) == comparable(reference.read(path, wanted))
