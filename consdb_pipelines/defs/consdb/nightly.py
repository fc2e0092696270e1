"""The nightly job and its schedule."""

import dagster as dg

from consdb_pipelines import day_obs, settings
from consdb_pipelines.consdb.instruments import INSTRUMENTS, selected_instruments
from consdb_pipelines.consdb.tables import TABLES
from consdb_pipelines.defs.common import running_if
from consdb_pipelines.defs.consdb.assets import night_assets
from consdb_pipelines.defs.consdb.checks import asset_key
from consdb_pipelines.defs.partitions import day_obs_partitions

JOB_NAME = "consdb_night"
SCHEDULE_NAME = "consdb_nightly"


def definitions() -> dg.Definitions:
    partitions = day_obs_partitions(settings.consdb_first_day_obs())
    assets = [night_assets(instrument, partitions) for instrument in INSTRUMENTS.values()]
    job = dg.define_asset_job(JOB_NAME, assets, description="Load and check one night of ConsDB.")

    # Written by hand because Dagster's own partition schedule would ask for the night that is starting.
    @dg.schedule(
        name=SCHEDULE_NAME,
        job=job,
        cron_schedule=f"6 {day_obs.ROLLOVER_HOUR_UTC} * * *",
        execution_timezone="UTC",
        description="Runs the night that has just ended, for the instruments in INSTRUMENTS.",
        default_status=running_if(settings.consdb_is_configured()),
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        return dg.RunRequest(
            partition_key=str(day_obs.last_finished(context.scheduled_execution_time)),
            asset_selection=[
                asset_key(instrument, table) for instrument in selected_instruments() for table in TABLES
            ],
        )

    return dg.Definitions(assets=assets, jobs=[job], schedules=[schedule])
