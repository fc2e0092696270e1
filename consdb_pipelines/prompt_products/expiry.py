"""Removing from the APDB the sources outside its window, each only if the PPDB has its key."""

from collections.abc import Iterator, Sequence
from functools import partial

from consdb_pipelines import postgres
from consdb_pipelines.prompt_products.apdb import cassandra_expiry, sql_expiry
from consdb_pipelines.prompt_products.apdb.cassandra_source import CassandraApdb
from consdb_pipelines.prompt_products.apdb.expired import Expired, Key
from consdb_pipelines.prompt_products.apdb.source import Apdb
from consdb_pipelines.prompt_products.apdb.sql_source import SqlApdb
from consdb_pipelines.prompt_products.chunks import tai_now, to_mjd
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.tables import DiaTable


def expire(apdb: Apdb, ppdb: Ppdb, window_days: float, *, delete: bool) -> Iterator[Expired]:
    """Without `delete`, this is the plan."""
    before, lacking = to_mjd(tai_now().timestamp()) - window_days, partial(_lacking, ppdb)
    with postgres.advisory_lock(ppdb.connection, f"expiry:{ppdb.schema}"):
        if isinstance(apdb, CassandraApdb):
            yield from cassandra_expiry.expire(apdb.keyspace, before, lacking, delete=delete)
        else:
            assert isinstance(apdb, SqlApdb)
            yield from sql_expiry.expire(apdb, before, lacking, delete=delete)


def _lacking(ppdb: Ppdb, table: DiaTable, keys: Sequence[Key]) -> set[Key]:
    """A row that was dismissed from quarantine is kept whole in the PPDB too, and blocks nothing."""
    if not keys:
        return set()
    names = ", ".join(f'"{name}"' for name in table.key)
    wanted = ", ".join(f'k."{name}"' for name in table.key)
    dismissed = ", ".join(f"(content ->> '{name}')::int8" for name in table.key)
    rows = ppdb.connection.execute(
        f"""
        SELECT * FROM unnest({", ".join(["%b::int8[]"] * len(table.key))}) AS k ({names})
        WHERE (SELECT true FROM "{table.name}" WHERE ({names}) = ({wanted})) IS NULL
        EXCEPT SELECT {dismissed} FROM pipelines_quarantine
        WHERE target_table = '{table.name}' AND dismissed_because IS NOT NULL
        """,
        [list(column) for column in zip(*keys, strict=True)],
    )
    return set(rows)
