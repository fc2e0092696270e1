"""What every domain's definitions need."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dagster as dg

from consdb_pipelines.errors import CannotRunError, UsageError

warnings.filterwarnings("ignore", message=".*partitions_def.*AssetCheckSpec.*", category=dg.PreviewWarning)

Results = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]

PARTITION_TAG = "dagster/partition"

# Metadata is stored with every run and sent whole to the browser.
MAX_TABLE_ROWS = 100
MAX_TEXT_LENGTH = 1000

# Without the location of workspace.yaml, the job's own pages would not list a run made in process.
_IN_OUR_LOCATION = {".dagster/repository": "__repository__@consdb_pipelines"}
# A run that was created but never queued is a crashed tick's, and holds nothing back.
_UNFINISHED = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]


def run_label(context: dg.AssetExecutionContext) -> str:
    """For pg_stat_activity."""
    return f"dagster {context.run.run_id}"


@contextmanager
def plain_failures() -> Iterator[None]:
    """Our errors say all that there is to say, so the UI shows them without a chain of causes."""
    try:
        yield
    except (CannotRunError, UsageError) as error:
        raise dg.Failure(str(error)) from None


def running_if(condition: bool) -> dg.DefaultScheduleStatus:
    return dg.DefaultScheduleStatus.RUNNING if condition else dg.DefaultScheduleStatus.STOPPED


def sensing_if(condition: bool) -> dg.DefaultSensorStatus:
    return dg.DefaultSensorStatus.RUNNING if condition else dg.DefaultSensorStatus.STOPPED


def is_active(instance: dg.DagsterInstance, job_name: str) -> bool:
    return instance.get_runs_count(dg.RunsFilter(job_name=job_name, statuses=_UNFINISHED)) > 0


def text_table(
    columns: Sequence[str], rows: Sequence[Sequence[str]], total: int | None = None
) -> dg.TableMetadataValue:
    """A table, unlike Markdown, shows text from files and databases as it is."""
    shown = list(rows[:MAX_TABLE_ROWS])
    if (omitted := (total or len(rows)) - len(shown)) > 0:
        shown.append([*["..."] * (len(columns) - 1), f"and {omitted} more"])
    return dg.MetadataValue.table(
        [
            dg.TableRecord({name: text[:MAX_TEXT_LENGTH] for name, text in zip(columns, row, strict=True)})
            for row in shown
        ],
        dg.TableSchema([dg.TableColumn(name) for name in columns]),
    )


def run_now(
    defs: dg.Definitions, instance: dg.DagsterInstance, job_name: str, day: int | None = None
) -> None:
    """Run a job in this process."""
    result = defs.resolve_job_def(job_name).execute_in_process(
        instance=instance,
        partition_key=str(day) if day else None,
        tags=_IN_OUR_LOCATION,
        raise_on_error=False,
    )
    if not result.success:
        raise CannotRunError(f"a run of {job_name} failed: its messages are above")


def run_once(
    defs: dg.Definitions, instance: dg.DagsterInstance, job_name: str, day: int | None = None
) -> None:
    """Run a job in this process, unless it has succeeded before."""
    tags = {PARTITION_TAG: str(day)} if day else None
    if not instance.get_runs_count(
        dg.RunsFilter(job_name=job_name, statuses=[dg.DagsterRunStatus.SUCCESS], tags=tags)
    ):
        run_now(defs, instance, job_name, day)
