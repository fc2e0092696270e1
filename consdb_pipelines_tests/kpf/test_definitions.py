"""The TSDB's assets, checks, sensors and schedule."""

import base64
import os
import time
from datetime import UTC, datetime

import dagster as dg
import pytest

from consdb_pipelines.defs import history
from consdb_pipelines.defs.build import build_definitions
from consdb_pipelines.defs.instance import fail_unfinished_runs, open_instance
from consdb_pipelines.defs.kpf.assets import LIVE, NIGHT, REPROCESSED, REPROCESSING_POOL
from consdb_pipelines.defs.kpf.jobs import LIVE_JOB, NIGHT_JOB, SCAN_JOB
from consdb_pipelines.kpf import queue
from consdb_pipelines.kpf.levels import LEVELS
from consdb_pipelines_tests.kpf import support
from consdb_pipelines_tests.kpf.support import cell, journal, let_time_pass, observation, written
from consdb_pipelines_tests.support import runs
from consdb_pipelines_tests.support.runs import execute, failing

L0, D2, L1, L2 = LEVELS
DAY = support.NIGHT


@pytest.fixture(scope="module")
def defs():
    return build_definitions()


def tick(defs, sensor, instance, cursor=None):
    with dg.build_sensor_context(instance, cursor, repository_def=defs.get_repository_def()) as context:
        result = defs.resolve_sensor_def(sensor).evaluate_tick(context)
    for event in result.asset_events:
        instance.report_runless_asset_event(event)
    return result


def metadata(result):
    [event] = result.get_asset_materialization_events()
    return event.materialization.metadata


def rows(table):
    return [tuple(record.data.values()) for record in table.records]


def start_run(defs, instance, job):
    return instance.create_run_for_job(defs.resolve_job_def(job), status=dg.DagsterRunStatus.STARTED)


@pytest.mark.parametrize(("user", "status"), [("", "STOPPED"), ("operator", "RUNNING")])
def test_automation_runs_only_with_a_tsdb(monkeypatch, user, status):
    monkeypatch.setenv("TSDBUSER", user)
    defs = build_definitions()
    ours = [each for each in (*defs.sensors, *defs.schedules) if each.name.startswith("kpf_")]
    assert [each.default_status.name for each in ours] == [status] * 3


def test_only_a_person_starts_reprocessing(defs):
    targets = [target for sensor in defs.sensors for target in sensor.targets]
    for each in (*targets, *defs.schedules):
        assert REPROCESSED not in defs.resolve_job_def(each.job_name).asset_layer.executable_asset_keys
    asset = defs.resolve_asset_graph().get(REPROCESSED)
    assert (asset.automation_condition, asset.parent_keys, asset.pools) == (None, set(), {REPROCESSING_POOL})


def test_a_night_shows_its_sources_missing_products_qc_failures_and_plot(tsdb):
    first, second, _ = observation(tsdb, 0), observation(tsdb, 1), observation(tsdb, 2, "Bias").write()
    first.primary(D2)["GUIDGOOD"] = False
    first.write()
    second.write([L0, D2, L1])
    result = execute(NIGHT_JOB, partition_key=str(DAY))
    shown = metadata(result)
    assert rows(shown["by_source"]) == [("Star", "2"), ("Bias", "1")]
    assert rows(shown["missing_products"]) == [("L2", "1", second.obs_id)]
    assert rows(shown["qc_failures"]) == [("GUIDGOOD", "1", first.obs_id)]
    assert base64.b64decode(shown["plot"].value.partition("base64,")[2][:-1])[8:12] == b"WEBP"
    assert failing(result) == {}


def test_bad_and_lost_files_fail_their_checks_until_they_are_back(tsdb):
    assert (
        "no observations"
        in failing(execute(NIGHT_JOB, partition_key=str(DAY)))["files_read_in_full"].description
    )
    bad, lost = written(tsdb, 2)
    tsdb.ingest(DAY)
    os.truncate(bad.path(L1), 0)
    lost.path(L0).unlink()
    red = failing(execute(NIGHT_JOB, partition_key=str(DAY)))
    assert {name: rows(check.metadata["problems"]) for name, check in red.items()} == {
        "files_read_in_full": [(f"{bad.obs_id}_L1.fits: is empty",)],
        "no_files_lost": [(f"{lost.obs_id}.fits: vanished",)],
    }
    written(tsdb, 2)
    assert failing(execute(NIGHT_JOB, partition_key=str(DAY))) == {}


def test_a_batch_starts_only_when_there_is_quiet_work_and_no_other_batch(tsdb, defs, instance):
    queue.beat(tsdb.connection, "listening", None)
    assert tick(defs, "kpf_file_events", instance).run_requests == []
    [found] = written(tsdb, 1)
    queue.add(tsdb.connection, [found.obs_id])
    let_time_pass(tsdb, -100)
    assert tick(defs, "kpf_file_events", instance).skip_message == "Nothing is ready: 1 queued."
    let_time_pass(tsdb, 300)
    unfinished = start_run(defs, instance, LIVE_JOB)
    assert tick(defs, "kpf_file_events", instance).run_requests == []
    instance.report_run_failed(unfinished)
    start_run(defs, instance, SCAN_JOB)
    assert len(tick(defs, "kpf_file_events", instance).run_requests) == 1

    result = execute(LIVE_JOB)
    assert (metadata(result)["observations_read"].value, failing(result)) == (1, {})
    assert cell(tsdb, found, "Source") == "Star"
    assert tick(defs, "kpf_file_events", instance).run_requests == []


def test_batches_are_30_seconds_apart_but_for_a_burst(tsdb, defs, instance):
    queue.add(tsdb.connection, [observation(tsdb).obs_id])
    let_time_pass(tsdb)
    started = tick(defs, "kpf_file_events", instance, str(time.time() - 30))
    assert len(started.run_requests) == 1
    for cursor in (started.cursor, str(time.time() - 20)):
        early = tick(defs, "kpf_file_events", instance, cursor)
        assert (early.run_requests, early.cursor) == ([], cursor)
    queue.add(tsdb.connection, [f"KP.{DAY}.{second:05d}.50" for second in range(199)])
    let_time_pass(tsdb)
    assert len(tick(defs, "kpf_file_events", instance, started.cursor).run_requests) == 1


def test_a_silent_watcher_or_a_stuck_queue_fails_a_check_without_a_run(tsdb, defs, instance):
    def news():
        events = tick(defs, "kpf_file_events", instance).asset_events
        assert all(event.asset_key == LIVE for event in events)
        return {event.check_name: event.passed for event in events}

    assert news() == {"watcher_alive": False, "queue_draining": True}
    assert news() == {}
    queue.beat(tsdb.connection, "listening", None)
    assert news() == {"watcher_alive": True}
    tsdb.connection.execute("UPDATE consdb_pipelines.tsdb_watcher SET beat_at = now() - interval '61 s'")
    queue.add(tsdb.connection, [observation(tsdb).obs_id])
    let_time_pass(tsdb, 601)
    assert news() == {"watcher_alive": False, "queue_draining": False}
    queue.beat(tsdb.connection, "listening", "cannot list the L0 root")
    assert news() == {}


def test_a_tsdb_out_of_reach_fails_the_watchers_check(tsdb_database, defs, instance, monkeypatch):
    monkeypatch.setenv("TSDBNAME", "absent")
    [event] = tick(defs, "kpf_file_events", instance).asset_events
    assert (event.check_name, event.passed, "cannot connect" in event.description) == (
        "watcher_alive",
        False,
        True,
    )
    assert "cannot connect" in tick(defs, "kpf_periodic_scan", instance).skip_message


def test_the_scan_forces_each_night_in_turn_past_a_bad_one(tsdb, defs, instance):
    _, [bad] = written(tsdb, 1), written(tsdb, 1, DAY + 1)
    os.truncate(bad.path(L0), 0)
    tsdb.ingest(DAY)
    unfinished = start_run(defs, instance, SCAN_JOB)
    assert tick(defs, "kpf_periodic_scan", instance).run_requests == []
    instance.report_run_failed(unfinished)
    for night, red in ((DAY + 1, {"files_read_in_full"}), (DAY, set())):
        [request] = tick(defs, "kpf_periodic_scan", instance).run_requests
        assert request.partition_key == str(night)
        result = execute(SCAN_JOB, partition_key=request.partition_key)
        assert (metadata(result)["observations_read"].value, set(failing(result))) == (1, red)
    assert tick(defs, "kpf_periodic_scan", instance).skip_message.startswith("Scanned 2 of 2 nights.")
    scan, live = (int(defs.resolve_job_def(job).run_tags["dagster/priority"]) for job in (SCAN_JOB, LIVE_JOB))
    assert scan < 0 < live


def test_the_schedule_asks_for_the_date_that_has_ended(defs):
    moment = datetime(2024, 3, 1, 0, 30, tzinfo=UTC)
    [request] = runs.tick("kpf_nightly", None, moment)
    assert request.partition_key == "20240229"
    assert defs.resolve_job_def(NIGHT_JOB).asset_layer.executable_asset_keys == {NIGHT}


def test_a_reprocessed_night_logs_its_recipes_and_fails_with_them(tsdb, defs, instance, recipe_folder):
    def materialize(**config):
        result = dg.materialize(
            [defs.resolve_assets_def(REPROCESSED)],
            partition_key=str(DAY),
            instance=instance,
            run_config={"ops": {REPROCESSED.to_python_identifier(): {"config": config}}},
            raise_on_error=False,
        )
        return result, "\n".join(entry.user_message for entry in instance.all_logs(result.run_id))

    [found] = written(tsdb, 1)
    (recipe_folder / f"main.{DAY}.fail").touch()
    result, log = materialize()
    assert (
        "the main recipe exited with status 1"
        in result.get_step_failure_events()[0].step_failure_data.error.message
    )
    assert ("| no master flat" in log, cell(tsdb, found, "DRPTAGL2")) == (True, "main")
    result, log = materialize(only_drift=True)
    assert (result.success, f"| rewrote {found.obs_id}_L2.fits" in log) == (True, True)
    assert journal(recipe_folder) == [f"main {DAY} saw None", f"drift {DAY} saw main"]


def test_opening_gives_reprocessing_one_slot_and_ends_runs_only_when_asked(defs, instance):
    left = start_run(defs, instance, LIVE_JOB)
    waiting = instance.create_run_for_job(defs.resolve_job_def(LIVE_JOB))
    open_instance().dispose()
    assert not instance.get_run_by_id(left.run_id).is_finished
    fail_unfinished_runs(instance)
    assert [instance.get_run_by_id(run.run_id).is_finished for run in (left, waiting)] == [True, False]
    assert instance.event_log_storage.get_concurrency_info(REPROCESSING_POOL).slot_count == 1


def test_pruning_the_scan_leaves_each_night_its_status_and_checks(tsdb, defs, storage, monkeypatch):
    monkeypatch.setattr(history, "BATCH_RUNS", 2)
    monkeypatch.setenv("DAGSTER_HISTORY_DAYS", "0")
    nights = [str(DAY + number) for number in range(3)]
    thrice, once, failed = nights
    asset = defs.resolve_asset_graph().get(NIGHT)

    def scan(night):
        return execute(SCAN_JOB, instance, partition_key=night, raise_on_error=False).run_id

    def shown():
        instance.wipe_asset_cached_status([NIGHT])
        checks = instance.event_log_storage.get_asset_check_partition_info(list(asset.check_keys))
        return instance.get_status_by_partition(NIGHT, nights, asset.partitions_def), set(checks)

    with dg.DagsterInstance.get() as instance:
        kept = [scan(once), scan(failed)]
        superseded = [scan(thrice), scan(thrice)]
        kept.append(scan(thrice))
        with monkeypatch.context() as broken:
            broken.setenv("TSDBNAME", "absent")
            superseded.append(scan(failed))
            kept.append(scan(failed))
        statuses, checks = shown()
        assert [statuses[night].name for night in nights] == ["MATERIALIZED", "MATERIALIZED", "FAILED"]
        assert {check.partition_key for check in checks} == set(nights)

        assert execute(f"prune_{SCAN_JOB}_history", instance).success
        assert instance.get_run_ids(dg.RunsFilter(job_name=SCAN_JOB)) == kept[::-1]
        assert shown() == (statuses, checks)
        assert not any(map(instance.all_logs, superseded))
