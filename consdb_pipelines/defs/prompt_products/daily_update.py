"""The step that applies a day's Solar System results, and the sensor that starts it."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

import dagster as dg

from consdb_pipelines import settings
from consdb_pipelines.defs.common import is_active, plain_failures, run_label, sensing_if
from consdb_pipelines.defs.prompt_products import daily_update_checks
from consdb_pipelines.defs.prompt_products.keys import (
    CATALOGUE_KEYS,
    DAILY_UPDATE,
    SSP_GROUP,
    UNASSOCIATED_SOURCES,
)
from consdb_pipelines.defs.runbook import linked

JOB_NAME = "ssp_update"
_STEP = "apply_drop"
_STATE_TAG = "ssp/state"
_RETRY_SECONDS = 300


class UpdateConfig(dg.Config):
    repair: bool = True
    """If the drop is already applied, make its changes to DIA records again. The sensor only reports."""


def definitions(partitions: dg.DailyPartitionsDefinition) -> dg.Definitions:
    specs = [
        dg.AssetSpec(
            DAILY_UPDATE,
            deps=[UNASSOCIATED_SOURCES],
            description="One day's results: validated, then applied to the PPDB's catalogues and the APDB.",
            group_name=SSP_GROUP,
        ),
        *(
            dg.AssetSpec(
                key,
                deps=[DAILY_UPDATE],
                description=f"The PPDB's {table} table.",
                group_name=SSP_GROUP,
                kinds={"postgres"},
                skippable=True,
            )
            for table, key in CATALOGUE_KEYS.items()
        ),
    ]

    @dg.multi_asset(
        name=_STEP,
        specs=specs,
        check_specs=linked(daily_update_checks.specs(partitions)),
        partitions_def=partitions,
    )
    def apply_drop(
        context: dg.AssetExecutionContext, config: UpdateConfig
    ) -> Iterator[dg.MaterializeResult[None]]:
        from consdb_pipelines.prompt_products.config import open_both
        from consdb_pipelines.prompt_products.solar_system.delivery import apply_night

        with plain_failures(), open_both(run_label(context)) as (apdb, ppdb):
            standing = apply_night(apdb, ppdb, int(context.partition_key), repair=config.repair)
        yield dg.MaterializeResult(
            asset_key=DAILY_UPDATE,
            metadata=standing.update.summaries() if standing.update else {},
            check_results=daily_update_checks.results(standing),
        )
        if standing.update:
            for table, key in CATALOGUE_KEYS.items():
                yield dg.MaterializeResult(asset_key=key, metadata=standing.update.counts[table])

    job = dg.define_asset_job(JOB_NAME, [apply_drop], description="Apply one day's Solar System results.")
    configured = settings.replication_is_configured() and settings.ssp_drop_root()

    @dg.sensor(
        name="ssp_finished_drop",
        job=job,
        minimum_interval_seconds=30,
        description="Runs a night when its drop is finished, changed, replicated or overdue.",
        default_status=sensing_if(bool(configured)),
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        from consdb_pipelines.prompt_products.config import open_ppdb
        from consdb_pipelines.prompt_products.solar_system.delivery import states

        if is_active(context.instance, JOB_NAME):
            return dg.SkipReason("The last run has not finished.")
        with open_ppdb() as ppdb:
            nights = list(states(ppdb, datetime.now(UTC)))
        for night, state in nights:
            if not partitions.has_partition_key(str(night)):
                continue
            tags = {_STATE_TAG: f"{night}: {state}"}
            runs = context.instance.get_run_records(dg.RunsFilter(job_name=JOB_NAME, tags=tags), limit=1)
            if runs and runs[0].dagster_run.is_success:
                continue
            # A later night must not overtake this one, which would then be refused as older.
            if runs and time.time() - runs[0].update_timestamp.timestamp() < _RETRY_SECONDS:
                return dg.SkipReason(f"The run of {night} failed, and will be tried again shortly.")
            config = dg.RunConfig({_STEP: UpdateConfig(repair=False)})
            return dg.RunRequest(partition_key=str(night), tags=tags, run_config=config)
        return dg.SkipReason("No drop is new.")

    return dg.Definitions(assets=[apply_drop], jobs=[job], sensors=[sensor])
