"""The step that drains the ready chunks, and the schedule that starts it when there is work."""

from collections.abc import Iterator

import dagster as dg
import psycopg

from consdb_pipelines import settings
from consdb_pipelines.defs.common import is_active, plain_failures, run_label, running_if
from consdb_pipelines.defs.prompt_products import replication_checks
from consdb_pipelines.defs.prompt_products.keys import DIA_KEYS, GROUP, REPLICA_CHUNKS
from consdb_pipelines.defs.runbook import linked
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.prompt_products.tables import UPDATES

JOB_NAME = "ppdb_replication"
# Dagster cuts a tick off after a minute. A run does the counting that does not fit.
_TICK_RECOUNT_SECONDS = 15


@dg.multi_asset(
    name="replicate",
    specs=[
        dg.AssetSpec(
            REPLICA_CHUNKS,
            description="The APDB's ten-minute chunks of new rows and updates.",
            group_name=GROUP,
        ),
        *(
            dg.AssetSpec(
                key,
                deps=[REPLICA_CHUNKS],
                description=f"The PPDB's {table.name} table.",
                group_name=GROUP,
                kinds={"postgres"},
            )
            for table, key in DIA_KEYS.items()
        ),
    ],
    check_specs=linked(replication_checks.SPECS),
)
def replicated_tables(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
    from consdb_pipelines.prompt_products.config import open_both
    from consdb_pipelines.prompt_products.health import examine
    from consdb_pipelines.prompt_products.replication import replicate

    with plain_failures(), open_both(run_label(context)) as (apdb, ppdb):
        waits = settings.replication_waits()
        result = replicate(apdb, ppdb, waits)
        health = examine(apdb, ppdb, waits, result)
    checks = replication_checks.results(health)
    rows = {REPLICA_CHUNKS: result.added.total()} | {
        key: result.added[table.name] for table, key in DIA_KEYS.items()
    }
    state = {"update_records": result.added[UPDATES], "held": sum(health.held), "behind": health.is_behind}
    for key, added in rows.items():
        yield dg.MaterializeResult(
            asset_key=key,
            metadata={
                "chunks": len(result.chunks),
                "rows": added,
                "rows_per_second": result.rate(added),
                **(state if key == REPLICA_CHUNKS else {}),
            },
            check_results=[check for check in checks if check.asset_key == key],
        )


def _has_work(instance: dg.DagsterInstance) -> bool:
    """Chunks to copy, or checks that would now say something else."""
    from consdb_pipelines.prompt_products import quarantine
    from consdb_pipelines.prompt_products.backlog import survey
    from consdb_pipelines.prompt_products.config import open_both

    try:
        with open_both() as (apdb, ppdb):
            backlog = survey(
                apdb, ppdb, settings.replication_waits(), recount_seconds=_TICK_RECOUNT_SECONDS, is_tick=True
            )
            held = sum(quarantine.count(ppdb, quarantine.Selection()))
    except (CannotRunError, psycopg.Error):
        # The run will fail with the same cause, where operators and their alerts look.
        return True
    event = instance.get_latest_materialization_event(REPLICA_CHUNKS)
    last = event.asset_materialization.metadata if event and event.asset_materialization else {}
    shown = {name: value.value for name, value in last.items()}
    return bool(backlog.ready or backlog.uncounted or shown.get("behind") or shown.get("held") != held)


def definitions() -> dg.Definitions:
    job = dg.define_asset_job(
        JOB_NAME,
        [replicated_tables],
        description="Copy every chunk that is ready.",
        # Ahead of a long backfill in the queue.
        run_tags={"dagster/priority": "10"},
    )

    @dg.schedule(
        name="ppdb_every_minute",
        job=job,
        cron_schedule="* * * * *",
        execution_timezone="UTC",
        description="Replicates when a chunk is ready or has gained rows.",
        default_status=running_if(settings.replication_is_configured()),
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if is_active(context.instance, JOB_NAME):
            return dg.SkipReason("The last run has not finished.")
        return dg.RunRequest() if _has_work(context.instance) else dg.SkipReason("No chunk is ready.")

    return dg.Definitions(assets=[replicated_tables], jobs=[job], schedules=[schedule])
