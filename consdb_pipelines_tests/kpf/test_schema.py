import shutil
from pathlib import Path

import pytest

from consdb_pipelines import postgres
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf import catalogue, schema
from consdb_pipelines.kpf.ingestion import Tsdb, open_tsdb
from consdb_pipelines.kpf.keyword_pages import manual_page
from consdb_pipelines.kpf.levels import Level
from consdb_pipelines.kpf.queries import query
from consdb_pipelines_tests.kpf.support import NIGHT, causes, cell, dump, observation, written
from consdb_pipelines_tests.support.command import run


def count(connection, rows):
    return connection.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def test_init_makes_kecks_tables_and_is_safe_to_repeat(blank_database):
    assert "tsdb init" in run("tsdb", "ingest", NIGHT).stderr
    assert run("tsdb", "init").stdout == "Added 30 tables and 108 of the indexes.\n"
    assert run("tsdb", "init").stdout == "Added 0 tables and 0 of the indexes.\n"
    with postgres.connect(blank_database) as connection:
        assert count(connection, "pg_indexes WHERE schemaname = 'public'") == 138
        assert count(connection, "pg_indexes WHERE indexname = 'tsdb_l0_DATE-MID_idx'") == 1
        assert count(connection, "tsdb_metadata") == 1864
        assert count(connection, "tsdb_metadata WHERE description LIKE 'QC:%' AND indexed") == 51


def test_kecks_roles_get_kecks_rights(blank_database, monkeypatch):
    with postgres.connect(blank_database) as connection:
        connection.execute(
            """
            CREATE ROLE kpfadminrole; CREATE ROLE kpfporole; CREATE ROLE kpfreadrole;
            CREATE ROLE operations LOGIN PASSWORD 'x' IN ROLE kpfporole;
            CREATE ROLE reader LOGIN PASSWORD 'x' IN ROLE kpfreadrole
            """
        )
        schema.initialise(connection)
        assert count(connection, "pg_tables WHERE tableowner = 'kpfadminrole'") == 30
        monkeypatch.setenv("TSDBPASS", "x")
        monkeypatch.setenv("TSDBUSER", "operations")
        with open_tsdb() as tsdb:
            written(tsdb, 1)
            assert tsdb.ingest(NIGHT).read == 1
        monkeypatch.setenv("TSDBUSER", "reader")
        assert list(query(["OBJECT"])["OBJECT"]) == ["10700"]
        refused = run("tsdb", "ingest", NIGHT, "--force")
        assert (refused.returncode, "permission denied" in refused.stderr) == (1, True)
        roles = "operations, reader, kpfadminrole, kpfporole, kpfreadrole"
        connection.execute(f"DROP OWNED BY {roles}; DROP ROLE {roles}")


def test_a_keyword_added_to_the_catalogue_becomes_a_column_and_rows_stay(tsdb, monkeypatch):
    found = observation(tsdb)
    found.primary(Level.L0)["RELH"] = 10.5
    found.write()
    tsdb.ingest(NIGHT)
    text = catalogue.source().replace("\nTIMEERR", "\nRELH | float* | % | Humidity\nTIMEERR")
    extended = catalogue.parse(text)
    monkeypatch.setattr(catalogue, "tables", lambda: extended)

    with pytest.raises(CannotRunError, match=r"tsdb_l0 has no column RELH.*tsdb init"):
        Tsdb(tsdb.connection, tsdb.roots).ingest(NIGHT, force=True)
    assert schema.initialise(tsdb.connection) == schema.Additions(tables=0, columns=1, indexes=1)
    assert (cell(tsdb, found, "RELH"), cell(tsdb, found, "OBJECT")) == (None, "10700")
    Tsdb(tsdb.connection, tsdb.roots).ingest(NIGHT, force=True)
    frame = query(["relh"])
    assert (list(frame["RELH"]), frame.attrs["units"]["RELH"]) == ([10.5], "%")


def test_a_database_that_kecks_code_filled_is_taken_over(tsdb):
    kept, stale = written(tsdb, 2)
    tsdb.ingest(NIGHT)
    tsdb.connection.execute(
        """
        DROP SCHEMA consdb_pipelines CASCADE;
        DROP TABLE tsdb_l2_ccfw;
        ALTER TABLE tsdb_l0 ADD "THEIRS" text DEFAULT 'kept', DROP "AIRMASS";
        UPDATE tsdb_metadata SET description = 'theirs';
        UPDATE tsdb_l0t SET "kpfmet.TEMP" = 'NaN';
        UPDATE tsdb_base SET "L1_exists" = false
        """
    )
    stale.path(Level.L2).unlink()
    shutil.rmtree(kept.path(Level.L1).parent)

    assert schema.initialise(tsdb.connection) == schema.Additions(tables=1, columns=1, indexes=1)
    outcome = Tsdb(tsdb.connection, tsdb.roots).ingest(NIGHT)

    assert [cause.split(" ", 1)[0] for cause in causes(outcome)] == [
        found.path(Level.L1).name for found in (kept, stale)
    ]
    assert (cell(tsdb, kept, "DRPTAGL1"), cell(tsdb, stale, "CCFRV")) == ("v2.11.0", "no row")
    assert cell(tsdb, kept, "kpfmet.TEMP") == kept.sensors["kpfmet.TEMP"]
    assert dump(tsdb.connection)["tsdb_l0"][kept.obs_id]["THEIRS"] == "kept"
    assert count(tsdb.connection, "tsdb_metadata WHERE description <> 'theirs'") == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ('ALTER TABLE tsdb_l0 ALTER "AIRMASS" TYPE text', "AIRMASS in tsdb_l0 is text"),
        (
            "UPDATE tsdb_metadata SET table_name = 'tsdb_l1' WHERE keyword = 'SNRSC452'",
            "SNRSC452 in tsdb_l1,",
        ),
        ("UPDATE consdb_pipelines.format_versions SET version = 99", "have format 99"),
    ],
)
def test_init_refuses_a_database_that_contradicts_it(tsdb, change, cause):
    tsdb.connection.execute(change)
    with pytest.raises(CannotRunError, match=cause):
        schema.initialise(tsdb.connection)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("A | decimal | | Text", "line 2.*'decimal' is not a type"),
        ("A | float", "line 2.*4 or 5 fields"),
        ("A | float | | {0}", "line 2"),
        ("TOOLONGANAME | float | | Text", "line 2.*8 characters"),
        ("{A,a} | float | | Text", "lists A twice"),
    ],
)
def test_a_mistake_in_the_catalogue_is_named(line, cause):
    with pytest.raises(CannotRunError, match=cause):
        catalogue.parse(f"[tsdb_l0] L0 PRIMARY cards\n{line}")


def test_the_manuals_keyword_page_is_the_catalogues():
    assert (Path(__file__).parents[2] / "docs/tsdb-keywords.md").read_text() == f"{manual_page()}\n"
    assert (
        "| `RN{RED,GREEN}{1..2}` | `float` | e- | Read noise of {red; green} amplifier {1..2} |"
        in manual_page()
    )
