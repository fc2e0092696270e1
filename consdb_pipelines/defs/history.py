"""Pruning Dagster's own record of the jobs that run all day.

Deleting a run un-materializes its partition, so these jobs must be ones without partitions.
"""

from datetime import UTC, datetime, timedelta

import dagster as dg
import sqlalchemy

from consdb_pipelines import settings
from consdb_pipelines.defs.common import plain_failures, running_if

DEFAULT_DAYS = 7
BATCH_RUNS = 500

_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_CHECK_RESULTS = sqlalchemy.table("asset_check_executions", sqlalchemy.column("run_id"))


def prune(instance: dg.DagsterInstance, job_name: str, before: datetime) -> int:
    """Delete the job's older finished runs, and count them. Schedules read its newest run and success."""
    kept = {
        run_id
        for statuses in (_FINISHED, [dg.DagsterRunStatus.SUCCESS])
        for run_id in instance.get_run_ids(dg.RunsFilter(job_name=job_name, statuses=statuses), limit=1)
    }
    deleted = 0
    while batch := _oldest(instance, job_name, before) - kept:
        # `delete_run` leaves these rows, and Dagster has no call that removes them.
        with instance.event_log_storage.index_transaction() as connection:  # type: ignore[attr-defined]
            connection.execute(_CHECK_RESULTS.delete().where(_CHECK_RESULTS.c.run_id.in_(batch)))
        for run_id in batch:
            instance.delete_run(run_id)
        deleted += len(batch)
    return deleted


def _oldest(instance: dg.DagsterInstance, job_name: str, before: datetime) -> set[str]:
    # The filter's own times are off by the zone of the storage's server.
    finished = dg.RunsFilter(job_name=job_name, statuses=_FINISHED)
    records = instance.get_run_records(finished, limit=BATCH_RUNS, order_by="id", ascending=True)
    return {record.dagster_run.run_id for record in records if (record.end_time or 0) < before.timestamp()}


def definitions(job_name: str, is_configured: bool) -> dg.Definitions:
    name = f"prune_{job_name}_history"
    description = f"Deletes Dagster's record of runs of {job_name} older than DAGSTER_HISTORY_DAYS."

    @dg.op(name=f"delete_old_{job_name}_runs")
    def delete_old_runs(context: dg.OpExecutionContext) -> None:
        with plain_failures():
            days = settings.duration("DAGSTER_HISTORY_DAYS", DEFAULT_DAYS)
        deleted = prune(context.instance, job_name, datetime.now(UTC) - timedelta(days=days))
        context.log.info(f"Deleted {deleted} runs of {job_name}.")

    @dg.job(name=name, description=description)
    def job() -> None:
        delete_old_runs()

    schedule = dg.ScheduleDefinition(
        name=f"{name}_daily",
        job=job,
        cron_schedule="0 20 * * *",  # daylight in both Chile and Hawaii
        execution_timezone="UTC",
        description=description,
        default_status=running_if(is_configured),
    )
    return dg.Definitions(jobs=[job], schedules=[schedule])
