from datetime import UTC, datetime

import dagster as dg
import numpy as np

from consdb_pipelines.defs.build import build_definitions
from consdb_pipelines.prompt_products import health, quarantine, replication
from consdb_pipelines_tests.support.observatory import NIGHT, chunk
from consdb_pipelines_tests.support.prompt_fixtures import both_backends
from consdb_pipelines_tests.support.runs import execute, failing, tick

SCHEDULES = ("ppdb_every_minute", "ppdb_daily_verification", "apdb_pruning_daily", "apdb_expiry_daily")


def running():
    defs = build_definitions()
    return [defs.resolve_schedule_def(name).default_status.name == "RUNNING" for name in SCHEDULES]


def test_schedules_are_stopped_without_settings():
    assert running() == [False] * 4


def test_the_schedules_that_delete_start_only_when_asked_to(observatory, monkeypatch):
    assert running() == [True, True, False, False]
    monkeypatch.setenv("APDB_START_DELETION_SCHEDULES", "yes")
    assert running() == [True] * 4


@both_backends
def test_the_schedule_runs_until_every_check_is_green_and_then_skips(observatory, instance):
    observatory.sql('ALTER TABLE "DiaSource" ADD CHECK (x < 1e6)')
    visit = observatory.visit(0.1, range(4))
    visit.sources.loc[0, "x"] = np.float32(1e7)
    observatory.store(visit)

    def run_if_requested():
        return execute("ppdb_replication", instance) if tick("ppdb_every_minute", instance) else None

    first = run_if_requested()
    sources = first.asset_materializations_for_node("replicate")[2].metadata
    assert (sources["chunks"].value, sources["rows"].value, sources["rows_per_second"].value > 0) == (
        1,
        3,
        True,
    )
    assert failing(first).keys() == {"replication_lag", "nothing_in_quarantine"}
    [record] = failing(first)["nothing_in_quarantine"].metadata["held"].records
    assert f"diaSourceId={visit.source_id(0).diaSourceId}" in record.data["what_and_why"]
    assert failing(run_if_requested()).keys() == {"nothing_in_quarantine"}
    assert run_if_requested() is None

    quarantine.dismiss(observatory.ppdb, quarantine.Selection(chunk=chunk(0)), "a cosmic ray")
    assert failing(run_if_requested()) == {}
    assert run_if_requested() is None
    observatory.observe(0.2, [9])
    assert failing(run_if_requested()) == {}
    assert len(observatory.stored("DiaObject")) == 5


def test_the_schedule_waits_for_its_last_run_and_does_not_hide_a_broken_connection(
    observatory, instance, monkeypatch
):
    execute("ppdb_replication", instance)
    monkeypatch.setenv("APDB_CONFIG", "absent.yaml")
    assert len(tick("ppdb_every_minute", instance)) == 1
    failed = execute("ppdb_replication", instance, raise_on_error=False)
    assert "cannot read APDB_CONFIG" in failed.failure_data_for_node("replicate").error.message
    job = build_definitions().resolve_job_def("ppdb_replication")
    instance.create_run_for_job(job, status=dg.DagsterRunStatus.NOT_STARTED)
    assert len(tick("ppdb_every_minute", instance)) == 1
    instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)
    assert tick("ppdb_every_minute", instance) == []


def test_a_backlog_and_broken_intervals_fail_their_checks(observatory, monkeypatch):
    observatory.observe(0.1, [0])
    observatory.observe(1.1, [0])
    replicate = replication.replicate

    def overtaken(*arguments):
        result = replicate(*arguments)
        observatory.observe(2.1, [1])
        observatory.observe(3.1, [1])
        observatory.sql('UPDATE "DiaObject" SET "validityEndMjdTai" = NULL')
        return result

    monkeypatch.setattr(replication, "replicate", overtaken)
    monkeypatch.setattr(health, "LAG_ALLOWANCE_SECONDS", 1e10)
    assert failing(execute("ppdb_replication")).keys() == {"replication_backlog", "validity_intervals"}


def test_the_daily_run_reports_a_backfill_repairs_and_a_pruned_night_shows_its_proof(
    observatory, instance, monkeypatch
):
    night = {"partition_key": str(NIGHT)}
    assert failing(execute("ppdb_verification", **night))["matches_apdb"].severity.name == "WARN"
    observatory.observe(0.1, range(3))
    observatory.replicate()
    observatory.sql('DELETE FROM "DiaSource"')
    [request] = tick("ppdb_daily_verification", instance, datetime(2026, 5, 20, 12, 40, tzinfo=UTC))
    daily = execute("ppdb_verification", partition_key=request.partition_key, run_config=request.run_config)
    [finding] = failing(daily)["matches_apdb"].metadata["findings"].records
    assert (finding.data["chunk"], finding.data["finding"][:20]) == (str(chunk(0)), "DiaSource: 3 missing")
    monkeypatch.setenv("APDB_PRUNE_AFTER_DAYS", "0")
    assert failing(execute("apdb_pruning")).keys() == {"old_chunks_are_proven"}

    assert failing(execute("ppdb_verification", **night)) == {}
    observatory.assert_right()
    assert (failing(execute("apdb_pruning")), observatory.apdb.chunks()) == ({}, [])
    pruned = execute("ppdb_verification", **night)
    [materialization] = pruned.asset_materializations_for_node("ppdb__verified_night")
    assert (failing(pruned), materialization.metadata["rows"].value) == ({}, 9)
