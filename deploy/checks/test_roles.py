"""Every job, and the commands that only people run, under the roles of deploy/sql."""

import json
from datetime import UTC, datetime

import dagster as dg
import psycopg
import pytest

from consdb_pipelines import postgres
from consdb_pipelines.cli import demo_consdb, demo_survey
from consdb_pipelines.defs.build import build_definitions
from consdb_pipelines.defs.common import run_now
from consdb_pipelines.kpf import queue
from consdb_pipelines.kpf.ingestion import open_tsdb
from consdb_pipelines.local import dagster_services, demo_kpf_nights, postgres_server, prompt_databases
from consdb_pipelines.local.demo_survey import running as running_survey
from consdb_pipelines.local.simulated_kpf import SimulatedObservation
from consdb_pipelines_tests.kpf.support import let_time_pass
from consdb_pipelines_tests.support.command import run
from deploy.checks.site import PASSWORD, READER, WRITER, as_role, grant, logins


def use(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def role_settings(survey, role):
    """The survey's configuration files, with the role in place of their owner."""
    folder = survey.directory / role
    folder.mkdir(exist_ok=True)
    prompt_databases.write_logins(folder / "logins.json", [as_role(survey.database, role)])
    variables = {"LSST_DB_AUTH_CREDENTIALS": (folder / "logins.json").read_text()}
    for variable, name in (("APDB_CONFIG", "apdb.yaml"), ("PPDB_CONFIG", "ppdb.yaml")):
        text = (survey.directory / name).read_text()
        assert "//postgres@" in text
        (folder / name).write_text(text.replace("//postgres@", f"//{role}@"))
        variables[variable] = str(folder / name)
    return variables | logins(role)


def assert_refused(database, role, *statements):
    with postgres.connect(as_role(database, role)) as connection:
        for statement in statements:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)


def assert_exits(status, *arguments, **variables):
    result = run(*arguments, **variables)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def repair_and_quarantine(survey, variables):
    with postgres.connect(survey.database) as owner:
        owner.execute(
            """
            UPDATE ppdb."DiaSource" SET ra = 0 WHERE "diaSourceId" % 7 = 0;
            UPDATE ppdb."DiaObject" SET ra = 0 WHERE "diaObjectId" % 7 = 0;
            DELETE FROM ppdb."DiaForcedSource" WHERE "diaObjectId" % 7 = 0;
            ALTER TABLE ppdb."DiaForcedSource" ADD CONSTRAINT fussy CHECK ("diaObjectId" % 7 <> 0)
            """
        )
        assert_exits(3, "ppdb", "verify", "--repair", **variables)
        assert owner.execute("TABLE ppdb.pipelines_quarantine").rowcount
        owner.execute('ALTER TABLE ppdb."DiaForcedSource" DROP CONSTRAINT fussy')
    assert_exits(0, "ppdb", "quarantine", "retry", **variables)
    assert_exits(0, "ppdb", "verify", **variables)


def test_the_roles_can_do_all_that_they_should_and_no_more(server, tmp_path, monkeypatch):
    days, environment = demo_consdb.prepare(tmp_path / "consdb", server)
    consdb, tsdb, storage = (
        postgres_server.ensure_database(server, name) for name in ("consdb", "tsdb", "dagster")
    )
    environment |= demo_kpf_nights.prepare(tmp_path, server)
    environment |= dagster_services.prepare_home(tmp_path / "dagster", dagster_services.storage_url(storage))
    assert_exits(0, "consdb", "init", **environment)
    grant(consdb, "consdb.sql")
    grant(tsdb, "tsdb.sql")
    use(monkeypatch, environment | logins(WRITER))

    with (
        running_survey(tmp_path, server, days[-1], on_cassandra=False) as survey,
        dg.DagsterInstance.get() as instance,
    ):
        use(monkeypatch, survey.environment | {"APDB_PRUNE_AFTER_DAYS": "0", "APDB_RETENTION_DAYS": "0"})
        defs, ran = build_definitions(), set()

        def run_job(name, day=None):
            # The story creates the APDB and the PPDB, and its steps need more and more.
            if not ran:
                grant(survey.database, "ppdb.sql", "ppdb")
                grant(survey.database, "apdb.sql", "apdb")
            if name == "ssp_update":
                assert_refused(survey.database, WRITER, 'UPDATE apdb."DiaSource" SET "ssObjectId" = 1')
                grant(survey.database, "apdb-daytime.sql", "apdb")
            with monkeypatch.context() as patch:
                use(patch, role_settings(survey, WRITER))
                run_now(defs, instance, name, day)
            ran.add(name)

        assert "4 chunks: 4 proven" in demo_survey.story(survey, run_job)
        repair_and_quarantine(survey, role_settings(survey, WRITER))

        for day in days[-2:]:
            run_job("consdb_night", day)
        assert_exits(0, "consdb", "ingest", days[-1], "--overwrite")

        for night in demo_kpf_nights.nights(tmp_path):
            run_job("kpf_night", night)
        run_job("kpf_scan", night)
        with open_tsdb() as opened:
            arrival = SimulatedObservation(opened.roots, datetime.now(UTC).replace(tzinfo=None)).write()
            queue.add(opened.connection, [arrival.obs_id])
            let_time_pass(opened)
            run_job("kpf_live")
            assert queue.backlog(opened.connection).waiting == 0
        assert_exits(3, "tsdb", "reprocess", night, night)  # the night has a planted bad value
        assert_exits(0, "tsdb", "forget", demo_kpf_nights.nights(tmp_path)[0], night, "--yes")

        grant(storage, "dagster.sql")
        history = f"postgresql://{READER}:{PASSWORD}@{storage.host}:{storage.port}/dagster"
        as_reader = role_settings(survey, READER) | {"DAGSTER_POSTGRES_URL": history}
        domains = json.loads(assert_exits(3, "status", "--json", "--timeout", 60, **as_reader))["domains"]
        assert {name: each["error"] for name, each in domains.items()} == dict.fromkeys(domains)
        assert [each["reachable"] for each in domains.values()] == [True] * 4
        assert_exits(3, "consdb", "check", days[-1], "--strict", **as_reader)

        assert_refused(survey.database, WRITER, 'DELETE FROM apdb."ApdbReplicaChunks"')
        grant(survey.database, "apdb-deletion.sql", "apdb")
        for name in (
            "apdb_pruning",
            "apdb_expiry",
            "prune_kpf_live_history",
            "prune_kpf_scan_history",
            "prune_ppdb_replication_history",
        ):
            run_job(name)
        with postgres.connect(survey.database) as owner:
            assert not owner.execute('TABLE apdb."DiaSourceChunks"').rowcount
            assert not owner.execute('TABLE apdb."DiaSource"').rowcount
        assert ran == {job.name for job in defs.jobs}

    assert_refused(consdb, WRITER, "DELETE FROM cdb_lsstcam.exposure", "CREATE TABLE cdb_lsstcam.extra ()")
    assert_refused(
        consdb, READER, "UPDATE cdb_lsstcam.exposure SET airmass = 1", "CREATE TEMP TABLE extra ()"
    )
    assert_refused(tsdb, WRITER, "TRUNCATE tsdb_base", "DELETE FROM tsdb_metadata")
    assert_refused(tsdb, READER, "DELETE FROM tsdb_base", "DELETE FROM consdb_pipelines.tsdb_queue")
    assert_refused(
        survey.database, WRITER, 'DELETE FROM ppdb."DiaSource"', 'UPDATE apdb."DiaSource" SET ra = 0'
    )
    assert_refused(survey.database, READER, 'TABLE ppdb."DiaSource"', "DELETE FROM ppdb.pipelines_ledger")
    assert_refused(storage, READER, "SELECT run_body FROM runs", "DELETE FROM runs")
