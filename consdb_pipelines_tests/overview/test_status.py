"""Each thing that needs attention shows, with a remedy that turns it green."""

import json
import math
import shlex
import socket
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.scheduler.instigation import InstigatorType, TickData, TickStatus
from dagster._daemon.types import DaemonHeartbeat
from dagster._utils.error import SerializableErrorInfo
from prometheus_client import generate_latest

from consdb_pipelines import day_obs, postgres, settings
from consdb_pipelines.consdb.instruments import LATISS
from consdb_pipelines.consdb.tables import EXPOSURE_QUICKLOOK, TABLES
from consdb_pipelines.defs.build import build_definitions
from consdb_pipelines.kpf import problems, queue, schema
from consdb_pipelines.kpf import settings as kpf_settings
from consdb_pipelines.kpf.levels import Level
from consdb_pipelines.local.simulated_night import SimulatedNight
from consdb_pipelines.overview.dagster_probe import CHECK_ALLOWANCE, PROOFS
from consdb_pipelines.overview.metrics import GAUGES, Gauges
from consdb_pipelines.overview.survey import Surveyor
from consdb_pipelines.prompt_products import quarantine
from consdb_pipelines_tests.support.command import run
from consdb_pipelines_tests.support.nights import load, set_roots
from consdb_pipelines_tests.support.observatory import NIGHT
from consdb_pipelines_tests.support.prompt_fixtures import both_backends
from consdb_pipelines_tests.support.runs import execute
from consdb_pipelines_tests.support.site import samples


def look(name):
    """The domain, its remedies by subject, and every metric."""
    standings = Surveyor().survey(60)
    [standing] = [each for each in standings if each.name == name]
    assert standing.reachable, standing.error
    remedies = {finding.subject: finding.remedy for finding in standing.findings if finding.remedy}
    return standing, remedies, samples(generate_latest(Gauges(standings)).decode())


def is_recent(moment):
    return timedelta(0) <= datetime.now(UTC) - moment < timedelta(minutes=5)


def test_consdb_needs_attention_until_its_files_are_mended(connection, last_night, tmp_path, monkeypatch):
    day = last_night
    night = SimulatedNight(tmp_path, LATISS, day, ["science"] * 2)
    night.write()
    mount = night.quicklook_folder / "exposure_quicklook.csv"
    mount.write_text("seq_num,mount_jitter_rms\n1,0.1\n2,bad\n")
    load(connection, night)
    set_roots(monkeypatch, night)

    screen = run("status")
    assert (screen.returncode, len(screen.stdout.splitlines()) <= 24) == (3, True)
    for text in (
        "ConsDB: needs attention",
        f"! latiss {day}   2 exposures, 1 violation; exposure_quicklook_coverage fails",
        f"-> consdb-pipelines consdb check {day}",
        "KPF TSDB: not configured",
    ):
        assert text in screen.stdout
    _, remedies, metrics = look("consdb")
    assert (
        metrics["violations", "latiss", "exposure_quicklook_coverage"] == metrics["rejected", "consdb"] == 1
    )
    assert (metrics["violations", "lsstcam", "no_guider_products"], metrics["exposures", "latiss"]) == (0, 2)

    night.write_quicklook(EXPOSURE_QUICKLOOK, [(1,), (2,)])
    assert run(*shlex.split(remedies["rejected files"], comments=True)[1:]).returncode == 0
    mended = run("status", "--json")
    report = json.loads(mended.stdout)
    assert (mended.returncode, report["needs_attention"]) == (0, False)
    assert [report["domains"]["consdb"][key] for key in ("reachable", "backlog", "rejected")] == [True, 0, 0]
    assert [each["configured"] for each in report["domains"].values()] == [True, False, False, False]


def test_known_gaps_need_no_attention_but_a_faulty_file_does(
    connection, read_only_role, last_night, tmp_path, monkeypatch
):
    day = last_night
    night = SimulatedNight(tmp_path, LATISS, day, ["science"])
    night.rows[EXPOSURE_QUICKLOOK].clear()
    night.write()
    load(connection, night)
    gaps = tmp_path / "gaps.toml"
    monkeypatch.setenv("CONSDB_ACKNOWLEDGEMENTS", str(gaps))
    rule = "exposure_quicklook_coverage"
    gaps.write_text(f"[[gap]]\ninstrument='latiss'\nrule='{rule}'\ndays={day}\nseq_nums='all'\n")
    _, remedies, metrics = look("consdb")
    assert (list(remedies), metrics["acknowledgements_faulty",]) == (["known gaps", f"latiss {day}"], 1)

    gaps.write_text(gaps.read_text() + "reason='the mount was parked'\n")
    _, remedies, metrics = look("consdb")
    assert (remedies, metrics["violations", "latiss", rule], metrics["known_gaps", "latiss", rule]) == (
        {},
        0,
        1,
    )


@both_backends
def test_replication_shows_its_lag_and_its_quarantine(observatory):
    observatory.sql('ALTER TABLE "DiaObject" ADD CONSTRAINT few CHECK ("nDiaSources" < 1000)')
    visit = observatory.visit(0.2, range(3))
    visit.objects.loc[1, "nDiaSources"] = 1000
    observatory.store(visit)
    observatory.observe(1.2, [5])
    standing, remedies, metrics = look("replication")
    assert (remedies, standing.last_success) == ({"lag": "consdb-pipelines ppdb replicate"}, None)
    assert metrics["replication_ready_chunks",] == standing.backlog == 2
    assert metrics["replication_lag_seconds",] == pytest.approx(time.time() - visit.time.unix, abs=30)

    observatory.replicate()
    standing, remedies, metrics = look("replication")
    assert (list(remedies), metrics["rejected", "replication"]) == (["rejected rows"], 1)
    assert (metrics["replication_lag_seconds",], is_recent(standing.last_success)) == (0, True)
    quarantine.dismiss(observatory.ppdb, quarantine.Selection(), "a test")
    assert look("replication")[1] == {}


def test_a_solar_system_update_is_overdue_until_it_has_landed(observatory, drops, last_night, monkeypatch):
    monkeypatch.setenv("SSP_DROP_ROOT", str(drops.root))
    assert list(look("replication")[1]) == ["Solar System"]
    drops.apply(drops.tables([1]), last_night)
    assert look("replication")[1] == {}
    observatory.sql("UPDATE pipelines_ssp_updates SET finished_at = NULL")
    assert look("replication")[1]["Solar System"].endswith(f'/{last_night}"')


def test_status_creates_nothing_in_the_ppdb(observatory):
    observatory.sql("DROP TABLE pipelines_format_versions")
    [standing] = [each for each in Surveyor().survey(60) if each.configured]
    assert ("read-only transaction" in standing.error, "ppdb init" in standing.error) == (True, True)


@pytest.mark.parametrize("layout", ["template0"])
def test_the_tsdb_shows_its_watcher_its_queue_and_its_files(connection, database, tmp_path, monkeypatch):
    for name, value in (kpf_settings.environment(database, tmp_path) | {"DB_HOST": ""}).items():
        monkeypatch.setenv(name, value)
    schema.initialise(connection)
    _, remedies, metrics = look("tsdb")
    assert remedies == {"watcher": "consdb-pipelines tsdb watch"}
    assert metrics["tsdb_watcher_heartbeat_age_seconds",] == math.inf

    obs_id = "KP.20240422.00600.00"
    queue.beat(connection, "inotify", None)
    queue.add(connection, [obs_id])
    standing, remedies, _ = look("tsdb")
    assert (standing.backlog, remedies) == (1, {})

    connection.execute("UPDATE consdb_pipelines.tsdb_queue SET queued_at = now() - interval '1 hour'")
    connection.execute("UPDATE consdb_pipelines.tsdb_watcher SET beat_at = now() - interval '2 min'")
    faults = [(Level.L0, problems.Kind.BAD_VALUE)] * 2 + [(Level.L1, problems.Kind.LOST)]
    problems.replace(
        connection, 20240422, [], [problems.Problem(20240422, obs_id, *each, "") for each in faults]
    )
    _, remedies, metrics = look("tsdb")
    assert list(remedies) == ["watcher", "lag", "rejected files", "lost files"]
    assert (remedies["lost files"], metrics["rejected", "tsdb"]) == (
        "consdb-pipelines tsdb forget 20240422  # unless they can be restored",
        2,
    )
    ages = [metrics["tsdb_queue_age_seconds",], metrics["tsdb_watcher_heartbeat_age_seconds",]]
    assert ages == pytest.approx([3600, 120], abs=30)


def record_tick(instance, status, **details):
    """As the daemon would, which takes too long to start here."""
    tick = TickData(
        "origin", "a_sensor", InstigatorType.SENSOR, status, time.time(), selector_id="one", **details
    )
    instance.create_tick(tick)


def test_a_failed_verification_needs_attention_until_its_night_is_repaired(observatory, storage):
    def verify(night, repair=False):
        config = {"ops": {"ppdb__verified_night": {"config": {"repair": repair}}}}
        assert execute("ppdb_verification", instance, partition_key=str(night), run_config=config).success
        return [found.text for found in look("dagster")[0].findings if found.subject == "matches_apdb"]

    observatory.observe(0.1, range(4))
    observatory.replicate()
    observatory.sql('UPDATE "DiaSource" SET ra = ra + 1')
    with dg.DagsterInstance.get() as instance:
        assert verify(NIGHT) == [f"fails for {NIGHT}"]
        assert "ppdb/verified_night" in look("dagster")[1]["matches_apdb"]
        assert verify(NIGHT + 1) == [f"fails for {NIGHT}"], "a night with no chunks only warns"
        assert verify(NIGHT, repair=True) == []


def test_the_proofs_are_checks_that_exist():
    named = {dg.AssetCheckKey(dg.AssetKey(key), check) for check, key in PROOFS.items()}
    assert named <= build_definitions().resolve_asset_graph().asset_check_keys


def test_dagsters_history_gives_the_last_check_and_what_has_stopped(database, storage, monkeypatch):
    monkeypatch.setenv("INSTRUMENTS", "latiss")
    due = day_obs.last_finished(datetime.now(UTC) - CHECK_ALLOWANCE)
    options = {
        "partition_key": str(due),
        "raise_on_error": False,
        "asset_selection": [dg.AssetKey(["latiss", table.name]) for table in TABLES],
    }
    with dg.DagsterInstance.get() as instance:
        with monkeypatch.context() as broken:
            broken.setenv("DB_NAME", "absent")
            assert not execute("consdb_night", instance, **options).success
        record_tick(instance, TickStatus.FAILURE, error=SerializableErrorInfo("a crash", [], None))
        _, remedies, metrics = look("dagster")
        assert list(remedies) == ["daemon", "consdb_night", "a_sensor", "latiss"]
        assert metrics["last_check_timestamp_seconds", "latiss"] == 0

        assert execute("consdb_night", instance, **options | {"partition_key": "20250101"}).success
        assert "consdb_night" in look("dagster")[1], "another night's success hides the failure"
        assert execute("consdb_night", instance, **options).success
        record_tick(instance, TickStatus.SKIPPED)
        instance.add_daemon_heartbeat(DaemonHeartbeat(time.time() - 40, "SCHEDULER", "one"))
    _, remedies, metrics = look("dagster")
    assert (remedies, metrics["dagster_daemon_heartbeat_age_seconds",]) == ({}, pytest.approx(50, abs=15))
    assert metrics["last_check_timestamp_seconds", "latiss"] == pytest.approx(time.time(), abs=120)
    assert is_recent(look("consdb")[0].last_success)
    storage.execute("UPDATE event_logs SET timestamp = timestamp - interval '27 hours'")
    assert list(look("dagster")[1]) == ["latiss"], "a check made during the night counts"


def test_servers_that_are_silent_or_down_spare_the_others(database, tmp_path):
    unconfigured = run("status", DB_HOST="")
    assert (unconfigured.returncode, "nothing is configured" in unconfigured.stderr) == (1, True)
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        faults = {
            "TSDBUSER": "kpf",
            "TSDBPORT": str(silent.getsockname()[1]),
            "DAGSTER_POSTGRES_URL": f"postgresql://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/dagster",
        }
        result = run("status", "--json", **faults)
    domains = json.loads(result.stdout)["domains"]
    assert (result.returncode, domains["consdb"]["reachable"], domains["tsdb"]["reachable"]) == (
        3,
        True,
        False,
    )
    assert "did not answer in time" in domains["tsdb"]["error"]
    assert "Connection refused" in domains["dagster"]["error"]
    assert "hunter2" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("APDB_CONFIG", "apdb.yaml", "set PPDB_CONFIG"),
        ("DB_HOST", "127.0.0.1", "set DB_USER, DB_NAME"),
        ("DAGSTER_POSTGRES_URL", "postgresql://me:12/hunter2@127.0.0.1/dagster", "must be like"),
        ("DAGSTER_POSTGRES_URL", "postgresql://me@127.0.0.1:hunter2/dagster", "must be like"),
    ],
)
def test_a_mistake_in_the_settings_needs_attention(monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    [standing] = [each for each in Surveyor().survey(60) if each.needs_attention]
    assert (cause in standing.error, "hunter2" in standing.error) == (True, False)


def test_surveys_share_a_probe_that_hangs(connection, database):
    surveyor = Surveyor()
    with connection.transaction(), postgres.connect(settings.consdb_database()) as observer:
        connection.execute("LOCK cdb_lsstcam.exposure")
        assert not any(surveyor.survey(0)[0].reachable for _ in range(2))
        waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = %s"
        assert observer.execute(waiting, [database.name]).fetchone() == (1,)
    assert surveyor.survey(60)[0].reachable


def test_the_manual_names_every_gauge():
    manual = (Path(__file__).parents[2] / "docs/status.md").read_text()
    assert [name for name in GAUGES if f"`{name}`" not in manual] == []
