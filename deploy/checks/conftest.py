"""Slow checks of deploy/ and of installing, which `make check-deploy` runs."""

import pytest

from consdb_pipelines import postgres
from consdb_pipelines.local import postgres_server
from consdb_pipelines_tests.conftest import _isolated_environment
from deploy.checks.site import PASSWORD, READER, WRITER

__all__ = ["_isolated_environment"]


@pytest.fixture
def server(tmp_path):
    """A new PostgreSQL with two logins that have no rights."""
    with postgres_server.running(tmp_path / "postgres", configuration={"fsync": "off"}) as running:
        with postgres.connect(running) as connection:
            for role in (READER, WRITER):
                connection.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
        yield running
