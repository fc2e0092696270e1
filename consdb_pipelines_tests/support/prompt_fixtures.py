"""A real APDB of each kind for the whole run, emptied for each test, and a fresh PPDB."""

import functools
from dataclasses import replace

import pytest
from lsst.dax.apdb import ApdbConfig
from lsst.dax.apdb.cassandra.sessionFactory import SessionContext

from consdb_pipelines import postgres
from consdb_pipelines.local import cassandra_server, postgres_server, prompt_databases
from consdb_pipelines.prompt_products.ppdb.schema import create_ppdb
from consdb_pipelines_tests.support.observatory import DUSK, Observatory

SQL, CASSANDRA = "sql", "cassandra"
# One keyspace has both of these options, which do not meet.
SKIPPING_OBJECTS = SINGLE_TABLES = "cassandra_variant"


def on(*backends):
    return pytest.mark.parametrize("backend", backends, indirect=True)


every_backend = on(SQL, CASSANDRA, SKIPPING_OBJECTS)
both_backends = on(SQL, CASSANDRA)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes all tests that need Cassandra, so that only one node starts."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if parameters.get("backend", SQL) != SQL or "cassandra_port" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("cassandra"))


@pytest.fixture(scope="session")
def cassandra_port(tmp_path_factory, _isolated_environment):
    with cassandra_server.running(tmp_path_factory.mktemp("cassandra"), with_logins=True) as port:
        yield port


@pytest.fixture(scope="session")
def _apdbs(server, tmp_path_factory, request):
    """Makes each kind when it is first wanted. Returns its variables, its writer, and how to empty it."""
    directory = tmp_path_factory.mktemp("apdb")
    with postgres.connect(postgres_server.ensure_database(server, "empty_ppdb")) as connection:
        create_ppdb(connection, "ppdb")

    @functools.cache
    def make(backend):
        port = None if backend == SQL else request.getfixturevalue("cassandra_port")
        config = directory / f"{backend}.yaml"
        variables = prompt_databases.write_logins(directory / f"{backend}-auth.yaml", [server], port)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LSST_DB_AUTH", variables["LSST_DB_AUTH"])
            if backend == SQL:
                database = postgres_server.ensure_database(server, "apdb")
                writer = prompt_databases.create_sql_apdb(config, database)
                empty = functools.partial(_empty_sql, database)
            else:
                options = {
                    "replica_skips_diaobjects": backend == SKIPPING_OBJECTS,
                    "time_partition_tables": backend != SINGLE_TABLES,
                }
                span = (DUSK, DUSK + 31 * 86_400)
                writer = prompt_databases.create_cassandra_apdb(config, port, backend, span, **options)
                empty = functools.partial(_empty_cassandra, config)
        return variables | {"APDB_CONFIG": str(config)}, writer, empty

    return make


def _empty_sql(database):
    with postgres.connect(database) as connection:
        for name in postgres.describe_tables(connection, "apdb").keys() - {"metadata"}:
            connection.execute(f'DELETE FROM apdb."{name}"')


def _empty_cassandra(path):
    config = ApdbConfig.from_uri(path)
    with SessionContext(config) as session:
        for name in session.cluster.metadata.keyspaces[config.keyspace].tables.keys() - {"metadata"}:
            table = f'{config.keyspace}."{name}"'
            if session.execute(f"SELECT * FROM {table} LIMIT 1").one():
                session.execute(f"TRUNCATE {table}", timeout=120)


@pytest.fixture
def backend(request):
    return getattr(request, "param", SQL)


@pytest.fixture
def observatory(_apdbs, backend, server, tmp_path, monkeypatch):
    """APDB_CONFIG and PPDB_CONFIG name its two databases, whose passwords are only in db-auth.yaml."""
    variables, writer, empty = _apdbs(backend)
    database = replace(server, name="ppdb")
    prompt_databases.write_ppdb_config(tmp_path / "ppdb.yaml", database)
    for name, value in (variables | {"PPDB_CONFIG": str(tmp_path / "ppdb.yaml")}).items():
        monkeypatch.setenv(name, value)
    empty()
    with postgres.connect(server) as admin:
        admin.execute("DROP DATABASE IF EXISTS ppdb WITH (FORCE)")
        admin.execute("CREATE DATABASE ppdb TEMPLATE empty_ppdb")
    with Observatory(writer, database) as made:
        yield made
