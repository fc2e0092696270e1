"""Running a scheduled night again after its run failed, since its schedule comes only once."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import dagster as dg

from consdb_pipelines.defs.common import PARTITION_TAG, sensing_if

SENSOR_NAME = "retry_failed_nights"
# Retry n waits n * n times this long, so that the last comes about 20 hours after the first failure.
FIRST_WAIT_SECONDS, MAX_RETRIES = 15, 24
_RETRY_TAG = "consdb_pipelines/retry"
_SCHEDULE_TAG = "dagster/schedule_name"


def with_retries(defs: dg.Definitions, sensor_name: str = SENSOR_NAME) -> dg.Definitions:
    """Dagster's own retries follow at once, and would all be spent before a server or a mount is back."""
    schedules = [schedule for schedule in defs.schedules or () if isinstance(schedule, dg.ScheduleDefinition)]
    jobs = [schedule.job for schedule in schedules]
    is_wanted = any(schedule.default_status == dg.DefaultScheduleStatus.RUNNING for schedule in schedules)

    @dg.sensor(
        name=sensor_name,
        jobs=jobs,
        minimum_interval_seconds=FIRST_WAIT_SECONDS,
        description="Runs a scheduled night again, at growing intervals, until a run of it succeeds.",
        default_status=sensing_if(is_wanted),
    )
    def sensor(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        requests = list(_due(context.instance, {job.name for job in jobs}))
        return requests or dg.SkipReason("No failed night is due.")

    return dg.Definitions.merge(defs, dg.Definitions(sensors=[sensor]))


def _due(instance: dg.DagsterInstance, job_names: set[str]) -> Iterator[dg.RunRequest]:
    lately = datetime.now(UTC) - timedelta(days=1)
    failures = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], updated_after=lately)
    for record in instance.get_run_records(failures):
        run = record.dagster_run
        night, retry = run.tags.get(PARTITION_TAG), int(run.tags.get(_RETRY_TAG, 0)) + 1
        if not (night and run.job_name in job_names and {_SCHEDULE_TAG, _RETRY_TAG} & run.tags.keys()):
            continue
        waited = time.time() - (record.end_time or record.update_timestamp.timestamp())
        if retry > MAX_RETRIES or waited < FIRST_WAIT_SECONDS * retry**2:
            continue
        same_night = dg.RunsFilter(job_name=run.job_name, tags={PARTITION_TAG: night})
        if instance.get_run_ids(same_night, limit=1) == [run.run_id]:
            yield dg.RunRequest(
                job_name=run.job_name,
                partition_key=night,
                run_config=run.run_config,
                asset_selection=list(run.asset_selection) if run.asset_selection else None,
                tags={_RETRY_TAG: str(retry)},
            )
