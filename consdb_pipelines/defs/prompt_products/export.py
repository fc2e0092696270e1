"""Solar System Processing's daily input."""

from collections.abc import Iterator
from pathlib import Path

import dagster as dg
from pydantic import Field

from consdb_pipelines import day_obs, settings
from consdb_pipelines.defs.common import plain_failures, run_label, running_if
from consdb_pipelines.defs.prompt_products.keys import DIA_KEYS, SSP_GROUP, UNASSOCIATED_SOURCES
from consdb_pipelines.defs.runbook import linked
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.prompt_products.tables import DIA_SOURCE

JOB_NAME = "ssp_export"
FILE_NAME = "unassociated_sources.parquet"


class ExportConfig(dg.Config):
    days: int = Field(default=settings.SSP_DEFAULT_DAYS, ge=1, le=settings.SSP_MAX_DAYS)


def definitions(partitions: dg.DailyPartitionsDefinition) -> dg.Definitions:
    check = dg.AssetCheckSpec(
        "window_is_complete",
        asset=UNASSOCIATED_SOURCES,
        description="The PPDB had every source of these nights.",
        partitions_def=partitions,
    )

    @dg.asset(
        key=UNASSOCIATED_SOURCES,
        deps=[DIA_KEYS[DIA_SOURCE]],
        description="The unassociated DiaSources of the 14 nights that end with this one.",
        group_name=SSP_GROUP,
        kinds={"parquet"},
        partitions_def=partitions,
        check_specs=linked([check]),
    )
    def unassociated_sources(
        context: dg.AssetExecutionContext, config: ExportConfig
    ) -> Iterator[dg.MaterializeResult[None]]:
        from consdb_pipelines.prompt_products.config import open_both
        from consdb_pipelines.prompt_products.solar_system.export import Window, export

        window = Window.ending_with(int(context.partition_key), config.days)
        with plain_failures(), open_both(run_label(context)) as (apdb, ppdb):
            if not (root := settings.ssp_export_root()) or not Path(root).is_dir():
                raise CannotRunError(
                    "set SSP_EXPORT_ROOT to the folder that exports go into, and check any mount"
                )
            result = export(apdb, ppdb, window, Path(root, str(window.last), FILE_NAME))
        gaps = "; ".join(result.incomplete_because)
        verdict = dg.AssetCheckResult(
            passed=not gaps,
            description=f"{window.last}: {gaps or 'Nothing was still to be copied'}.",
            metadata={"what_to_do": "Mend that, then materialize this night again."} if gaps else {},
        )
        yield dg.MaterializeResult(
            metadata={"path": str(result.path), "dagster/partition_row_count": result.rows},
            check_results=[verdict],
        )

    job = dg.define_asset_job(JOB_NAME, [unassociated_sources], description="Export unassociated sources.")

    # By then the night's last chunk has had its wait, and has been copied.
    @dg.schedule(
        name="ssp_daily_export",
        job=job,
        cron_schedule=f"20 {day_obs.ROLLOVER_HOUR_UTC} * * *",
        execution_timezone="UTC",
        description="Exports the nights that end with the one that has just ended.",
        default_status=running_if(settings.replication_is_configured() and bool(settings.ssp_export_root())),
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        return dg.RunRequest(partition_key=str(day_obs.last_finished(context.scheduled_execution_time)))

    return dg.Definitions(assets=[unassociated_sources], jobs=[job], schedules=[schedule])
