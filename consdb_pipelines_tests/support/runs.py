"""Dagster runs and schedule ticks in this process."""

import dagster as dg
import pytest

from consdb_pipelines.defs.build import build_definitions


@pytest.fixture
def instance():
    with dg.instance_for_test() as opened:
        yield opened


def execute(job, instance=None, **options):
    return build_definitions().resolve_job_def(job).execute_in_process(instance=instance, **options)


def failing(result):
    return {check.check_name: check for check in result.get_asset_check_evaluations() if not check.passed}


def tick(name, instance, moment=None):
    defs = build_definitions()
    with dg.build_schedule_context(instance, moment, repository_def=defs.get_repository_def()) as context:
        return defs.resolve_schedule_def(name).evaluate_tick(context).run_requests
