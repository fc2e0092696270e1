"""The product's definitions, and a sensor that stands in for the clock of ConsDB's nightly schedule."""

import os
from pathlib import Path

import dagster as dg

from consdb_pipelines.defs.build import build_definitions
from consdb_pipelines.defs.consdb import nightly


@dg.sensor(
    job_name=nightly.JOB_NAME, minimum_interval_seconds=5, default_status=dg.DefaultSensorStatus.RUNNING
)
def night_has_ended():
    """Like the schedule, it asks for each night just once."""
    for night in Path(os.environ["DRILL_ENDED_NIGHTS"]).read_text().split():
        yield dg.RunRequest(night, partition_key=night, tags={"dagster/schedule_name": nightly.SCHEDULE_NAME})


defs = dg.Definitions.merge(build_definitions(), dg.Definitions(sensors=[night_has_ended]))
