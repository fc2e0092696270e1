"""Opening the databases that upstream's configuration files name, with logins from db-auth.yaml."""

import getpass
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import ryaml
import sqlalchemy
from lsst.dax.apdb import ApdbConfig
from lsst.dax.apdb.cassandra import ApdbCassandraConfig
from lsst.dax.apdb.sql import ApdbSqlConfig
from lsst.resources import ResourcePath
from lsst.utils.db_auth import DbAuth, DbAuthError, DbAuthNotFoundError

from consdb_pipelines import postgres, settings
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.prompt_products import config_faults
from consdb_pipelines.prompt_products.apdb.cassandra_source import CassandraApdb
from consdb_pipelines.prompt_products.apdb.keyspace import open_keyspace
from consdb_pipelines.prompt_products.apdb.source import Apdb
from consdb_pipelines.prompt_products.apdb.sql_source import SqlApdb
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.settings import Database, Secret
from consdb_pipelines.wording import one_line


@dataclass(frozen=True)
class PpdbConfig:
    database: Database
    schema: str
    felis_path: str | None


def read_ppdb_config() -> PpdbConfig:
    with _reading("PPDB_CONFIG", "ppdb-cli", "sql") as location:
        values = ryaml.loads(ResourcePath(location).read())
        if values.get("implementation_type", "sql") != "sql":
            raise CannotRunError("PPDB_CONFIG must describe a PPDB whose implementation_type is sql")
        config_faults.refuse_misspelt_keys("PPDB_CONFIG", values, ("db_url", "schema_name", "felis_path"))
        database = _database(values["db_url"], "PPDB_CONFIG")
        return PpdbConfig(database, values.get("schema_name") or "public", values.get("felis_path"))


@contextmanager
def open_ppdb(label: str = "consdb-pipelines") -> Iterator[Ppdb]:
    config = read_ppdb_config()
    with postgres.connect(config.database, label=label) as connection:
        yield Ppdb(connection, config.schema)


@contextmanager
def open_apdb(label: str = "consdb-pipelines") -> Iterator[Apdb]:
    with _reading("APDB_CONFIG", "apdb-cli", "sql or cassandra") as location:
        config = ApdbConfig.from_uri(location)
    if isinstance(config, ApdbCassandraConfig):
        with _using_logins(), open_keyspace(config) as keyspace:
            yield CassandraApdb(keyspace)
    else:
        assert isinstance(config, ApdbSqlConfig)
        with postgres.connect(_database(config.db_url, "APDB_CONFIG"), label=label) as connection:
            apdb = SqlApdb(connection, config)
            with apdb.ending_readings():
                yield apdb


@contextmanager
def open_both(label: str = "consdb-pipelines") -> Iterator[tuple[Apdb, Ppdb]]:
    with open_ppdb(label) as ppdb, open_apdb(label) as apdb:
        yield apdb, ppdb


@contextmanager
def _reading(variable: str, writer: str, kinds: str) -> Iterator[str]:
    if not (location := settings.text(variable)):
        raise CannotRunError(f"set {variable} to the YAML file that {writer} wrote")
    try:
        yield location
    except CannotRunError:
        raise
    except OSError as error:
        raise CannotRunError(f"cannot read {variable}: {one_line(error)}") from None
    except Exception as error:
        hint = config_faults.describe(error, kinds)
        raise CannotRunError(
            f"{variable}, {location}, is not a file as {writer} writes them: {hint}"
        ) from None


@contextmanager
def _using_logins() -> Iterator[None]:
    try:
        config_faults.refuse_faulty_logins()
        yield
    except DbAuthError as error:
        # What follows the first colon may quote the file.
        cause = config_faults.unreadable(error.__cause__) or str(error).partition(":")[0]
        raise CannotRunError(f"cannot use db-auth.yaml: {cause}") from None


def _database(text: str, variable: str) -> Database:
    try:
        url = sqlalchemy.make_url(text)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        url = None
    # After an @ that is not percent-encoded, the rest of a password would be taken for names, and repeated.
    if not url or url.get_backend_name() != "postgresql" or re.search("://.*:.*@.*@", text):
        raise CannotRunError(f"the db_url of {variable} must be like postgresql://user@host:5432/database")
    if url.host and url.database:
        with _using_logins(), suppress(DbAuthNotFoundError):
            login = DbAuth().getAuth("postgresql", url.username, url.host, url.port, url.database)
            url = url.set(username=login[0], password=login[1])
    options = {name: ",".join(values) for name, values in url.normalized_query.items()}
    password = options.pop("password", url.password)
    user = options.pop("user", url.username) or getpass.getuser()
    return Database(
        options.pop("host", url.host or ""),
        int(options.pop("port", url.port or 0)) or None,
        user,
        Secret(password) if password else None,
        options.pop("dbname", url.database or user),
        options,
    )
