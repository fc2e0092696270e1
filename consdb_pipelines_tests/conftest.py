"""One real PostgreSQL for the whole run, and a fresh database from a template for each test."""

import itertools
import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import hypothesis
import pytest

from consdb_pipelines import day_obs, postgres, settings
from consdb_pipelines.consdb.instruments import INSTRUMENTS
from consdb_pipelines.consdb.schemas import create_schema
from consdb_pipelines.local import postgres_server
from consdb_pipelines_tests.support.command import wait_for
from consdb_pipelines_tests.support.old_layout import make_old_layout
from consdb_pipelines_tests.support.requirements import require

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

pytest.register_assert_rewrite("consdb_pipelines_tests.support.observatory")
pytest_plugins = [
    f"consdb_pipelines_tests.support.{name}" for name in ("prompt_fixtures", "drops", "runs", "browser")
]

_OUR_VARIABLES = (
    *("DB_", "CONSDB_", "DAY_OBS", "INSTRUMENTS", "AWS_", "S3_"),
    *("APDB_", "PPDB_", "SSP_", "QUALITY_", "LSST_", "TSDB", "KPF_", "DAGSTER_", "PG", "DISPLAY"),
)
_database_numbers = itertools.count()


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment():
    """No test may reach a server that the developer's shell is set up for."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(_OUR_VARIABLES) and name != "CONSDB_PIPELINES_CACHE":
                patch.delenv(name)
        for name in ("WAYLAND_DISPLAY", "BROWSER"):
            patch.delenv(name, raising=False)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
        yield


@pytest.fixture(scope="session")
def server(tmp_path_factory, _isolated_environment):
    # A zone far from UTC shows any time that is converted where it should not be.
    configuration = {"fsync": "off", "full_page_writes": "off", "timezone": "Pacific/Kiritimati"}
    with postgres_server.running(tmp_path_factory.mktemp("postgres"), configuration=configuration) as running:
        for template in ("current", "old"):
            with postgres.connect(postgres_server.ensure_database(running, template)) as connection:
                for instrument in INSTRUMENTS.values():
                    create_schema(connection, instrument)
                    if template == "old":
                        make_old_layout(connection, instrument.schema)
        yield running


@pytest.fixture
def layout():
    """The template of `database`. Tests marked `both_layouts` override this."""
    return "current"


@pytest.fixture
def database(server, layout, monkeypatch):
    """A ConsDB with both schemas, which the DB_ variables name."""
    created = replace(server, name=f"test_{next(_database_numbers)}")
    with postgres.connect(server) as admin:
        admin.execute(f"CREATE DATABASE {created.name} TEMPLATE {layout}")
        for name, value in settings.consdb_environment(created).items():
            monkeypatch.setenv(name, value)
        yield created
        admin.execute(f"DROP DATABASE {created.name} WITH (FORCE)")


@pytest.fixture
def connection(database):
    with postgres.connect(database) as opened:
        yield opened


@pytest.fixture
def read_only_role(connection, database, monkeypatch):
    """Makes the DB_ variables name a role that may only select from the observatory's tables."""
    role = f"reader_of_{database.name}"
    connection.execute(
        f"""
        CREATE ROLE {role} LOGIN PASSWORD 'only:reads@/';
        ALTER ROLE {role} SET default_transaction_read_only = on;
        REVOKE TEMP ON DATABASE {database.name} FROM public;
        GRANT USAGE ON SCHEMA cdb_lsstcam, cdb_latiss TO {role};
        GRANT SELECT ON ALL TABLES IN SCHEMA cdb_lsstcam, cdb_latiss TO {role}
        """
    )
    monkeypatch.setenv("DB_USER", role)
    monkeypatch.setenv("DB_PASS", "only:reads@/")
    return role


@pytest.fixture
def last_night():
    """The night that has just ended. A rollover that could come during the test is waited out."""
    night = day_obs.last_finished(datetime.now(UTC) + timedelta(minutes=1))
    wait_for(lambda: day_obs.last_finished() == night)
    return night


@pytest.fixture(scope="session")
def reference_data():
    """Real headers and exports, which are not part of this repository."""
    directory = os.environ.get("REFERENCE_DATA")
    require(directory, "REFERENCE_DATA is not set")
    return Path(directory) / "consdb"
