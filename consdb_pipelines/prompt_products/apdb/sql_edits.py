"""Changing an APDB in PostgreSQL, a batch and its records in one transaction."""

from typing import Any
from uuid import uuid4

from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.prompt_products.apdb.edits import RECORD_COLUMNS, Batch
from consdb_pipelines.prompt_products.apdb.source import CHUNKS_TABLE, UPDATES_TABLE
from consdb_pipelines.prompt_products.apdb.sql_source import SqlApdb
from consdb_pipelines.prompt_products.chunks import tai_now
from consdb_pipelines.prompt_products.ppdb.records import CLOSE, TO_SS_OBJECT, WITHDRAW_FORCED_SOURCE
from consdb_pipelines.staging import Merge, Stage, column_list

_CHANGES = (
    "unnest(%(position)b::int8[], %(target_id)b::int8[], %(visit)b::int8[], %(detector)b::int8[],"
    " %(new_id)b::int8[]) AS c (position, key_0, key_1, key_2, new_id)"
)
_WAS_CURRENT = 'r."validityStartMjdTai" <= %(mjd)s'
_ASSIGNMENTS = {
    TO_SS_OBJECT: '"diaObjectId" = NULL, "ssObjectId" = new_id, "ssObjectReassocTimeMjdTai" = %(mjd)s',
    WITHDRAW_FORCED_SOURCE: '"timeWithdrawnMjdTai" = %(mjd)s',
    CLOSE: '"validityEndMjdTai" = %(mjd)s',
}


class SqlEditor:
    def __init__(self, apdb: SqlApdb) -> None:
        self._apdb, self._connection, self._tables = apdb, apdb.connection, apdb.tables

    def apply(self, batch: Batch) -> None:
        with self._connection.transaction():
            self._connection.execute(
                sql.SQL(
                    "INSERT INTO {} (apdb_replica_chunk, last_update_time, unique_id) VALUES (%s, %s, %s)"
                    " ON CONFLICT (apdb_replica_chunk) DO UPDATE"
                    " SET last_update_time = excluded.last_update_time, unique_id = excluded.unique_id"
                ).format(self._tables[CHUNKS_TABLE].identifier),
                [batch.chunk_id(self._apdb.chunk_seconds), tai_now(), uuid4()],
            )
            stage = Stage(self._connection, self._tables[UPDATES_TABLE], RECORD_COLUMNS)
            stage.copy_rows(batch.records(self._apdb.chunk_seconds))
            stage.merge(RECORD_COLUMNS[:4], Merge.FILL)
            update = (
                f"UPDATE {{}} AS r SET {_ASSIGNMENTS[batch.kind]} FROM {_CHANGES} WHERE {_is_target(batch)}"
            )
            if batch.kind == CLOSE:
                update += f' AND {_WAS_CURRENT} AND r."validityEndMjdTai" IS NULL'
            _execute(self._connection, update, self._tables[batch.table.name], batch)
            if batch.kind == CLOSE and (last := self._tables.get("DiaObjectLast")):
                delete = (
                    f"DELETE FROM {{}} AS r USING {_CHANGES} WHERE {_is_target(batch)} AND {_WAS_CURRENT}"
                )
                _execute(self._connection, delete, last, batch)

    def cells(self, batch: Batch) -> dict[int, tuple[Any, ...]]:
        return read_cells(self._connection, self._tables[batch.table.name], batch)


def read_cells(
    connection: postgres.Connection, table: postgres.Table, batch: Batch
) -> dict[int, tuple[Any, ...]]:
    """Also for the PPDB, whose tables are alike."""
    if batch.kind == CLOSE:
        cells = 'r."validityEndMjdTai" IS NOT NULL'
        rest = f'AND {_WAS_CURRENT} ORDER BY r."validityStartMjdTai" DESC'
    else:
        cells, rest = column_list(batch.columns, "r").as_string(), ""
    row = f"SELECT {cells} FROM {{}} AS r WHERE {_is_target(batch)} {rest} LIMIT 1"
    rows = _execute(
        connection, f"SELECT position, found.* FROM {_CHANGES}, LATERAL ({row}) AS found", table, batch
    )
    return {row[0]: row[1:] for row in rows}


def _is_target(batch: Batch) -> str:
    return " AND ".join(f'r."{name}" = c.key_{place}' for place, name in enumerate(batch.key_names))


def _execute(
    connection: postgres.Connection, statement: str, table: postgres.Table, batch: Batch
) -> postgres.Cursor:
    names = ("position", "target_id", "visit", "detector", "new_id")
    arrays = {name: [change[place] or 0 for change in batch.changes] for place, name in enumerate(names)}
    return connection.execute(sql.SQL(statement).format(table.identifier), {**arrays, "mjd": batch.mjd})
