"""Expiry in PostgreSQL: one pass to find the old keys, then short deletions."""

from collections.abc import Iterator

from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.prompt_products.apdb.expired import BATCH_ROWS, EXPIRING, Expired, Key, Lacking
from consdb_pipelines.prompt_products.apdb.sql_source import SqlApdb
from consdb_pipelines.prompt_products.tables import DiaTable
from consdb_pipelines.staging import column_list


def expire(apdb: SqlApdb, before_mjd: float, lacking: Lacking, *, delete: bool) -> Iterator[Expired]:
    for table in EXPIRING:
        result = Expired(table.name)
        query = sql.SQL('SELECT {} FROM {} WHERE "midpointMjdTai" < {}').format(
            column_list(table.key), apdb.tables[table.name].identifier, before_mjd
        )
        # The server holds the keys, so no transaction stays open.
        with apdb.connection.cursor("expiring", binary=True, withhold=True) as cursor:
            cursor.execute(query)
            while keys := cursor.fetchmany(BATCH_ROWS):
                absent = lacking(table, keys)
                result.note_lacking(table, absent)
                result.kept += len(absent)
                result.removed += len(keys) - len(absent)
                if delete and len(absent) < len(keys):
                    _delete(apdb, table, [key for key in keys if key not in absent])
        yield result


def _delete(apdb: SqlApdb, table: DiaTable, keys: list[Key]) -> None:
    arrays = ", ".join(["%b::int8[]"] * len(table.key))
    statement = sql.SQL(f"DELETE FROM {{}} WHERE ({{}}) IN (SELECT * FROM unnest({arrays}))")
    with apdb.connection.transaction():
        postgres.prefer_indexes(apdb.connection)
        apdb.connection.execute(
            statement.format(apdb.tables[table.name].identifier, column_list(table.key)),
            [list(column) for column in zip(*keys, strict=True)],
        )
