"""Dagster runs and schedule ticks in this process."""

from uuid import uuid4

import dagster as dg
import pytest

from consdb_pipelines import postgres
from consdb_pipelines.defs.build import build_definitions
from consdb_pipelines.local import dagster_services, postgres_server


@pytest.fixture
def instance():
    with dg.instance_for_test() as opened:
        yield opened


@pytest.fixture
def storage(server, tmp_path, monkeypatch):
    """A connection to the database of `DagsterInstance.get()`, which is as our dagster.yaml describes it."""
    database = postgres_server.ensure_database(server, f"history_{uuid4().hex}")
    variables = dagster_services.prepare_home(tmp_path / "dagster", dagster_services.storage_url(database))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with postgres.connect(database) as connection:
        yield connection


def execute(job, instance=None, **options):
    return build_definitions().resolve_job_def(job).execute_in_process(instance=instance, **options)


def failing(result):
    return {check.check_name: check for check in result.get_asset_check_evaluations() if not check.passed}


def tick(name, instance, moment=None):
    defs = build_definitions()
    with dg.build_schedule_context(instance, moment, repository_def=defs.get_repository_def()) as context:
        return defs.resolve_schedule_def(name).evaluate_tick(context).run_requests
