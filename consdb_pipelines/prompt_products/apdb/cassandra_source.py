"""An APDB in Cassandra. Every request is at QUORUM, and every read is paged."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from typing import Any

from cassandra import ConsistencyLevel, DriverException, RequestValidationException
from cassandra.cluster import NoHostAvailable, Session
from cassandra.metadata import protect_name
from cassandra.protocol import ErrorMessage
from cassandra.query import SimpleStatement
from lsst.dax.apdb.cassandra import ApdbCassandraConfig
from lsst.dax.apdb.cassandra.sessionFactory import SessionContext

from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.prompt_products.apdb.cql_rows import POSTGRES_TYPES, RowSplitter, UndecodedPages
from consdb_pipelines.prompt_products.apdb.source import UpdateRecord
from consdb_pipelines.prompt_products.chunks import Chunk
from consdb_pipelines.prompt_products.tables import DIA_TABLES, DiaTable
from consdb_pipelines.wording import one_line

# About 3 MB of the widest table.
PAGE_ROWS = 4000

_CHUNKS, _UPDATES = "ApdbReplicaChunks", "ApdbUpdateRecordChunks"
_CHUNK, _SUB_CHUNK = "apdb_replica_chunk", "apdb_replica_subchunk"


@contextmanager
def open_cassandra(config: ApdbCassandraConfig) -> Iterator["CassandraApdb"]:
    # The driver logs each failed attempt with a traceback before it raises.
    logging.getLogger("cassandra").setLevel(logging.CRITICAL)
    try:
        with SessionContext(config) as session:
            yield CassandraApdb(session, config)
    except (DriverException, NoHostAvailable, ErrorMessage, RequestValidationException) as error:
        raise CannotRunError(
            f"cannot use Cassandra at {', '.join(config.contact_points)}: {one_line(error)}. "
            "Check the login in db-auth.yaml, and that a quorum of nodes is up"
        ) from None


class CassandraApdb:
    is_live = False

    def __init__(self, session: Session, config: ApdbCassandraConfig) -> None:
        self._session = session
        self._undecoded = session.cluster.connect()
        self._undecoded.client_protocol_handler = UndecodedPages
        keyspace = session.cluster.metadata.keyspaces.get(config.keyspace)
        self._tables = {
            name.removeprefix(config.prefix): table
            for name, table in (keyspace.tables if keyspace else {}).items()
            if name.startswith(config.prefix)
        }
        if _CHUNKS not in self._tables:
            raise CannotRunError(
                f"the APDB has no table {config.keyspace}.{config.prefix}{_CHUNKS}: is replication enabled?"
            )
        # What the keyspace says of itself overrides the file.
        stored = dict(self._select(f"SELECT name, value FROM {_name(self._tables['metadata'])}"))
        frozen = json.loads(stored.get("config:apdb-cassandra.json", "{}"))
        self._sub_chunks = frozen.get("replica_sub_chunk_count", config.replica_sub_chunk_count)

    def chunks(self) -> list[Chunk]:
        table = _name(self._tables[_CHUNKS])
        rows = self._select(f"SELECT {_CHUNK}, last_update_time, unique_id FROM {table} WHERE partition = 0")
        return [Chunk(number, time.replace(tzinfo=UTC), unique_id) for number, time, unique_id in rows]

    def column_types(self, table: DiaTable) -> dict[str, str]:
        return {
            name: POSTGRES_TYPES.get(column.cql_type, column.cql_type)
            for stored in self._layouts(table)
            for name, column in stored.columns.items()
            if name not in (_CHUNK, _SUB_CHUNK)
        }

    def snapshot(self) -> AbstractContextManager[None]:
        return nullcontext()

    def rows(self, chunk: Chunk, table: DiaTable, columns: Sequence[str]) -> Iterator[list[bytes]]:
        for stored in self._layouts(table):
            splitter = RowSplitter([stored.columns[name].cql_type for name in columns])
            query = f"SELECT {', '.join(map(protect_name, columns))} FROM {self._partitions(stored, chunk)}"
            for count, page in self._select(query, self._undecoded):
                yield splitter.split(count, page)

    def update_records(self, chunk: Chunk) -> Iterator[UpdateRecord]:
        if stored := self._tables.get(_UPDATES):
            columns = "update_time_ns, update_order, update_unique_id, update_payload"
            yield from map(
                UpdateRecord._make, self._select(f"SELECT {columns} FROM {self._partitions(stored, chunk)}")
            )

    def count(self, chunk: Chunk) -> int:
        # Unlike count(*), a paged read of one column cannot time out on a large chunk.
        queries = (
            f"SELECT {_CHUNK} FROM {self._partitions(stored, chunk)}" for stored in self._data_tables()
        )
        return sum(count for query in queries for count, _ in self._select(query, self._undecoded))

    def delete(self, chunk: Chunk, last_read: datetime) -> bool:
        # A tombstone spares what is newer than itself. Half way, it allows most for clocks that differ.
        cut = last_read + (datetime.now(UTC) - last_read) / 2
        dated = f" USING TIMESTAMP {round(cut.timestamp() * 1e6)}"
        # The chunk's own row goes last, so that an interrupted deletion is found and finished.
        targets = [self._partitions(stored, chunk, dated) for stored in self._data_tables()]
        targets.append(f"{_name(self._tables[_CHUNKS])}{dated} WHERE partition = 0 AND {_CHUNK} = {chunk.id}")
        for target in targets:
            self._session.execute(_statement(f"DELETE FROM {target}"), execution_profile="write")
        return all(remaining.id != chunk.id for remaining in self.chunks())

    def _layouts(self, table: DiaTable) -> list[Any]:
        """A migrated keyspace has both, and a chunk written during the migration has rows in each."""
        return [
            self._tables[name]
            for name in (f"{table.name}Chunks", f"{table.name}Chunks2")
            if name in self._tables
        ]

    def _data_tables(self) -> list[Any]:
        updates = [self._tables[_UPDATES]] if _UPDATES in self._tables else []
        return [stored for table in DIA_TABLES for stored in self._layouts(table)] + updates

    def _partitions(self, stored: Any, chunk: Chunk, options: str = "") -> str:
        clause = f"{_name(stored)}{options} WHERE {_CHUNK} = {chunk.id}"
        if _SUB_CHUNK in stored.columns:
            clause += f" AND {_SUB_CHUNK} IN ({', '.join(map(str, range(self._sub_chunks)))})"
        return clause

    def _select(self, query: str, session: Session | None = None) -> Iterator[Any]:
        """The server prepares the next page while the caller uses this one."""

        def request(position: bytes | None) -> Any:
            return (session or self._session).execute_async(
                _statement(query), paging_state=position, execution_profile="read_tuples"
            )

        pending = request(None)
        while pending:
            page = pending.result()
            pending = request(page.paging_state) if page.has_more_pages else None
            yield from page.current_rows


def _name(table: Any) -> str:
    return f"{protect_name(table.keyspace_name)}.{protect_name(table.name)}"


def _statement(query: str) -> SimpleStatement:
    return SimpleStatement(query, consistency_level=ConsistencyLevel.QUORUM, fetch_size=PAGE_ROWS)
