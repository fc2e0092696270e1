"""Every domain's definitions together. They load with no settings, and reach no server."""

import dagster as dg

from consdb_pipelines import settings
from consdb_pipelines.defs.consdb import nightly
from consdb_pipelines.defs.kpf import jobs as kpf
from consdb_pipelines.defs.partitions import day_obs_partitions
from consdb_pipelines.defs.prompt_products import cleanup, daily_update, export, replication, verification
from consdb_pipelines.defs.retries import with_retries


def build_definitions() -> dg.Definitions:
    ppdb_nights = day_obs_partitions(settings.ppdb_first_day_obs())
    merged = dg.Definitions.merge(
        nightly.definitions(),
        replication.definitions(),
        verification.definitions(ppdb_nights),
        export.definitions(ppdb_nights),
        daily_update.definitions(ppdb_nights),
        cleanup.definitions(),
        kpf.definitions(),
        # Starting a process for each step would take longer than most nights' work.
        dg.Definitions(executor=dg.in_process_executor),
    )
    return with_retries(merged)
