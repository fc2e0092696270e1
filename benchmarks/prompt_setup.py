"""Databases for the benchmarks, and rows multiplied inside the server, where that is quickest."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lsst.dax.apdb import Apdb

from consdb_pipelines import postgres
from consdb_pipelines.local import postgres_server, prompt_databases
from consdb_pipelines.prompt_products.config import open_both
from consdb_pipelines.prompt_products.ppdb.schema import create_ppdb
from consdb_pipelines.prompt_products.replication import replicate
from consdb_pipelines.settings import Database, Waits

NIGHT = 20260519
DUSK = 1_779_235_200
DAYTIME_MB = 500


def new_sql_apdb(server: Database, directory: Path) -> Apdb:
    """Empty, in the database `apdb`, and named by APDB_CONFIG from now on."""
    directory.mkdir(exist_ok=True)
    os.environ |= prompt_databases.write_logins(directory / "db-auth.yaml", [server])
    os.environ["APDB_CONFIG"] = str(config := directory / "apdb.yaml")
    return prompt_databases.create_sql_apdb(config, _new_database(server, "apdb"))


def _new_database(server: Database, name: str) -> Database:
    with postgres.connect(server) as connection:
        connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
    return postgres_server.ensure_database(server, name)


def new_ppdb(server: Database, directory: Path, name: str) -> Database:
    """Empty, and named by PPDB_CONFIG from now on."""
    database = _new_database(server, name)
    with postgres.connect(database) as connection:
        create_ppdb(connection, "ppdb")
    return _use_as_ppdb(database, directory)


def copy_of_ppdb(server: Database, directory: Path, original: str, name: str) -> Database:
    """Named by PPDB_CONFIG from now on."""
    with postgres.connect(server) as connection:
        connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {original}")
    return _use_as_ppdb(replace(server, name=name), directory)


def _use_as_ppdb(database: Database, directory: Path) -> Database:
    with postgres.connect(database) as connection:
        connection.execute("CHECKPOINT")
    os.environ["PPDB_CONFIG"] = str(path := directory / f"{database.name}.yaml")
    prompt_databases.write_ppdb_config(path, database)
    return database


def replicate_timed() -> tuple[float, int]:
    """Seconds, and rows."""
    with open_both() as (apdb, ppdb):
        start = time.perf_counter()
        result = replicate(apdb, ppdb, Waits())
        return time.perf_counter() - start, result.added.total()


def multiply(
    connection: postgres.Connection,
    source: postgres.Table,
    copies: int,
    changes: Mapping[str, str],
    into: str,
) -> None:
    """Insert each row again for n = 1 to `copies`. A change is SQL, with {} for its column."""
    cells = ", ".join(changes.get(name, "{}").format(f'"{name}"') for name in source.columns)
    connection.execute(
        f"INSERT INTO {into} SELECT {cells}"
        f' FROM generate_series(1, {copies}) AS n, "{source.schema}"."{source.name}" ORDER BY n DESC'
    )
