import random

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

from consdb_pipelines import postgres
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.prompt_products.ppdb.schema import create_ppdb
from consdb_pipelines.prompt_products.solar_system.export import Window, export
from consdb_pipelines_tests.support.command import run
from consdb_pipelines_tests.support.observatory import NIGHT, mjd
from consdb_pipelines_tests.support.prompt_fixtures import both_backends

DAY = 144  # chunks
# Noon UTC before NIGHT's dusk, which is 37 s later in TAI.
NOON = -72 + 37 / 600


@pytest.fixture
def exported(observatory, tmp_path):
    def run_export(last=NIGHT, days=14):
        window = Window.ending_with(last, days)
        return export(observatory.apdb, observatory.ppdb, window, tmp_path / "out" / "sources.parquet")

    return run_export


def test_random_sources_against_the_definition(observatory, exported):
    rng = random.Random(3)
    for step in range(12):
        visit = observatory.visit(step * DAY / 2 + 0.1, rng.sample(range(250), 20))
        ids = visit.sources["diaObjectId"].tolist()
        kinds = [rng.choice([(own, None)] * 5 + [(None, None), (0, 0), (own, 0), (None, 9)]) for own in ids]
        for name, values in zip(("diaObjectId", "ssObjectId"), zip(*kinds, strict=True), strict=True):
            visit.sources[name] = pd.array(values, "Int64")
        visit.sources.loc[0, "x"] = np.float32("inf")
        observatory.withdraw(step * DAY / 2 + 0.2, observatory.store(visit), 1)
    observatory.replicate()
    standing = [row for row in observatory.stored("DiaSource").values() if not row["timeWithdrawnMjdTai"]]
    owners = [row["diaObjectId"] for row in standing]
    wanted = {
        row["diaSourceId"]: row
        for row in standing
        if mjd(NOON + DAY) <= row["midpointMjdTai"] < mjd(NOON + 4 * DAY)
        and not row["ssObjectId"]
        and (not row["diaObjectId"] or owners.count(row["diaObjectId"]) == 1)
    }
    result = exported(NIGHT + 3, days=3)
    assert {row["diaSourceId"]: row for row in parquet.read_table(result.path).to_pylist()} == wanted
    assert (result.rows, result.incomplete_because, len(wanted) > 40) == (len(wanted), [], True)


def test_nights_are_cut_at_noon_utc_by_midpoint(observatory, exported):
    visit = observatory.visit(0.1, range(4))
    edges = [NOON - 0.002, NOON + 0.002, NOON + DAY - 0.002, NOON + DAY + 0.002]
    visit.sources["midpointMjdTai"] = [mjd(edge) for edge in edges]
    observatory.store(visit)
    observatory.replicate()
    found = parquet.read_table(exported(days=1).path)["diaSourceId"].to_pylist()
    assert sorted(found) == visit.sources["diaSourceId"][1:3].tolist()


@both_backends
def test_it_is_incomplete_while_any_source_of_the_window_is_still_to_come(observatory, exported, tmp_path):
    observatory.observe(0.1, [0])
    observatory.replicate()
    observatory.observe(3 * DAY, [1])
    assert exported().incomplete_because == []

    reprocessed = observatory.visit(4 * DAY, [2])
    reprocessed.sources["midpointMjdTai"] = mjd(0.5)
    observatory.store(reprocessed)
    observatory.observe(1.1, [3])
    result = run("ssp", "export", NIGHT, "--out", tmp_path / "day.parquet")
    assert (result.returncode, "incomplete: 2 chunks still to be copied" in result.stdout) == (3, True)
    [path] = tmp_path.glob("day.*")
    assert (path.name, parquet.read_schema(path).metadata[b"complete"]) == (
        "day.incomplete.parquet",
        b"false",
    )

    observatory.replicate()
    assert run("ssp", "export", NIGHT, "--out", tmp_path / "day.parquet").returncode == 0
    assert [(path.name, len(parquet.read_table(path))) for path in tmp_path.glob("day.*")] == [
        ("day.parquet", 3)
    ]


def test_a_quarantined_source_and_an_unfinished_night_are_gaps(observatory, exported):
    observatory.sql('ALTER TABLE "DiaSource" ADD CHECK (x < 0)')
    observatory.observe(0.1, [0])
    observatory.replicate()
    assert "1 DiaSource in quarantine" in exported().incomplete_because[0]
    future = exported(20990101)
    assert (future.incomplete_because, future.rows) == (["night 20990101 has not ended"], 0)


def test_ten_times_the_history_is_not_read(observatory):
    observatory.observe(0.1, range(50))
    observatory.replicate()
    connection, table = observatory.ppdb.connection, observatory.ppdb.table_named("DiaSource")

    def plan():
        connection.execute('ANALYZE "DiaSource"')
        with connection.transaction():
            postgres.prefer_indexes(connection)
            query = Window.ending_with(NIGHT, 14).query().as_string()
            [([explained],)] = connection.execute(f"EXPLAIN (ANALYZE, FORMAT json) {query}")
        scan = explained["Plan"]
        return scan["Node Type"], scan["Index Name"], scan["Actual Rows"], scan["Rows Removed by Filter"]

    before = plan()
    shifted = {"diaSourceId": "- n * 1000", "diaObjectId": "- n * 1000", "midpointMjdTai": "- n * 20"}
    cells = ", ".join(f'"{name}" {shifted.get(name, "")}' for name in table.columns)
    connection.execute(f'INSERT INTO "DiaSource" SELECT {cells} FROM "DiaSource", generate_series(1, 10) n')
    assert plan() == before == ("Index Scan", "pipelines_dia_source_midpoint", 50, 0)


def test_without_the_index_it_refuses_to_scan_and_init_adds_it(observatory, exported):
    observatory.sql("DROP INDEX pipelines_dia_source_midpoint")
    with pytest.raises(CannotRunError, match="ppdb init"):
        exported()
    create_ppdb(observatory.ppdb.connection, "ppdb")
    assert exported().rows == 0
