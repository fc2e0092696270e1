"""Partitions that several domains share."""

import dagster as dg

from consdb_pipelines.day_obs import ROLLOVER_HOUR_UTC


def day_obs_partitions(first: int) -> dg.DailyPartitionsDefinition:
    """One for each night, including the one in progress."""
    return dg.DailyPartitionsDefinition(
        start_date=str(first), fmt="%Y%m%d", hour_offset=ROLLOVER_HOUR_UTC, timezone="UTC", end_offset=1
    )
