"""The assets that delete from the APDB. Their schedules ship stopped."""

from collections.abc import Iterator

import dagster as dg

from consdb_pipelines import settings
from consdb_pipelines.defs.common import is_active, plain_failures, run_label, running_if, text_table
from consdb_pipelines.defs.prompt_products.keys import DIA_KEYS, GROUP, VERIFIED_NIGHT
from consdb_pipelines.defs.runbook import linked
from consdb_pipelines.prompt_products.tables import DIA_FORCED_SOURCE, DIA_SOURCE
from consdb_pipelines.wording import counted

PRUNED_CHUNKS = dg.AssetKey(["apdb", "pruned_chunks"])
RETENTION_WINDOW = dg.AssetKey(["apdb", "retention_window"])
# Proving a month of sources takes hours, where other runs are ended after two.
_PATIENT = {"dagster/max_runtime": str(48 * 3600)}


@dg.asset(
    key=PRUNED_CHUNKS,
    deps=[VERIFIED_NIGHT],
    description="Deletes the replica chunks that were copied days ago and verify now.",
    group_name=GROUP,
    check_specs=linked(
        [
            dg.AssetCheckSpec(
                "old_chunks_are_proven",
                asset=PRUNED_CHUNKS,
                description="No old chunk differs or has something held.",
            )
        ]
    ),
)
def pruned_chunks(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
    from consdb_pipelines.prompt_products.config import open_both
    from consdb_pipelines.prompt_products.pruning import prune

    with plain_failures(), open_both(run_label(context)) as (apdb, ppdb):
        decisions = list(prune(apdb, ppdb, settings.prune_after_days(), delete=True))
    kept = [[str(kept.chunk), "; ".join(kept.kept_because)] for kept in decisions if kept.kept_because]
    check = dg.AssetCheckResult(
        passed=not any(decision.needs_attention for decision in decisions),
        description=f"Kept {len(kept)} of {counted(len(decisions), 'old chunk')}.",
        metadata={"kept": text_table(("chunk", "because"), kept)} if kept else {},
    )
    yield dg.MaterializeResult(metadata={"chunks": len(decisions) - len(kept)}, check_results=[check])


@dg.asset(
    key=RETENTION_WINDOW,
    deps=[DIA_KEYS[table] for table in (DIA_SOURCE, DIA_FORCED_SOURCE)],
    description="Removes the APDB's sources that are over a year old and whose keys the PPDB has.",
    group_name=GROUP,
    check_specs=linked(
        [
            dg.AssetCheckSpec(
                "old_rows_are_in_ppdb", asset=RETENTION_WINDOW, description="The PPDB lacks no old row."
            )
        ]
    ),
)
def retention_window(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
    from consdb_pipelines.prompt_products.config import open_both
    from consdb_pipelines.prompt_products.expiry import expire

    with plain_failures(), open_both(run_label(context)) as (apdb, ppdb):
        results = list(expire(apdb, ppdb, settings.retention_days(), delete=True))
    tables = text_table(
        ("table", "result"), [[result.name, result.describe(done=True)] for result in results]
    )
    lacking = sum(result.lacking for result in results)
    advice = "Replicate, or run `consdb-pipelines ppdb verify --repair`, while their chunks exist."
    check = dg.AssetCheckResult(
        passed=not lacking,
        description=f"The PPDB lacks {counted(lacking, 'old row')}.",
        metadata={"tables": tables, "what_to_do": advice} if lacking else {},
    )
    removed = sum(result.removed for result in results)
    yield dg.MaterializeResult(metadata={"rows": removed, "tables": tables}, check_results=[check])


def definitions() -> dg.Definitions:
    schedules = [
        _daily(pruned_chunks, "apdb_pruning", hour=15),
        _daily(retention_window, "apdb_expiry", hour=16),
    ]
    return dg.Definitions(
        assets=[pruned_chunks, retention_window],
        jobs=[schedule.job for schedule in schedules],
        schedules=schedules,
    )


def _daily(asset: dg.AssetsDefinition, job_name: str, hour: int) -> dg.ScheduleDefinition:
    description = asset.descriptions_by_key[asset.key]
    return dg.ScheduleDefinition(
        name=f"{job_name}_daily",
        job=dg.define_asset_job(job_name, [asset], description=description, run_tags=_PATIENT),
        cron_schedule=f"0 {hour} * * *",
        execution_timezone="UTC",
        description=description,
        should_execute=lambda context: not is_active(context.instance, job_name),
        default_status=running_if(settings.replication_is_configured() and settings.deletion_is_scheduled()),
    )
