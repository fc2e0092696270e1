"""An APDB in PostgreSQL."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from weakref import WeakSet

from lsst.dax.apdb.sql import ApdbSqlConfig
from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.copying import binary_pages
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.prompt_products.apdb.source import CHUNKS_TABLE, UPDATES_TABLE, UpdateRecord
from consdb_pipelines.prompt_products.chunks import Chunk
from consdb_pipelines.prompt_products.tables import DIA_TABLES, DiaTable
from consdb_pipelines.staging import all_equal, column_list


class SqlApdb:
    is_live = True

    def __init__(self, connection: postgres.Connection, config: ApdbSqlConfig) -> None:
        self.connection, self.chunk_seconds = connection, config.replica_chunk_seconds
        self._index_column = config.pixelization.htm_index_column
        schema, prefix = config.namespace or "public", config.prefix
        self.tables = {
            name.removeprefix(prefix): table
            for name, table in postgres.describe_tables(connection, schema).items()
            if name.startswith(prefix)
        }
        if CHUNKS_TABLE not in self.tables:
            raise CannotRunError(
                f"the APDB has no table {schema}.{prefix}{CHUNKS_TABLE}: "
                "check the namespace in APDB_CONFIG, and that replication is enabled"
            )
        connection.execute("SET jit = off")
        self._readings = WeakSet[Generator[object, None, None]]()

    @contextmanager
    def ending_readings(self) -> Iterator[None]:
        """One that an error in the PPDB left unfinished would block this connection's rollback."""
        try:
            yield
        finally:
            for reading in list(self._readings):
                reading.close()

    def chunks(self) -> list[Chunk]:
        statement = "SELECT apdb_replica_chunk, last_update_time, unique_id FROM {} ORDER BY 1"
        rows = self.connection.execute(self._on(CHUNKS_TABLE, statement), binary=True).fetchall()
        return [Chunk(*row) for row in rows]

    def column_types(self, table: DiaTable) -> dict[str, str]:
        columns = self.tables[table.name].columns
        return {name: column.type for name, column in columns.items() if name != self._index_column}

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self.connection.transaction(), self.ending_readings():
            self.connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield

    def rows(self, chunk: Chunk, table: DiaTable, columns: Sequence[str]) -> Iterator[list[bytes]]:
        query = sql.SQL(
            "SELECT {} FROM {} AS member JOIN {} AS data ON {} WHERE apdb_replica_chunk = {}"
        ).format(
            column_list(columns, "data"),
            self.tables[f"{table.name}Chunks"].identifier,
            self.tables[table.name].identifier,
            all_equal(table.key, "member", "data"),
            chunk.id,
        )
        self._readings.add(pages := binary_pages(self.connection, query))
        return pages

    def update_records(self, chunk: Chunk) -> Iterator[UpdateRecord]:
        self._readings.add(records := self._read_records(chunk))
        return records

    def _read_records(self, chunk: Chunk) -> Generator[UpdateRecord, None, None]:
        if UPDATES_TABLE in self.tables:
            columns = "update_time_ns, update_order, update_unique_id, update_payload"
            statement = self._on(UPDATES_TABLE, f"SELECT {columns} FROM {{}} WHERE apdb_replica_chunk = %s")
            with self.connection.transaction(), self.connection.cursor("updates", binary=True) as cursor:
                cursor.execute(statement, [chunk.id])
                while page := cursor.fetchmany(10_000):
                    yield from map(UpdateRecord._make, page)

    def count(self, chunk: Chunk) -> int:
        names = {f"{table.name}Chunks" for table in DIA_TABLES} | {UPDATES_TABLE}
        statement = "SELECT count(*) FROM {} WHERE apdb_replica_chunk = %s"
        results = (
            self.connection.execute(self._on(name, statement), [chunk.id]) for name in names & {*self.tables}
        )
        return sum(count for result in results for (count,) in result)

    def delete(self, chunk: Chunk, proven_until: datetime) -> bool:
        with self.connection.transaction():
            # Every writer updates this row first, so it also locks them out. The key tables cascade.
            statement = "DELETE FROM {} WHERE apdb_replica_chunk = %s AND unique_id = %s"
            deleted = self.connection.execute(
                self._on(CHUNKS_TABLE, statement), [chunk.id, chunk.unique_id]
            ).rowcount
            if deleted and UPDATES_TABLE in self.tables:
                self.connection.execute(
                    self._on(UPDATES_TABLE, "DELETE FROM {} WHERE apdb_replica_chunk = %s"), [chunk.id]
                )
        return bool(deleted)

    def _on(self, table: str, statement: str) -> sql.Composed:
        return sql.SQL(statement).format(self.tables[table].identifier)
