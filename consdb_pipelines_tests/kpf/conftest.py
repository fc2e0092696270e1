"""A fresh TSDB and data root for each test, which the environment names."""

import itertools
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from consdb_pipelines import postgres
from consdb_pipelines.kpf import schema, settings
from consdb_pipelines.kpf.ingestion import open_tsdb
from consdb_pipelines.local import postgres_server

_database_numbers = itertools.count()


def _configured_copy(server, template, tmp_path, monkeypatch):
    created = replace(server, name=f"tsdb_{next(_database_numbers)}")
    with postgres.connect(server) as admin:
        admin.execute(f"CREATE DATABASE {created.name} TEMPLATE {template}")
        for name, value in settings.environment(created, tmp_path / "data").items():
            monkeypatch.setenv(name, value)
        # No test may start the real pipeline.
        monkeypatch.setenv("KPF_MAIN_RECIPE", "false")
        monkeypatch.setenv("KPF_DRIFT_RECIPE", "false")
        (tmp_path / "data/L0").mkdir(parents=True)
        yield created
        admin.execute(f"DROP DATABASE {created.name} WITH (FORCE)")


@pytest.fixture(scope="session")
def tsdb_template(server):
    with postgres.connect(postgres_server.ensure_database(server, "tsdb_template")) as connection:
        schema.initialise(connection)
    return "tsdb_template"


@pytest.fixture
def blank_database(server, tmp_path, monkeypatch):
    yield from _configured_copy(server, "template1", tmp_path, monkeypatch)


@pytest.fixture
def tsdb_database(server, tsdb_template, tmp_path, monkeypatch):
    yield from _configured_copy(server, tsdb_template, tmp_path, monkeypatch)


@pytest.fixture
def tsdb(tsdb_database):
    with open_tsdb() as opened:
        yield opened


@pytest.fixture(scope="session")
def kpf_reference(reference_data):
    return reference_data.parent / "kpf"


@pytest.fixture
def recipe_folder(tsdb_database, tmp_path, monkeypatch):
    """Makes recipe.py both recipes, and returns the folder in which it runs."""
    program = shlex.join([sys.executable, str(Path(__file__).with_name("recipe.py"))])
    monkeypatch.setenv("KPF_MAIN_RECIPE", f"{program} main {{L2}}")
    monkeypatch.setenv("KPF_DRIFT_RECIPE", f"{program} drift {{L2}}")
    monkeypatch.setenv("KPF_RECIPE_DIR", str(tmp_path))
    (tmp_path / "journal").touch()
    return tmp_path
