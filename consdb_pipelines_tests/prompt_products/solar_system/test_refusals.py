"""A faulty drop is refused with file, row and cause, and a merely untidy one is not."""

import json

import pyarrow as pa
import pytest
from astropy.table import Table
from pyarrow import csv

from consdb_pipelines_tests.support.drops import asteroid, with_cell
from consdb_pipelines_tests.support.observatory import NIGHT

PACKED = "packed_primary_provisional_designation"


@pytest.fixture
def good(observatory, drops):
    """The tables of a drop that follows one that is applied."""
    visit = observatory.observe(0.1, range(4))
    observatory.replicate()
    drops.apply(drops.tables(range(21), {visit.source_id(3): 20}))
    return drops.tables(
        range(20),
        {visit.source_id(row): row for row in range(2)},
        [visit.object_id(row) for row in range(2)],
        [visit.forced_source_id(row) for row in range(2)],
    )


def rewrite_manifest(directory, **changes):
    path = directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_each_bad_cell_is_named(drops, good):
    first_source = good["SSSource"]["diaSourceId"][0].as_py()
    cases = [
        ("reassociations", "diaSourceId", 7, "diaSourceId=7 is not in the PPDB's DiaSource"),
        ("SSSource", "diaSourceId", 7, "diaSourceId=7 is not in the PPDB's DiaSource"),
        ("removed_objects", "diaObjectId", 7, "diaObjectId=7 is not in the PPDB's DiaObject"),
        ("withdrawn_forced_sources", "visit", 7, "visit=7 detector=0 is not in the PPDB's DiaForcedSource"),
        ("reassociations", "ssObjectId", 7, "ssObjectId=7 is neither in the drop's SSObject nor"),
        ("SSSource", "ssObjectId", 7, "ssObjectId=7 is neither in the drop's SSObject nor"),
        ("SSSource", "designation", "1999 X", "designation=1999 X is neither in the drop's mpc_orbits"),
        ("SSObject", "designation", "1999 X", "designation=1999 X is neither in the drop's mpc_orbits"),
        ("reassociations", "diaSourceId", first_source, "is in more than one row"),
        ("mpc_orbits", "id", 1, "id=1 is in more than one row"),
        ("mpc_orbits", PACKED, "K26A0 ", f"{PACKED}=K26A0 is in more than one row"),
        ("SSObject", "ssObjectId", asteroid(0), "is in more than one row"),
        ("mpc_orbits", "id", 21, "id=21 belongs to another designation"),
        ("mpc_orbits", "designation", "x" * 40, "designation: value too long"),
        ("mpc_orbits", "id", None, "id is empty"),
        ("mpc_orbits", "id", 2**40, "id is 1099511627776, not an integer of 32 bits"),
        ("reassociations", "ssObjectId", None, "ssObjectId is empty"),
    ]
    for name, column, value, cause in cases:
        faults = drops.refusal(good | {name: with_cell(good[name], column, 1, value)})
        assert [f for f in faults if f.startswith(f"{name}.parquet: row 2: ") and cause in f], (cause, faults)
    drops.apply(good)


def test_each_bad_file_is_named(drops, good):
    objects = good["SSObject"]
    as_floats = good["removed_objects"].cast(pa.schema({"diaObjectId": pa.float64()}), safe=False)
    cases = {
        "SSObject.parquet: has shrunk from 21 rows to 18": {"SSObject": objects.slice(0, 18)},
        "has a column that SSObject lacks: colour": {"SSObject": objects.append_column("colour", objects[0])},
        "SSObject.parquet: lacks the column ssObjectId": {"SSObject": objects.drop_columns("ssObjectId")},
        "removed_objects.parquet: row 1: diaObjectId is 1.15": {"removed_objects": as_floats},
        "manifest.json: MPCORB.parquet is not a Parquet, CSV or ECSV file of": {"MPCORB": objects},
    }
    for words, tables in cases.items():
        assert words in drops.refusal(good | tables)[0]
    assert "20260518 is older than 20260519" in drops.refusal(good, NIGHT - 1)[0]
    assert "night 29990101 has not begun" in drops.refusal(good, 29990101)[0]
    assert "lists no mpc_orbits file" in drops.refusal({"SSObject": objects})[0]


def test_each_unfinished_delivery_is_named(drops, good):
    def cut(path):
        path.write_bytes(path.read_bytes()[:-9])

    def flip_a_byte(path):
        content = bytearray(path.read_bytes())
        content[60] ^= 0xFF
        path.write_bytes(content)

    rows = {f"{name}.parquet": table.num_rows for name, table in good.items()}
    cases = [
        ("manifest.json: is missing", lambda d: (d / "manifest.json").unlink()),
        ("manifest.json: truncated", lambda d: cut(d / "manifest.json")),
        ("manifest.json: is over the limit", lambda d: rewrite_manifest(d, padding="x" * 70_000)),
        ("manifest.json: must be like", lambda d: rewrite_manifest(d, rows=["SSObject.parquet"])),
        (
            "manifest.json: the rows of SSSource.parquet are '2', not a count",
            lambda d: rewrite_manifest(d, rows=rows | {"SSSource.parquet": "2"}),
        ),
        ("manifest.json: ", lambda d: rewrite_manifest(d, day_obs=20260230)),
        ("SSSource.parquet: is in the manifest, but is missing", lambda d: (d / "SSSource.parquet").unlink()),
        ("SSSource.csv: is not in the manifest", lambda d: (d / "SSSource.csv").touch()),
        ("SSObject.parquet: truncated", lambda d: cut(d / "SSObject.parquet")),
        ("SSObject.parquet: truncated or unreadable", lambda d: flip_a_byte(d / "SSObject.parquet")),
        (
            "SSSource.parquet: has 2 rows, but",
            lambda d: rewrite_manifest(d, rows=rows | {"SSSource.parquet": 3}),
        ),
    ]
    for words, damage in cases:
        directory = drops.write(good)
        damage(directory)
        assert drops.refusal(directory)[0].startswith(words), words


def write_csv(table, path):
    csv.write_csv(table, path)


def write_as_a_spreadsheet_does(table, path):
    write_csv(table.rename_columns([name.upper() for name in table.column_names]), path)
    lines = path.read_text().replace(",", ";").splitlines()
    path.write_text(
        "\r\n".join(["Results of the night", "", *lines, ";" * (table.num_columns - 1), ""]), "utf-8-sig"
    )


def write_ecsv(table, path):
    texts = table.cast(pa.schema({name: pa.string() for name in table.column_names}))
    Table({name: texts[name].fill_null("").to_pylist() for name in table.column_names}).write(path)


@pytest.mark.parametrize(
    ("suffix", "write"), [("csv", write_csv), ("CSV", write_as_a_spreadsheet_does), ("ecsv", write_ecsv)]
)
def test_text_files_give_the_same_rows_and_a_cut_one_is_refused(drops, good, suffix, write):
    directory = drops.write({})
    for name, table in good.items():
        write(table, directory / f"{name}.{suffix}")
    rewrite_manifest(
        directory, day_obs="2026-05-20", rows={f"{name}.{suffix}": len(table) for name, table in good.items()}
    )
    path = directory / f"SSObject.{suffix}"
    whole = path.read_bytes()
    path.write_bytes(whole.rstrip(b";\r\n")[:-1])
    assert drops.refusal(directory)[0].startswith(f"{path.name}: ")
    path.write_bytes(whole)

    changed = [counts["changed"] for counts in drops.apply(directory).counts.values() if "changed" in counts]
    assert changed == [2, 2, 2]
    again = drops.apply(good, NIGHT + 2).counts
    assert [(again[name]["added"], again[name]["updated"]) for name in list(good)[:3]] == [(0, 0)] * 3
