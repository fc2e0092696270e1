"""Every domain's definitions, together or one at a time. They load with no settings, and reach no server.

Those of one domain name no executor, so that merging them into a site's own changes nothing there.
"""

import dagster as dg

from consdb_pipelines import settings
from consdb_pipelines.defs import history
from consdb_pipelines.defs.consdb import nightly
from consdb_pipelines.defs.kpf import jobs as kpf
from consdb_pipelines.defs.partitions import day_obs_partitions
from consdb_pipelines.defs.prompt_products import cleanup, daily_update, export, replication, verification
from consdb_pipelines.defs.retries import with_retries
from consdb_pipelines.kpf import settings as kpf_settings


def build_definitions() -> dg.Definitions:
    # Starting a process for each step would take longer than most nights' work.
    executor = dg.Definitions(executor=dg.in_process_executor)
    return with_retries(dg.Definitions.merge(nightly.definitions(), _prompt_products(), _kpf(), executor))


def consdb_definitions() -> dg.Definitions:
    return with_retries(nightly.definitions(), "retry_failed_consdb_nights")


def prompt_products_definitions() -> dg.Definitions:
    return with_retries(_prompt_products(), "retry_failed_ppdb_nights")


def kpf_definitions() -> dg.Definitions:
    return with_retries(_kpf(), "retry_failed_kpf_nights")


def _prompt_products() -> dg.Definitions:
    nights = day_obs_partitions(settings.ppdb_first_day_obs())
    return dg.Definitions.merge(
        replication.definitions(),
        verification.definitions(nights),
        export.definitions(nights),
        daily_update.definitions(nights),
        cleanup.definitions(),
        history.definitions(replication.JOB_NAME, settings.replication_is_configured()),
    )


def _kpf() -> dg.Definitions:
    pruning = (history.definitions(job, kpf_settings.is_configured()) for job in (kpf.LIVE_JOB, kpf.SCAN_JOB))
    return dg.Definitions.merge(kpf.definitions(), *pruning)
