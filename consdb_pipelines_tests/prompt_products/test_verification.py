"""Proof, repair, and deletion."""

import time

import pytest
from lsst.dax.apdb import ApdbReplica

from consdb_pipelines.cli.ppdb_output import print_verdicts
from consdb_pipelines.prompt_products import pruning
from consdb_pipelines.prompt_products.validity import objects_with_broken_intervals
from consdb_pipelines_tests.support.observatory import NIGHT, chunk, mjd
from consdb_pipelines_tests.support.prompt_fixtures import both_backends, every_backend

FIRST_SOURCE = '"diaSourceId" = (SELECT min("diaSourceId") FROM "DiaSource")'
FIRST_VERSION = (
    '("diaObjectId", "validityStartMjdTai")'
    ' = (SELECT "diaObjectId", "validityStartMjdTai" FROM "DiaObject" ORDER BY 1, 2 LIMIT 1)'
)
# Each with the table and the words that verification must name. All are in chunk 0.
DAMAGE = [
    (f'UPDATE "DiaSource" SET x = x + 0.001 WHERE {FIRST_SOURCE}', "DiaSource", "differs in x"),
    (f'UPDATE "DiaSource" SET band = NULL WHERE {FIRST_SOURCE}', "DiaSource", "differs in band"),
    ('UPDATE "DiaSource" SET "timeWithdrawnMjdTai" = NULL', "DiaSource", "differs in timeWithdrawnMjdTai"),
    (f'DELETE FROM "DiaSource" WHERE {FIRST_SOURCE}', "DiaSource", "1 missing"),
    ('DELETE FROM "DiaForcedSource" WHERE "timeWithdrawnMjdTai" > 0', "DiaForcedSource", "1 missing"),
    (f'DELETE FROM "DiaObject" WHERE {FIRST_VERSION}', "DiaObject", "1 missing"),
    (f'UPDATE "DiaObject" SET "validityEndMjdTai" = NULL WHERE {FIRST_VERSION}', "DiaObject", "validityEnd"),
    (
        f'UPDATE "DiaObject" SET "validityEndMjdTai" = "validityStartMjdTai" WHERE {FIRST_VERSION}',
        "DiaObject",
        "validityEnd",
    ),
    (f'UPDATE "DiaObject" SET "nDiaSources" = -5 WHERE {FIRST_VERSION}', "DiaObject", "nDiaSources"),
]


def a_night_with_updates(observatory):
    first = observatory.observe(0.1, range(6))
    second = observatory.observe(1.1, range(4))
    observatory.replicate()
    observatory.withdraw(2.1, first, 0)
    observatory.withdraw_forced(2.2, first, 1)
    observatory.reassign(2.3, first, 0, second.object_id(1))
    observatory.close_object(2.4, first, 5)
    observatory.replicate()
    return first


@every_backend
def test_each_kind_of_damage_is_found_and_repaired_without_undoing_an_update(observatory):
    a_night_with_updates(observatory)
    for statement, table, words in DAMAGE:
        observatory.sql(statement)
        [(number, [fault])] = observatory.faults().items()
        assert (number, fault.partition(":")[0], words in fault) == (0, table, True), statement
        assert observatory.prune(delete=False)[0] == [fault]
        assert [verdict.repaired for verdict in observatory.verdicts(repair=True)] == [[fault], [], []]
        observatory.assert_right()


@both_backends
def test_repair_restores_an_update_whose_chunk_is_long_gone_and_deletes_no_row(observatory):
    a_night_with_updates(observatory)
    ApdbReplica.from_config(observatory.writer.getConfig()).deleteReplicaChunks([chunk(2)])
    observatory.sql('DELETE FROM "DiaSource"; DELETE FROM "DiaObject"')
    observatory.sql('UPDATE "DiaForcedSource" SET visit = 99 WHERE visit = 2')
    observatory.verdicts(repair=True)
    assert observatory.sql('DELETE FROM "DiaForcedSource" WHERE visit = 99 RETURNING 1') == [(1,)] * 4
    observatory.assert_right()


@both_backends
def test_an_update_that_is_not_ready_to_be_copied_is_no_fault(observatory):
    visit = observatory.observe(0.1, range(3))
    observatory.replicate()
    observatory.writer.withdrawDiaSources([visit.source_id(0)])
    assert [(v.is_proven, v.is_in_progress) for v in observatory.verdicts(repair=True)] == [
        (True, False),
        (False, True),
    ]


def test_what_replication_has_yet_to_copy_is_a_fault(observatory):
    observatory.observe(0.1, range(3))
    observatory.replicate()
    observatory.observe(0.2, [5])
    observatory.observe(1.1, [6])
    faults = observatory.faults()
    assert [fault.partition(", ")[0] for fault in faults[0]] == [
        f"{table}: 1 missing" for table in ("DiaObject", "DiaSource", "DiaForcedSource")
    ]
    assert "has not been copied" in faults[1][0]
    assert observatory.faults(repair=True) == {}
    observatory.assert_right()


def test_the_audit_finds_each_way_in_which_intervals_can_break(observatory):
    visit = observatory.observe(0.1, range(4))
    observatory.observe(1.1, range(4))
    observatory.replicate()
    ids = list(visit.objects["diaObjectId"])
    for object_id, start, end in ((ids[0], 0.1, None), (ids[1], 0.1, mjd(1.5)), (ids[2], 1.1, mjd(1))):
        observatory.sql(
            'UPDATE "DiaObject" SET "validityEndMjdTai" = %s'
            ' WHERE "diaObjectId" = %s AND "validityStartMjdTai" = %s',
            *(end, object_id, mjd(start)),
        )
    assert objects_with_broken_intervals(observatory.ppdb, []) == ids[:3]
    assert objects_with_broken_intervals(observatory.ppdb, [chunk(0)]) == ids[:2]


@every_backend
def test_pruning_deletes_only_old_proven_chunks_and_the_night_keeps_its_proof(observatory):
    a_night_with_updates(observatory)
    observatory.observe(3.1, [9])
    chunks = observatory.apdb.chunks()
    assert observatory.prune(after_days=3) == {}
    observatory.sql("""UPDATE "PpdbReplicaChunk" SET replica_time = replica_time - interval '73 hours'""")
    assert observatory.prune(after_days=3, delete=False) == {0: [], 1: [], 2: []}
    assert observatory.apdb.chunks() == chunks

    observatory.observe(1.2, [8])
    assert observatory.prune(after_days=3) == {
        0: [],
        1: ["replication has yet to read it as it is now"],
        2: [],
    }
    assert [observatory.apdb.count(found) for found in chunks] == [0, 15, 0, 3]
    assert observatory.replicate() == [1, 3]
    assert observatory.prune(after_days=3) == {}
    assert observatory.prune() == {1: [], 3: []}
    observatory.assert_right()
    proofs = observatory.verdicts(day_obs=NIGHT)
    assert [(proof.is_proven, proof.rows) for proof in proofs] == [
        (True, 18),
        (True, 15),
        (True, 0),
        (True, 3),
    ]
    assert proofs[0].summary.startswith("pruned; 18 rows matched on")


@both_backends
def test_a_write_during_pruning_survives(observatory, monkeypatch):
    observatory.observe(0.1, range(3))
    observatory.replicate()
    note_proof, start = pruning.ledger.note_proof, time.monotonic()

    def write_after_the_proof(*arguments):
        note_proof(*arguments)
        observatory.observe(0.2, range(2, 5))
        # However long the deletion then takes to start.
        time.sleep(time.monotonic() - start)

    with monkeypatch.context() as patch:
        patch.setattr(pruning.ledger, "note_proof", write_after_the_proof)
        assert observatory.prune() == {0: ["it was written to while it was being verified"]}
    assert observatory.replicate() == [0]
    observatory.assert_right()
    assert observatory.prune() == {0: []}


@both_backends
def test_a_chunk_that_another_tool_deleted_is_not_called_proven(observatory):
    observatory.observe(0.1, range(3))
    observatory.replicate()
    ApdbReplica.from_config(observatory.writer.getConfig()).deleteReplicaChunks([chunk(0)])
    [verdict] = observatory.verdicts(day_obs=NIGHT)
    assert (verdict.is_proven, verdict.summary) == (False, "deleted by another tool before it was verified")
    assert not print_verdicts([verdict])


@both_backends
@pytest.mark.parametrize("table", ["PpdbReplicaChunk", "pipelines_ledger"])
def test_a_lost_record_of_a_copy_is_made_again(observatory, table):
    a_night_with_updates(observatory)
    observatory.sql(f'DELETE FROM "{table}"')
    assert observatory.replicate() == [0, 1, 2]
    assert observatory.held() == []
    observatory.assert_right()


def test_a_record_that_is_still_to_come_excuses_only_its_own_columns(observatory):
    visit = observatory.observe(0.1, range(2))
    observatory.replicate()
    observatory.withdraw(1.1, visit, 0)
    assert 0 not in observatory.faults()
    observatory.sql(
        'UPDATE "DiaSource" SET "diaObjectId" = 7 WHERE "diaSourceId" = %s', visit.source_id(0).diaSourceId
    )
    assert observatory.faults()[0][0].endswith("differs in diaObjectId)")
