"""The PPDB ends up right, whatever the order of events."""

import random
import time
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from lsst.dax.apdb import ApdbReplica
from lsst.dax.apdb import apdbUpdateRecord as upstream

from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.prompt_products import replication
from consdb_pipelines.prompt_products.backlog import survey
from consdb_pipelines.prompt_products.config import open_both
from consdb_pipelines.prompt_products.tables import DIA_SOURCE
from consdb_pipelines.prompt_products.validity import objects_with_broken_intervals
from consdb_pipelines.settings import Waits
from consdb_pipelines_tests.support.observatory import at, chunk, mjd
from consdb_pipelines_tests.support.prompt_fixtures import both_backends, every_backend


def copy_in_order(observatory, numbers):
    apdb, ppdb = observatory.apdb, observatory.ppdb
    chunks = {found.id: found for found in apdb.chunks()}
    for number in numbers:
        replication.copy_chunk(apdb, ppdb, chunks[chunk(number)], replication.shared_columns(apdb, ppdb))


@every_backend
@pytest.mark.parametrize("copied_first", [True, False])
def test_rows_and_all_six_kinds_of_update_arrive(observatory, copied_first):
    observatory.observe(0.1, range(8))
    second = observatory.observe(1.1, range(4, 12), forced=range(12))
    if copied_first:
        assert observatory.replicate() == [0, 1]
    observatory.reassign(2.1, second, 0, second.object_id(1))
    observatory.close_object(2.2, second, 2)
    observatory.withdraw(2.3, second, 3)
    observatory.withdraw_forced(2.4, second, 4)
    observatory.give_to_asteroid(2.5, second, 5, 2**62 + 1)
    # Its diaObjectId is NULL by now.
    observatory.withdraw(3.1, second, 5)
    assert observatory.replicate()[-2:] == [2, 3]
    observatory.assert_right()
    assert (observatory.replicate(), observatory.held()) == ([], [])
    assert len(observatory.sql("SELECT DISTINCT kind FROM pipelines_updates")) == 6

    copy_in_order(observatory, [3, 2, 1, 0])
    observatory.assert_right()


@both_backends
def test_values_are_exact_in_any_time_zone(observatory, monkeypatch):
    visit = observatory.visit(0.5, range(5))
    visit.sources["psfFlux"] = np.array([np.inf, -np.inf, np.nan, 1e-45, -0.0], np.float32)
    visit.sources["parentDiaSourceId"] = [2**63 - 1, 2**53 + 1, -(2**63), 0, -1]
    visit.sources["band"] = ["é", "'", "\\", "\t", "\n"]
    observatory.store(visit)
    monkeypatch.setenv("PGTZ", "America/Santiago")
    with open_both() as (apdb, ppdb):
        replication.replicate(apdb, ppdb, Waits())
    observatory.assert_right()
    [(written, copied)] = observatory.sql('SELECT last_update_time, replica_time FROM "PpdbReplicaChunk"')
    assert written.timestamp() == pytest.approx(at(0.5).unix_tai, abs=1e-3)
    assert timedelta(seconds=7) < copied - datetime.now(UTC) < timedelta(seconds=38)


def test_a_chunk_is_ready_by_upstreams_rule_in_tai(observatory):
    now = time.time() + 37

    def ready_after(*ages):
        chunks = [
            replace(template, id=number, last_update=datetime.fromtimestamp(now - age, UTC))
            for number, age in enumerate(ages)
        ]
        observatory.apdb.chunks = lambda: chunks
        return [found.id for found in survey(observatory.apdb, observatory.ppdb, Waits()).ready]

    observatory.observe(0, [0])
    [template] = observatory.apdb.chunks()
    assert ready_after(885) == []
    assert ready_after(901) == [0]
    assert ready_after(285, 10) == []
    assert ready_after(301, 10) == [0]
    assert ready_after(1000, 400, 350) == [0, 1]


@every_backend
def test_rows_written_late_into_a_copied_chunk_arrive(observatory):
    observatory.observe(0.1, range(4))
    observatory.observe(1.1, range(4))
    observatory.replicate()
    observatory.observe(0.5, range(2, 6))
    assert observatory.replicate() == [0]
    observatory.assert_right()


@every_backend
def test_a_write_between_the_reads_of_two_tables_arrives_whole(observatory, monkeypatch):
    observatory.observe(0.1, range(4))
    read, pending = observatory.apdb.rows, [0.2]

    def interrupted(found, table, columns):
        if table is DIA_SOURCE and pending:
            observatory.observe(pending.pop(), range(10, 14))
        yield from read(found, table, columns)

    monkeypatch.setattr(observatory.apdb, "rows", interrupted)
    assert observatory.replicate() == [0]
    assert len(observatory.stored("DiaObject")) == 4
    assert observatory.replicate() == [0]
    observatory.assert_right()


@every_backend
def test_a_re_created_chunk_adds_rows_and_loses_none(observatory):
    observatory.observe(0.1, range(4))
    observatory.replicate()
    ApdbReplica.from_config(observatory.writer.getConfig()).deleteReplicaChunks([chunk(0)])
    observatory.observe(0.2, range(2, 6))
    assert observatory.replicate() == [0]
    assert observatory.prune() == {0: []}
    observatory.observe(0.3, range(4, 8))
    assert observatory.replicate() == [0]
    observatory.assert_right()


@every_backend
def test_a_close_and_a_new_observation_in_one_chunk_leave_one_open_row(observatory):
    first = observatory.observe(0.1, [0])
    observatory.replicate()
    observatory.close_object(1.1, first, 0)
    observatory.observe(1.2, [0])
    observatory.replicate()
    intervals = observatory.sql(
        'SELECT "validityStartMjdTai", "validityEndMjdTai" FROM "DiaObject" ORDER BY 1'
    )
    assert intervals == [(mjd(0.1), mjd(1.1)), (mjd(1.2), None)]
    observatory.assert_right()


@both_backends
def test_a_close_with_a_count_sets_it_and_one_without_keeps_it(observatory):
    visit = observatory.observe(0.1, [0, 1])
    for row, count in enumerate([None, 777]):
        fields = asdict(visit.object_id(row)) | {"validityEndMjdTai": mjd(1), "nDiaSources": count}
        observatory.write_record(1.1, upstream.ApdbCloseDiaObjectValidityRecord, **fields)
    observatory.replicate()
    stored = observatory.sql(
        'SELECT "nDiaSources", "validityEndMjdTai" FROM "DiaObject" ORDER BY "diaObjectId"'
    )
    assert stored == [(visit.objects["nDiaSources"][0], mjd(1)), (777, mjd(1))]
    assert observatory.faults() == {}


@every_backend
def test_updates_wait_visibly_for_their_rows(observatory):
    visit = observatory.observe(0.1, range(4))
    observatory.withdraw(1.1, visit, 0)
    observatory.withdraw_forced(1.2, visit, 1)
    observatory.close_object(1.3, visit, 2)
    copy_in_order(observatory, [1])
    assert [(item.kind, item.chunk) for item in observatory.held()] == [("update", chunk(1))] * 3
    assert observatory.prune() == {1: ["0 rows in quarantine, 3 updates waiting"]}
    assert observatory.replicate() == [0]
    assert observatory.held() == []
    observatory.assert_right()


@every_backend
def test_an_empty_chunk_is_recorded(observatory):
    observatory.observe(0.1, [])
    assert observatory.replicate() == [0]
    assert observatory.sql('SELECT apdb_replica_chunk FROM "PpdbReplicaChunk"') == [(chunk(0),)]
    assert [verdict.is_proven for verdict in observatory.verdicts()] == [True]
    assert observatory.replicate() == []


@both_backends
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("DROP COLUMN snr", "the PPDB's DiaSource lacks the APDB's column snr"),
        ("ALTER snr TYPE float8", "DiaSource.snr is float4 in the APDB but float8 in the PPDB"),
    ],
)
def test_a_column_that_the_ppdb_cannot_hold_is_an_error_before_any_write(observatory, change, message):
    observatory.observe(0.1, range(2))
    observatory.sql(f'ALTER TABLE "DiaSource" {change}')
    with open_both() as (apdb, ppdb), pytest.raises(CannotRunError, match=message):
        replication.replicate(apdb, ppdb, Waits())
    assert observatory.stored("DiaObject") == {}


@every_backend
@pytest.mark.parametrize("seed", range(3))
def test_any_history_in_any_order_gives_the_replayed_result(observatory, seed):
    rng, visits = random.Random(seed), []
    open_objects, spent = {}, set()
    for step in range(40):
        when, action = (
            step / 5 + 0.05,
            rng.choice(["visit", "close", "withdraw", "forced", "move", "asteroid"]),
        )
        if action == "visit" or len(open_objects) < 3:
            visit = observatory.observe(when, rng.sample(range(7), 4))
            visits.append(visit)
            open_objects |= {visit.object_id(row).diaObjectId: (visit, row) for row in range(4)}
            continue
        visit, row = rng.choice(visits), rng.randrange(4)
        source = observatory.expected()["DiaSource"][(visit.source_id(row).diaSourceId,)]
        if action == "close":
            observatory.close_object(when, *open_objects.pop(rng.choice(sorted(open_objects))))
        elif action == "move" and source["diaObjectId"] in open_objects:
            other, place = open_objects[rng.choice(sorted(open_objects.keys() - {source["diaObjectId"]}))]
            observatory.reassign(when, visit, row, other.object_id(place))
        elif action == "asteroid":
            observatory.give_to_asteroid(when, visit, row, step)
        elif (action, source["diaSourceId"]) not in spent and action != "move":
            spent.add((action, source["diaSourceId"]))
            (observatory.withdraw if action == "withdraw" else observatory.withdraw_forced)(when, visit, row)
        if rng.random() < 0.3:
            copy_in_order(observatory, [(rng.choice(observatory.apdb.chunks()).id - chunk(0)) // 600])
    for _ in range(3):
        observatory.observe(rng.uniform(0, 8), rng.sample(range(7), 3))
    numbers = [(found.id - chunk(0)) // 600 for found in observatory.apdb.chunks()]
    copy_in_order(observatory, rng.sample(numbers, len(numbers)))
    observatory.assert_right()
    assert observatory.held() == []
    assert objects_with_broken_intervals(observatory.ppdb, [chunk(number) for number in numbers]) == []
