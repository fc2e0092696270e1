"""What replication needs of an APDB."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import NamedTuple, Protocol
from uuid import UUID

from consdb_pipelines.prompt_products.chunks import Chunk
from consdb_pipelines.prompt_products.tables import DiaTable

CHUNKS_TABLE, UPDATES_TABLE = "ApdbReplicaChunks", "ApdbUpdateRecordChunks"


class UpdateRecord(NamedTuple):
    time_ns: int
    order: int
    unique_id: UUID
    payload: str  # JSON


class Apdb(Protocol):
    # True for SQL. Its chunks are views of the live tables, so they show later edits and hold no
    # key twice, and each write is atomic. Cassandra's are copies, which fill in over time.
    is_live: bool
    chunk_seconds: int

    def chunks(self) -> list[Chunk]:
        """By id."""

    def column_types(self, table: DiaTable) -> dict[str, str]:
        """The data columns, with PostgreSQL's names for their types."""

    def snapshot(self) -> AbstractContextManager[object]:
        """Reads within it see one moment, if the back end can do that."""

    def rows(self, chunk: Chunk, table: DiaTable, columns: Sequence[str]) -> Iterator[list[bytes]]:
        """Pages of rows in PostgreSQL's binary COPY format, read on demand. Text columns must come last."""

    def update_records(self, chunk: Chunk) -> Iterator[UpdateRecord]: ...

    def count(self, chunk: Chunk) -> int:
        """Its rows and update records together."""

    def delete(self, chunk: Chunk, proven_until: datetime) -> bool:
        """Delete the chunk and its update records, sparing anything written after that moment.

        Returns False if that left the chunk in place.
        """
