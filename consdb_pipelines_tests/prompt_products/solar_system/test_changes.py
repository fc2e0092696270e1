"""A drop's changes to DIA records, on their way through the APDB."""

import subprocess
import time
from dataclasses import asdict, replace

import pytest
from lsst.dax.apdb import ApdbReplica
from lsst.dax.apdb.apdbUpdateRecord import ApdbReassignDiaSourceToDiaObjectRecord
from lsst.sphgeom import Box

from consdb_pipelines import postgres
from consdb_pipelines.prompt_products.apdb.editors import editor_of
from consdb_pipelines.prompt_products.apdb.keyspace import Keyspace
from consdb_pipelines.prompt_products.solar_system import applying, changes
from consdb_pipelines_tests.support.command import COMMAND, run, wait_for
from consdb_pipelines_tests.support.drops import asteroid
from consdb_pipelines_tests.support.observatory import AT_ONCE, DUSK, NIGHT, at
from consdb_pipelines_tests.support.prompt_fixtures import CASSANDRA, both_backends, every_backend, on

FIELD = Box.fromDegrees(149.99, -30.01, 150.02, -29.99)


class Day:
    """Two of a night's five objects turn out to be asteroids."""

    def __init__(self, observatory, drops):
        observatory.observe(0.1, range(5))
        self.observatory, self.visit = observatory, observatory.observe(1.1, range(5))
        observatory.replicate()
        self.found = {self.visit.source_id(row): row for row in range(2)}
        self.removed = [self.visit.object_id(row) for row in range(2)]
        self.withdrawn = [self.visit.forced_source_id(row) for row in range(2)]
        self.directory = drops.write(drops.tables(range(3), self.found, self.removed, self.withdrawn))

    def agreement(self, update):
        return applying.agreement(self.observatory.apdb, self.observatory.ppdb, update)

    def assert_arrives(self, update):
        asteroids = {source: asteroid(number) for source, number in self.found.items()}
        self.observatory.expect_update(update, asteroids, self.removed, self.withdrawn)
        self.observatory.replicate(AT_ONCE)
        self.observatory.assert_right()
        assert self.observatory.sql("SELECT count(*) FROM pipelines_updates") == [(6,)]
        assert self.agreement(update) == changes.Agreement(6, 0, [])


@pytest.fixture
def day(observatory, drops):
    return Day(observatory, drops)


@every_backend
def test_changes_reach_the_apdb_first_and_the_ppdb_by_replication(observatory, drops, day):
    update = drops.apply(day.directory)
    observatory.assert_right()
    assert day.agreement(update) is None

    # As alert production reads them.
    objects = observatory.writer.getDiaObjects(FIELD)
    assert sorted(objects["diaObjectId"]) == day.visit.objects["diaObjectId"][2:].tolist()
    sources = observatory.writer.getDiaSources(FIELD, None, at(2))
    asteroids = sources[sources["ssObjectId"].notna()]
    assert sorted(asteroids["diaSourceId"]) == [source.diaSourceId for source in day.found]
    assert asteroids["diaObjectId"].isna().all()
    replica = ApdbReplica.from_config(observatory.writer.getConfig())
    records = replica.getUpdateRecordChunks([observatory.apdb.chunks()[-1].id])
    assert [record.update_type for record in records[::2]] == [
        "reassign_diasource_to_ssobject",
        "close_diaobject_validity",
        "withdraw_diaforcedsource",
    ]

    day.assert_arrives(update)
    before = drops.state()
    assert (drops.apply(day.directory), drops.state()) == (update, before)


@both_backends
def test_an_object_that_is_seen_again_after_its_removal_stays_open(observatory, drops, day):
    update = drops.apply(day.directory)
    editor = editor_of(observatory.apdb)
    # As if the update had been made before the visit of chunk 3, and is now sent again.
    observatory.observe(3.1, [0])
    [closes] = [batch for batch in changes._batches(observatory.ppdb, update) if "closed" in batch.columns]
    editor.apply(replace(closes, time_ns=int(at(2.1).unix_tai * 1e9)))
    assert day.removed[0].diaObjectId in observatory.writer.getDiaObjects(FIELD)["diaObjectId"].tolist()


def test_what_is_already_closed_or_withdrawn_gets_no_second_record(observatory, drops, day):
    observatory.close_object(2.1, day.visit, 0)
    observatory.withdraw_forced(2.1, day.visit, 0)
    observatory.replicate()
    counts = drops.apply(day.directory).counts
    assert [counts[name]["changed"] for name in ("removed_objects", "withdrawn_forced_sources")] == [1, 1]


def test_a_cell_that_differs_is_named_and_repair_mends_either_side(observatory, drops, day):
    update = drops.apply(day.directory)
    day.assert_arrives(update)
    observatory.sql('UPDATE "DiaForcedSource" SET "timeWithdrawnMjdTai" = NULL')
    source_id = day.visit.source_id(1).diaSourceId
    statement = 'UPDATE apdb."DiaSource" SET "ssObjectId" = 7 WHERE "diaSourceId" = %s'
    observatory.apdb.connection.execute(statement, [source_id])
    result = run("ssp", "apply", day.directory)
    assert (result.returncode, "disagree on 3 of 6" in result.stdout) == (3, True)
    assert f"DiaSource diaSourceId={source_id}: " in result.stdout
    assert run("ssp", "apply", day.directory, "--repair").returncode == 0
    observatory.replicate(AT_ONCE)
    observatory.assert_right()


def test_after_kill_9_at_each_step_the_next_run_finishes(observatory, drops, day):
    steps = [
        (observatory.database, 'ppdb."SSSource"'),
        (observatory.database, "ppdb.pipelines_ssp_updates"),
        *(
            (replace(observatory.database, name="apdb"), f'apdb."{table}"')
            for table in ("DiaSource", "DiaObject", "DiaForcedSource")
        ),
    ]
    for database, table in steps:
        with postgres.connect(database) as blocker, blocker.transaction():
            blocker.execute(f"LOCK {table} IN SHARE MODE")
            with subprocess.Popen([COMMAND, "ssp", "apply", day.directory]) as victim:
                waiting = f"SELECT 1 FROM pg_locks WHERE NOT granted AND relation = '{table}'::regclass"
                wait_for(lambda query=waiting: blocker.execute(query).fetchall())
                victim.kill()
        observatory.replicate(AT_ONCE)
    assert run("ssp", "apply", day.directory).returncode == 0
    day.assert_arrives(drops.apply(day.directory))


@on(CASSANDRA)
def test_after_a_crash_at_each_request_to_cassandra_the_next_day_finishes_it(
    observatory, drops, day, monkeypatch
):
    prepare, requests = Keyspace._prepared, []

    def crashing(keyspace, statement):
        if len(requests) == allowed:
            raise KeyboardInterrupt
        requests.append(statement)
        return prepare(keyspace, statement)

    with monkeypatch.context() as patch:
        patch.setattr(Keyspace, "_prepared", crashing)
        for allowed in range(16):
            requests.clear()
            with pytest.raises(KeyboardInterrupt):
                drops.apply(day.directory)
            observatory.replicate(AT_ONCE)
            assert len(requests) == allowed
    drops.apply(drops.tables(range(3)), NIGHT + 1)
    day.assert_arrives(applying.updates.latest(observatory.ppdb, NIGHT))


def test_repair_spares_a_later_change_and_a_recent_row_that_the_apdb_lacks_disagrees(
    observatory, drops, day, monkeypatch
):
    monkeypatch.setenv("APDB_RETENTION_DAYS", "99999")
    update = drops.apply(day.directory)
    source, owner = day.visit.source_id(0), day.visit.object_id(4)
    # Upstream's call cannot move a source that has no object.
    statement = 'UPDATE apdb."DiaSource" SET "diaObjectId" = %s WHERE "diaSourceId" = %s'
    observatory.apdb.connection.execute(statement, [owner.diaObjectId, source.diaSourceId])
    just_after, kind = (update.time_ns / 1e9 + 0.001 - DUSK) / 600, ApdbReassignDiaSourceToDiaObjectRecord
    observatory.write_record(just_after, kind, **asdict(source), diaObjectId=owner.diaObjectId)
    time.sleep(0.2)
    observatory.replicate(AT_ONCE)
    drops.apply(day.directory, repair=True)
    assert observatory.stored("DiaSource")[(source.diaSourceId,)]["diaObjectId"] == owner.diaObjectId
    assert day.agreement(update).differing == 0

    observatory.apdb.connection.execute('DELETE FROM apdb."DiaForcedSource"')
    assert day.agreement(update).differing == 2
    monkeypatch.setenv("APDB_RETENTION_DAYS", "1")
    assert day.agreement(update).differing == 0
