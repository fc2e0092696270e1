"""The replica chunks of an APDB in Cassandra."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from typing import Any

from cassandra.metadata import protect_name

from consdb_pipelines.prompt_products.apdb.cql_rows import POSTGRES_TYPES, RowSplitter
from consdb_pipelines.prompt_products.apdb.keyspace import Keyspace, full_name
from consdb_pipelines.prompt_products.apdb.source import CHUNKS_TABLE, UPDATES_TABLE, UpdateRecord
from consdb_pipelines.prompt_products.chunks import Chunk
from consdb_pipelines.prompt_products.tables import DIA_TABLES, DiaTable

_CHUNK, _SUB_CHUNK = "apdb_replica_chunk", "apdb_replica_subchunk"
_READS_AT_ONCE = 4


class CassandraApdb:
    is_live = False

    def __init__(self, keyspace: Keyspace) -> None:
        self.keyspace, self.chunk_seconds = keyspace, keyspace.config.replica_chunk_seconds

    def chunks(self) -> list[Chunk]:
        table = full_name(self.keyspace.tables[CHUNKS_TABLE])
        rows = self.keyspace.select(
            f"SELECT {_CHUNK}, last_update_time, unique_id FROM {table} WHERE partition = 0"
        )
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
            for count, page in self._pages(stored, chunk, columns):
                yield splitter.split(count, page)

    def update_records(self, chunk: Chunk) -> Iterator[UpdateRecord]:
        if stored := self.keyspace.tables.get(UPDATES_TABLE):
            columns = "update_time_ns, update_order, update_unique_id, update_payload"
            for share in self._shares(stored, chunk):
                query = f"SELECT {columns} FROM {full_name(stored)} WHERE {share}"
                yield from map(UpdateRecord._make, self.keyspace.select(query))

    def count(self, chunk: Chunk) -> int:
        # Unlike count(*), a paged read of one column cannot time out on a large chunk.
        return sum(
            count for stored in self._data_tables() for count, _ in self._pages(stored, chunk, [_CHUNK])
        )

    def delete(self, chunk: Chunk, proven_until: datetime) -> bool:
        # A tombstone spares what is newer than itself.
        dated = f" USING TIMESTAMP {round(proven_until.timestamp() * 1e6)}"
        # The chunk's own row goes last, so that an interrupted deletion is found and finished.
        targets = [(stored, share) for stored in self._data_tables() for share in self._shares(stored, chunk)]
        targets.append((self.keyspace.tables[CHUNKS_TABLE], f"partition = 0 AND {_CHUNK} = {chunk.id}"))
        for stored, condition in targets:
            self.keyspace.execute(f"DELETE FROM {full_name(stored)}{dated} WHERE {condition}")
        return all(remaining.id != chunk.id for remaining in self.chunks())

    def _layouts(self, table: DiaTable) -> list[Any]:
        """A migrated keyspace has both, and a chunk written during the migration has rows in each."""
        return [
            self.keyspace.tables[name]
            for name in (f"{table.name}Chunks", f"{table.name}Chunks2")
            if name in self.keyspace.tables
        ]

    def _data_tables(self) -> list[Any]:
        updates = [self.keyspace.tables[UPDATES_TABLE]] if UPDATES_TABLE in self.keyspace.tables else []
        return [stored for table in DIA_TABLES for stored in self._layouts(table)] + updates

    def _pages(self, stored: Any, chunk: Chunk, columns: Sequence[str]) -> Iterator[tuple[int, bytes]]:
        select = f"SELECT {', '.join(map(protect_name, columns))} FROM {full_name(stored)} WHERE "
        return self.keyspace.undecoded_pages(*(select + share for share in self._shares(stored, chunk)))

    def _shares(self, stored: Any, chunk: Chunk) -> list[str]:
        """Conditions that divide a chunk's partitions, since one query reads them one after another."""
        of_chunk = f"{_CHUNK} = {chunk.id}"
        if _SUB_CHUNK not in stored.columns:
            return [of_chunk]
        numbers = list(map(str, range(self.keyspace.config.replica_sub_chunk_count)))
        shares = filter(None, (numbers[first::_READS_AT_ONCE] for first in range(_READS_AT_ONCE)))
        return [f"{of_chunk} AND {_SUB_CHUNK} IN ({', '.join(share)})" for share in shares]
