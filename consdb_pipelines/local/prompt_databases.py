"""Empty APDBs on local servers, and the configuration files that upstream's tools would write."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from astropy.time import Time
from lsst.dax.apdb import Apdb, ApdbConfig
from lsst.dax.apdb.cassandra import ApdbCassandra, ApdbCassandraConfig
from lsst.dax.apdb.sql import ApdbSql, ApdbSqlConfig

from consdb_pipelines.processes import LOOPBACK
from consdb_pipelines.settings import Database


def write_logins(
    path: Path, servers: Sequence[Database], cassandra_port: int | None = None
) -> dict[str, str]:
    """Write a db-auth.yaml, and return the variable that names it."""
    logins = [
        {
            "url": f"postgresql://{server.host}:{server.port}/*",
            "username": server.user,
            "password": server.password and server.password.revealed,
        }
        for server in servers
    ]
    if cassandra_port:
        url = f"cassandra://{LOOPBACK}:{cassandra_port}/*"
        logins.append({"url": url, "username": "cassandra", "password": "cassandra"})
    path.touch(mode=0o600)
    path.write_text(json.dumps(logins, indent=1))
    return {"LSST_DB_AUTH": str(path)}


def url_of(database: Database) -> str:
    """Without the password. lsst-dax-apdb cannot store a visit through psycopg 3."""
    return f"postgresql+psycopg2://{database.user}@{database.host}:{database.port}/{database.name}"


def write_ppdb_config(path: Path, database: Database, schema: str = "ppdb") -> None:
    path.write_text(f"implementation_type: sql\ndb_url: {url_of(database)}\nschema_name: {schema}\n")


def create_sql_apdb(path: Path, database: Database, **options: Any) -> Apdb:
    config = ApdbSql.init_database(url_of(database), enable_replica=True, **{"namespace": "apdb", **options})
    config.save(path)
    return Apdb.from_config(config)


def create_cassandra_apdb(
    path: Path, port: int, keyspace: str, tai_seconds: tuple[float, float], **options: Any
) -> Apdb:
    """It has a set of tables for each 30 days of the span, and takes no visit outside them."""
    start, end = (Time(seconds, format="unix_tai").tai.isot for seconds in tai_seconds)
    config = ApdbCassandra.init_database(
        (LOOPBACK,),
        keyspace,
        port=port,
        enable_replica=True,
        time_partition_start=start,
        time_partition_end=end,
        **options,
    )
    config.save(path)
    return Apdb.from_config(config)


def follow_ports(path: Path, database: Database, cassandra_port: int | None) -> None:
    """A local server moves to another port if its last one is taken."""
    if path.exists():
        config = ApdbConfig.from_uri(path)
        if isinstance(config, ApdbSqlConfig):
            config.db_url = url_of(database)
        elif isinstance(config, ApdbCassandraConfig) and cassandra_port:
            config.connection_config.port = cassandra_port
        config.save(path)
