"""The APDB's window. Times are counted back from now, as expiry counts them."""

import time

import pytest
from lsst.sphgeom import Box

from consdb_pipelines.local import prompt_databases
from consdb_pipelines.prompt_products import expiry
from consdb_pipelines.prompt_products.apdb import cassandra_expiry, sql_expiry
from consdb_pipelines.prompt_products.apdb.keyspace import Keyspace
from consdb_pipelines_tests.support.command import run
from consdb_pipelines_tests.support.observatory import AT_ONCE, DUSK, at
from consdb_pipelines_tests.support.prompt_fixtures import CASSANDRA, SINGLE_TABLES, SQL, on

FIELD = Box.fromDegrees(149.99, -30.01, 150.02, -29.99)
WINDOW_DAYS, PERIOD_DAYS, CHUNKS_A_DAY = 5, 30, 144


def days_ago(days):
    return (time.time() - days * 86_400 - DUSK) / 600


def expire(observatory, delete=True):
    """Rows removed, rows kept, and rows that the PPDB lacks."""
    results = list(expiry.expire(observatory.apdb, observatory.ppdb, WINDOW_DAYS, delete=delete))
    return tuple(sum(getattr(result, name) for result in results) for name in ("removed", "kept", "lacking"))


def visits_left(observatory):
    """As a writer that starts now reads them: the visits of the sources, and of the forced sources."""
    reader = type(observatory.writer)(observatory.writer.getConfig())
    objects = [int(key) for key in reader.getDiaObjects(FIELD)["diaObjectId"]]
    return [
        sorted(read(FIELD, objects, at(days_ago(0)))["visit"])
        for read in (reader.getDiaSources, reader.getDiaForcedSources)
    ]


@on(SQL, SINGLE_TABLES)
def test_only_old_rows_whose_keys_are_in_the_ppdb_go(observatory, backend, monkeypatch):
    monkeypatch.setattr(sql_expiry, "BATCH_ROWS", 3)
    visits = [observatory.observe(days_ago(days), range(2)) for days in (100, 60, 1)]
    assert expire(observatory) == (0, 8, 8)
    observatory.replicate()
    observatory.sql('DELETE FROM "DiaSource" WHERE "diaSourceId" = %s', visits[1].source_id(0).diaSourceId)
    observatory.sql("DELETE FROM pipelines_ledger")

    # Cassandra deletes whole partitions, so there a row keeps its neighbour.
    outcome, left = ((7, 1, 1), [2, 3, 3]) if backend == SQL else ((6, 2, 1), [2, 2, 3, 3])
    assert expire(observatory, delete=False) == outcome
    assert visits_left(observatory) == [[1, 1, 2, 2, 3, 3]] * 2
    assert expire(observatory) == outcome
    assert visits_left(observatory) == [left, [3, 3]]

    assert observatory.faults(repair=True) == {}
    assert expire(observatory) == (len(left) - 2, 0, 0)
    observatory.assert_right()
    assert all(kept_because == [] for kept_because in observatory.prune().values())


@on(SQL, SINGLE_TABLES)
def test_a_change_to_an_expired_row_reaches_the_ppdb_and_does_not_bring_it_back(observatory, drops):
    old = observatory.observe(days_ago(60), [0])
    observatory.replicate()
    assert expire(observatory) == (2, 0, 0)
    update = drops.apply(drops.tables([0], withdrawn=[old.forced_source_id(0)]))
    observatory.expect_update(update, withdrawn=[old.forced_source_id(0)])
    observatory.replicate(AT_ONCE)
    observatory.assert_right()
    assert visits_left(observatory) == [[], []]


@on(CASSANDRA)
def test_whole_periods_go_and_future_ones_are_made_even_after_a_crash(
    observatory, cassandra_port, tmp_path, monkeypatch
):
    monkeypatch.setenv("APDB_CONFIG", str(config := tmp_path / "periods.yaml"))
    # One visit in each of the last three periods before the window, whatever the date.
    now = days_ago(0)
    moments = [now - (WINDOW_DAYS + periods * PERIOD_DAYS) * CHUNKS_A_DAY for periods in (3, 2, 1)]
    span = (at(moments[0]).unix_tai, at(now).unix_tai)
    observatory.reopen(prompt_databases.create_cassandra_apdb(config, cassandra_port, "periods", span))
    monkeypatch.setattr(cassandra_expiry, "DAYS_AHEAD", 61)
    with pytest.warns(UserWarning, match="last temporal partition"):
        visits = [observatory.observe(moment, range(2)) for moment in (*moments, now)]
    observatory.replicate(AT_ONCE)
    observatory.sql('DELETE FROM "DiaSource" WHERE "diaSourceId" = %s', visits[1].source_id(0).diaSourceId)
    tables = set(observatory.apdb.keyspace.tables)
    assert (expire(observatory, delete=False), set(observatory.apdb.keyspace.tables)) == ((8, 4, 1), tables)

    execute = Keyspace.execute
    for word in ("CREATE", "DROP"):

        def crashing(keyspace, statement, word=word):
            execute(keyspace, statement)
            if statement.startswith(word):
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Keyspace, "execute", crashing)
            expire(observatory)
        observatory.reopen(observatory.writer)
        assert 4 in visits_left(observatory)[0]
    expire(observatory)
    assert visits_left(observatory) == [[2, 2, 4, 4]] * 2

    assert observatory.faults(repair=True) == {}
    assert expire(observatory) == (4, 0, 0)
    gone = sorted(name.partition("_")[0] for name in tables - set(observatory.apdb.keyspace.tables))
    assert gone == ["DiaForcedSource"] * 3 + ["DiaSource"] * 3
    observatory.reopen(type(observatory.writer)(observatory.writer.getConfig()))
    observatory.observe(days_ago(-30), [0])
    assert visits_left(observatory) == [[4, 4]] * 2


def test_the_command_shows_its_plan_and_acts_only_with_yes(observatory):
    observatory.observe(days_ago(370), range(2))
    observatory.observe(days_ago(300), range(2))
    refused = run("apdb", "expire", "--yes")
    assert (refused.returncode, "the PPDB lacks 2, such as diaSourceId=" in refused.stdout) == (3, True)
    observatory.replicate()
    assert "4 rows would be removed" in run("apdb", "expire").stdout
    assert "8 rows would be removed" in run("apdb", "expire", APDB_RETENTION_DAYS="200").stdout
    assert "4 rows removed" in run("apdb", "expire", "--yes").stdout
    assert visits_left(observatory) == [[2, 2]] * 2
