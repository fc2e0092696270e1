import time

import dagster as dg

from consdb_pipelines.defs import retries
from consdb_pipelines.defs.build import build_definitions
from consdb_pipelines_tests.support.runs import execute

SCHEDULED = {"dagster/schedule_name": "ssp_daily_export"}


def test_a_scheduled_night_is_retried_at_growing_intervals_until_it_succeeds(
    observatory, instance, monkeypatch, tmp_path
):
    def requests_after(seconds):
        defs, later = build_definitions(), time.time() + seconds
        with monkeypatch.context() as patch, dg.build_sensor_context(instance, definitions=defs) as context:
            patch.setattr(retries.time, "time", lambda: later)
            return defs.resolve_sensor_def(retries.SENSOR_NAME).evaluate_tick(context).run_requests

    def run(night, tags, **options):
        return execute(
            "ssp_export", instance, partition_key=night, tags=tags, raise_on_error=False, **options
        )

    config = {"ops": {"ssp__unassociated_sources": {"config": {"days": 3}}}}
    assert not run("20260519", SCHEDULED, run_config=config).success
    assert not run("20260518", {}).success
    assert requests_after(-60) == []
    [first] = requests_after(16)
    assert (first.job_name, first.partition_key, first.run_config) == ("ssp_export", "20260519", config)

    assert not run(first.partition_key, first.tags).success
    assert requests_after(16) == []
    [second] = requests_after(61)
    monkeypatch.setenv("SSP_EXPORT_ROOT", str(tmp_path))
    assert run(second.partition_key, second.tags).success
    assert requests_after(3600) == []
