"""Each domain's definitions, and all of them together. They load with no settings, and reach no server.

A domain's own name no executor, so merging them into a site's definitions changes nothing there.
"""

import dagster as dg

from consdb_pipelines import settings
from consdb_pipelines.defs import history
from consdb_pipelines.defs.consdb import nightly
from consdb_pipelines.defs.kpf import jobs as kpf
from consdb_pipelines.defs.partitions import day_obs_partitions
from consdb_pipelines.defs.prompt_products import cleanup, daily_update, export, replication, verification
from consdb_pipelines.kpf import settings as kpf_settings


def consdb_definitions() -> dg.Definitions:
    return nightly.definitions()


def prompt_products_definitions() -> dg.Definitions:
    nights = day_obs_partitions(settings.ppdb_first_day_obs())
    return dg.Definitions.merge(
        replication.definitions(),
        verification.definitions(nights),
        export.definitions(nights),
        daily_update.definitions(nights),
        cleanup.definitions(),
        history.definitions(replication.JOB_NAME, settings.replication_is_configured()),
    )


def kpf_definitions() -> dg.Definitions:
    return dg.Definitions.merge(
        kpf.definitions(), history.definitions(kpf.LIVE_JOB, kpf_settings.is_configured())
    )


def build_definitions() -> dg.Definitions:
    return dg.Definitions.merge(
        consdb_definitions(),
        prompt_products_definitions(),
        kpf_definitions(),
        # Starting a process for each step would take longer than most nights' work.
        dg.Definitions(executor=dg.in_process_executor),
    )
