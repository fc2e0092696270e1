"""Dagster's storage in PostgreSQL, on connections that are used again.

Dagster's own opens one for each event and query, which nearly doubles the time of a short run.
"""

from functools import cache
from typing import Any

import dagster as dg
import sqlalchemy
from dagster_postgres import DagsterPostgresStorage

IDLE_CONNECTIONS = 2
# Well under the time after which a firewall silently drops one.
MAX_CONNECTION_SECONDS = 60


class PooledPostgresStorage(DagsterPostgresStorage):
    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {"postgres_url": dg.StringSource}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "PooledPostgresStorage":
        storage = cls(config_value["postgres_url"], inst_data=inst_data)
        for part in (storage._event_log_storage, storage._run_storage, storage._schedule_storage):
            part._engine = _engine(storage.postgres_url)
        return storage


@cache
def _engine(url: str) -> sqlalchemy.Engine:
    """One for the process, since a code server opens the storage anew at every tick."""
    return sqlalchemy.create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        pool_size=IDLE_CONNECTIONS,
        max_overflow=-1,
        pool_recycle=MAX_CONNECTION_SECONDS,
        pool_pre_ping=True,
    )
