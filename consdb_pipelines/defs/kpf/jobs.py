"""The TSDB's jobs, and what starts them. Nothing here starts reprocessing."""

import time
from datetime import UTC, datetime, timedelta

import dagster as dg

from consdb_pipelines.defs.common import is_active, running_if, sensing_if
from consdb_pipelines.defs.kpf import checks
from consdb_pipelines.defs.kpf.assets import LIVE, NIGHT, IngestConfig, live_observations, night_assets
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf import levels, live, queue, scan, settings
from consdb_pipelines.kpf.ingestion import open_tsdb

LIVE_JOB, NIGHT_JOB, SCAN_JOB = "kpf_live", "kpf_night", "kpf_scan"
# A run that a killed deployment left behind holds back the next until Dagster ends it.
MAX_LIVE_SECONDS = 300
# Dagster's shortest. A sensor that looked only once an interval would lose a whole one to a batch that
# overran, or to a file that was not yet quiet.
TICK_SECONDS = 5


def definitions() -> dg.Definitions:
    partitions = dg.DailyPartitionsDefinition(
        start_date=str(settings.first_datecode()), fmt="%Y%m%d", timezone="UTC", end_offset=1
    )
    live_job = dg.define_asset_job(
        LIVE_JOB,
        [LIVE],
        description="Ingest what the watcher has queued.",
        run_tags={"dagster/priority": "10", "dagster/max_runtime": str(MAX_LIVE_SECONDS)},
    )
    night_job = dg.define_asset_job(NIGHT_JOB, [NIGHT], description="Ingest what has changed in one night.")
    scan_job = dg.define_asset_job(
        SCAN_JOB,
        [NIGHT],
        description="Read every file of one night again.",
        config=dg.RunConfig(ops={NIGHT.to_python_identifier(): IngestConfig(force=True)}),
        run_tags={"dagster/priority": "-10"},
    )
    configured = settings.is_configured()
    status = sensing_if(configured)
    sensors = [
        dg.sensor(job=job, minimum_interval_seconds=TICK_SECONDS, default_status=status)(function)
        for job, function in ((live_job, kpf_file_events), (scan_job, kpf_periodic_scan))
    ]
    schedule = dg.schedule(
        job=night_job,
        cron_schedule="30 0 * * *",
        execution_timezone="UTC",
        default_status=running_if(configured),
    )(kpf_nightly)
    return dg.Definitions(
        assets=[live_observations, *night_assets(partitions)],
        jobs=[live_job, night_job, scan_job],
        sensors=sensors,
        schedules=[schedule],
    )


def kpf_file_events(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Starts a batch every 30 s while queued observations are quiet, and reports the watcher's health."""
    try:
        with open_tsdb("dagster sensor") as tsdb:
            backlog = queue.backlog(tsdb.connection)
            results = checks.watcher_results(tsdb.connection, backlog)
    except CannotRunError as error:
        # A failed tick would leave the check green.
        events = _news(context.instance, [checks.unreachable_result(error)])
        return dg.SensorResult(skip_reason=str(error), asset_events=events)
    now = time.time()
    # Ticks come a little early or late, so the nearest one is taken.
    is_due = abs(now - float(context.cursor or 0)) >= live.BATCH_INTERVAL_SECONDS - TICK_SECONDS / 2
    if not backlog.quiet:
        skip_reason = f"Nothing is ready: {backlog.waiting} queued."
    elif not is_due and backlog.quiet < live.BURST_OBSERVATIONS:
        skip_reason = "The next batch is not yet due."
    elif is_active(context.instance, LIVE_JOB):
        skip_reason = "The last batch has not finished."
    else:
        skip_reason = None
    return dg.SensorResult(
        run_requests=[] if skip_reason else [dg.RunRequest()],
        skip_reason=skip_reason,
        cursor=context.cursor if skip_reason else str(now),
        asset_events=_news(context.instance, results),
    )


def kpf_periodic_scan(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    """Every 48 hours, forces an ingest of each night, newest first and one run at a time."""
    if is_active(context.instance, SCAN_JOB):
        return dg.SkipReason("The last night's run has not finished.")
    now = datetime.now(UTC)
    try:
        with open_tsdb("dagster sensor") as tsdb:
            if night := scan.take_night(tsdb, settings.first_datecode(), now):
                return dg.RunRequest(partition_key=str(night))
            last = scan.progress(tsdb.connection)
    except CannotRunError as error:
        # The check watcher_alive shows this too.
        return dg.SkipReason(str(error))
    due = scan.period_start(now) + scan.PERIOD
    return dg.SkipReason(
        f"Scanned {last.done} of {last.nights} nights. The next scan is at {due:%F %H:%M} UTC."
    )


def kpf_nightly(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
    """Ingests and summarises the UT date that has just ended."""
    return dg.RunRequest(
        partition_key=str(levels.datecode_at(context.scheduled_execution_time - timedelta(days=1)))
    )


def _is_news(instance: dg.DagsterInstance, result: dg.AssetCheckResult) -> bool:
    latest = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(LIVE, str(result.check_name)))
    evaluation = latest.evaluation if latest else None
    # A run that is under way, or that failed, leaves only a plan to evaluate it.
    return not isinstance(evaluation, dg.AssetCheckEvaluation) or evaluation.passed != result.passed


def _news(instance: dg.DagsterInstance, results: list[dg.AssetCheckResult]) -> list[dg.AssetCheckEvaluation]:
    """A watcher that has stopped queues nothing, so no run would ever report it."""
    return [
        dg.AssetCheckEvaluation(
            asset_key=LIVE,
            check_name=str(result.check_name),
            passed=result.passed,
            description=result.description,
        )
        for result in results
        if _is_news(instance, result)
    ]
