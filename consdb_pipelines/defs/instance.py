"""The Dagster instance at DAGSTER_HOME, for commands that start it or run jobs in it."""

import dagster as dg
from sqlalchemy.exc import DBAPIError

from consdb_pipelines.defs.kpf.assets import REPROCESSING_POOL
from consdb_pipelines.errors import CannotRunError

_LAUNCHED = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]


def open_instance() -> dg.DagsterInstance:
    """The first opening creates Dagster's tables, which two services starting together would race to do."""
    try:
        instance = dg.DagsterInstance.get()
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise CannotRunError(
            f"cannot set up Dagster's tables: {cause}. Give it a database of its own"
        ) from None
    # The queue does not enforce a pool's limit in the pass that first meets the pool.
    instance.event_log_storage.set_concurrency_slots(REPROCESSING_POOL, 1)
    return instance


def fail_unfinished_runs(instance: dg.DagsterInstance) -> None:
    """Only for a private storage. Run monitoring cannot tell that a run made in process has died."""
    for run in instance.get_runs(dg.RunsFilter(statuses=_LAUNCHED)):
        instance.report_run_failed(run, "Dagster was stopped during this run.")
