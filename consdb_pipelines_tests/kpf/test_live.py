"""The queue, and the batches that drain it."""

import os
import time

import psycopg
import pytest

from consdb_pipelines.kpf import live, queue
from consdb_pipelines.kpf.batch import Batch
from consdb_pipelines.kpf.levels import Level
from consdb_pipelines_tests.kpf.support import NIGHT, cell, let_time_pass, observation, queued, written


def enqueue(tsdb, *observations):
    queue.add(tsdb.connection, [found.obs_id for found in observations])
    let_time_pass(tsdb)


def read_by_night(tsdb):
    return [(outcome.datecode, outcome.read) for outcome in live.ingest_batch(tsdb)]


@pytest.fixture(autouse=True)
def _a_minute_of_quiet_for_files(monkeypatch):
    """A slow machine must not make a young file quiet."""
    monkeypatch.setattr(queue, "QUIET_SECONDS", 60)


def test_a_batch_is_unforced_and_takes_only_what_is_queued(tsdb):
    [unchanged] = written(tsdb, 1)
    let_time_pass(tsdb)
    tsdb.ingest(NIGHT)
    new, not_queued = (observation(tsdb, number).write() for number in (1, 2))
    enqueue(tsdb, unchanged, new, observation(tsdb, 3))
    assert read_by_night(tsdb) == [(NIGHT, 1)]
    assert [cell(tsdb, found, "Source") for found in (new, not_queued)] == ["Star", "no row"]
    assert queued(tsdb) == set()


def test_a_young_event_or_file_waits_for_a_later_batch(tsdb):
    quiet, young_event, young_file, from_the_future = written(tsdb, 4)
    enqueue(tsdb, quiet, young_event, young_file, from_the_future)
    queue.add(tsdb.connection, [young_event.obs_id])
    # A sweep that finds a file again must not keep it waiting.
    queue.add(tsdb.connection, [quiet.obs_id], just_changed=False)
    young_file.write([Level.L2])
    os.utime(from_the_future.path(Level.L0), (0, time.time() + 86_400))
    assert read_by_night(tsdb) == [(NIGHT, 2)]
    assert queued(tsdb) == {young_event.obs_id, young_file.obs_id}
    let_time_pass(tsdb)
    assert read_by_night(tsdb) == [(NIGHT, 2)]
    assert queued(tsdb) == set()


def test_a_file_that_changes_during_its_batch_stays_queued(tsdb, monkeypatch):
    [found] = written(tsdb, 1)
    enqueue(tsdb, found)
    ingest = Batch.ingest

    def ingest_then_change(*arguments):
        ingest(*arguments)
        found.primary(Level.L2)["CCFRV"] = 1.5
        queue.add(tsdb.connection, [found.write().obs_id])

    with monkeypatch.context() as patch:
        patch.setattr(Batch, "ingest", ingest_then_change)
        live.ingest_batch(tsdb)
    let_time_pass(tsdb)
    live.ingest_batch(tsdb)
    assert (cell(tsdb, found, "CCFRV"), queued(tsdb)) == (1.5, set())


def test_a_batch_that_fails_loses_nothing(tsdb):
    [found] = written(tsdb, 1)
    enqueue(tsdb, found)
    tsdb.connection.execute("ALTER TABLE tsdb_l2 ADD CONSTRAINT refuse CHECK (false)")
    with pytest.raises(psycopg.IntegrityError):
        live.ingest_batch(tsdb)
    tsdb.connection.execute("ALTER TABLE tsdb_l2 DROP CONSTRAINT refuse")
    assert read_by_night(tsdb) == [(NIGHT, 1)]


def test_a_bad_file_leaves_the_queue_as_a_problem(tsdb):
    [found] = written(tsdb, 1)
    os.truncate(found.path(Level.L1), 100)
    enqueue(tsdb, found)
    [outcome] = live.ingest_batch(tsdb)
    assert ([problem.level for problem in outcome.problems], queued(tsdb)) == ([Level.L1], set())


def test_the_newest_night_goes_first_and_a_backlog_waits_its_turn(tsdb, monkeypatch):
    monkeypatch.setattr(live, "BATCH_BUDGET_SECONDS", 0)
    enqueue(tsdb, *written(tsdb, 1), *written(tsdb, 1, NIGHT + 1))
    assert [read_by_night(tsdb) for _ in range(3)] == [[(NIGHT + 1, 1)], [(NIGHT, 1)], []]
