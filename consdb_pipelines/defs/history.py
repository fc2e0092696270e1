"""Pruning Dagster's own record of the jobs that run all day.

Deleting a run un-materializes its partition, so the runs that give a night its status stay. Schedules read
the same ones.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import dagster as dg
import sqlalchemy

from consdb_pipelines import settings
from consdb_pipelines.defs.common import PARTITION_TAG, plain_failures, running_if

DEFAULT_DAYS = 7
BATCH_RUNS = 500

_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_CHECK_RESULTS = sqlalchemy.table("asset_check_executions", sqlalchemy.column("run_id"))


def prune(instance: dg.DagsterInstance, job_name: str, before: datetime) -> int:
    """Delete the job's older finished runs, and count them."""
    old = [
        record.dagster_run.run_id
        for record in _superseded(instance, job_name)
        # A filter's own times are off by the zone of the storage's server.
        if (record.end_time or 0) < before.timestamp()
    ]
    for start in range(0, len(old), BATCH_RUNS):
        batch = old[start : start + BATCH_RUNS]
        # `delete_run` leaves these rows, and Dagster has no call that removes them.
        with instance.event_log_storage.index_transaction() as connection:  # type: ignore[attr-defined]
            connection.execute(_CHECK_RESULTS.delete().where(_CHECK_RESULTS.c.run_id.in_(batch)))
        for run_id in batch:
            instance.delete_run(run_id)
    return len(old)


def _superseded(instance: dg.DagsterInstance, job_name: str) -> Iterator[dg.RunRecord]:
    """All finished runs but the newest and the newest success, for each partition if the job has any."""
    finished, cursor = dg.RunsFilter(job_name=job_name, statuses=_FINISHED), None
    have_run, have_succeeded = set[str | None](), set[str | None]()
    while newest_first := instance.get_run_records(finished, limit=BATCH_RUNS, cursor=cursor):
        for record in newest_first:
            run = record.dagster_run
            night = run.tags.get(PARTITION_TAG)
            later = have_succeeded if run.is_success else have_run
            if night in later:
                yield record
            later.add(night)
            have_run.add(night)
        cursor = run.run_id


def definitions(job_name: str, is_configured: bool) -> dg.Definitions:
    name = f"prune_{job_name}_history"
    description = f"Deletes the superseded runs of {job_name} that are older than DAGSTER_HISTORY_DAYS."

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
