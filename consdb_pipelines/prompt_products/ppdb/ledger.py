"""What was read of each chunk, committed with the rows themselves."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, TypedDict
from uuid import UUID

import numpy as np
from numpy.typing import NDArray
from psycopg.types.json import Jsonb
from xxhash import xxh3_64_intdigest

from consdb_pipelines.prompt_products.apdb.source import UpdateRecord
from consdb_pipelines.prompt_products.chunks import Chunk, tai_now
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.tables import UPDATES

Hashes = NDArray[np.uint64]
_STORED = np.dtype("<u8")


class Entry(NamedTuple):
    """Without its contents, since each tick reads a year of these if the APDB is never pruned."""

    chunk: int
    unique_id: UUID
    read_at: datetime
    counted_at: datetime
    verified_at: datetime | None
    proved: bool


class Part(TypedDict):
    """What was read of one table, or of the update records."""

    rows: int
    checksum: str


@dataclass(frozen=True)
class Copy:
    """Upstream's row for a chunk, which either tool may have written."""

    unique_id: UUID
    replica_time: datetime


class Reading:
    """Hashes each row that is read, and passes on only those that an earlier reading has not seen."""

    def __init__(self, seen: Hashes | None = None) -> None:
        self._seen = seen
        self._hashes: dict[str, list[Hashes]] = {}

    def new_rows(self, name: str, pages: Iterable[list[bytes]]) -> Iterator[list[bytes]]:
        self._hashes[name] = [np.empty(0, np.uint64)]
        for page in pages:
            hashes = np.fromiter(map(xxh3_64_intdigest, page), np.uint64, len(page))
            self._hashes[name].append(hashes)
            if self._seen is not None and len(self._seen):
                nearest = self._seen.searchsorted(hashes).clip(max=len(self._seen) - 1)
                page = [page[place] for place in np.flatnonzero(self._seen[nearest] != hashes)]
            yield page

    def records(self, records: Iterable[UpdateRecord]) -> Iterator[UpdateRecord]:
        """All are passed on: their own table knows which are new."""
        hashes = array("Q")
        for record in records:
            hashes.append(xxh3_64_intdigest(f"{record.time_ns} {record.order} {record.payload}".encode()))
            yield record
        self._hashes[UPDATES] = [np.frombuffer(hashes, np.uint64)]

    def count(self, name: str) -> int:
        return sum(map(len, self._hashes[name]))

    def contents(self) -> dict[str, Part]:
        """A checksum is the sum of the rows' hashes, so their order does not matter."""
        return {
            name: {"rows": self.count(name), "checksum": f"{int(np.concatenate(pages).sum()):016x}"}
            for name, pages in self._hashes.items()
        }

    def sorted_hashes(self) -> bytes:
        hashes = np.concatenate([page for pages in self._hashes.values() for page in pages])
        hashes.sort()
        return hashes.astype(_STORED, copy=False).tobytes()


_ENTRIES = "SELECT chunk, unique_id, read_at, counted_at, verified_at, proved FROM pipelines_ledger"
_COPIES = 'SELECT apdb_replica_chunk, unique_id, replica_time FROM "PpdbReplicaChunk"'


def current_entries(ppdb: Ppdb, chunks: Sequence[Chunk]) -> dict[int, Entry]:
    """The entries of the chunks that nobody has written to since we read them, by id."""
    wanted = {chunk.id: chunk.unique_id for chunk in chunks}
    rows = ppdb.connection.execute(
        f"{_ENTRIES} WHERE chunk = ANY(%b::bigint[])"
        ' AND (SELECT true FROM "PpdbReplicaChunk" WHERE apdb_replica_chunk = chunk)',
        [list(wanted)],
        binary=True,
    ).fetchall()
    return {row[0]: Entry(*row) for row in rows if wanted[row[0]] == row[1]}


def contents(ppdb: Ppdb, entry: Entry) -> dict[str, Part]:
    """Empty if the chunk has just been read again."""
    row = ppdb.connection.execute(
        "SELECT contents FROM pipelines_ledger WHERE chunk = %s AND unique_id = %s",
        [entry.chunk, entry.unique_id],
    ).fetchone()
    return row[0] if row else {}


def copies(ppdb: Ppdb, ids: Sequence[int]) -> dict[int, Copy]:
    rows = ppdb.connection.execute(f"{_COPIES} WHERE apdb_replica_chunk = ANY(%s::bigint[])", [list(ids)])
    return {number: Copy(unique_id, time) for number, unique_id, time in rows}


def history(ppdb: Ppdb, ids: range) -> tuple[list[Entry], list[int]]:
    """The entries in a range of ids, and the ids that either tool has copied."""
    bounds = [ids.start, ids.stop - 1]
    entries = ppdb.connection.execute(
        f"{_ENTRIES} WHERE chunk BETWEEN %s AND %s ORDER BY chunk, read_at", bounds
    )
    copied = ppdb.connection.execute(
        f"{_COPIES} WHERE apdb_replica_chunk BETWEEN %s AND %s ORDER BY 1", bounds
    )
    return [Entry(*row) for row in entries], [row[0] for row in copied]


def seen_hashes(ppdb: Ppdb, chunk: Chunk) -> Hashes | None:
    """None if we have not read the chunk since it was last deleted."""
    row = ppdb.connection.execute(
        "SELECT row_hashes FROM pipelines_ledger WHERE chunk = %s AND NOT proved", [chunk.id], binary=True
    ).fetchone()
    return np.frombuffer(row[0], _STORED) if row else None


def record(ppdb: Ppdb, chunk: Chunk, reading: Reading, *, is_new_copy: bool) -> None:
    now = datetime.now(UTC)
    ppdb.connection.execute(
        "DELETE FROM pipelines_ledger WHERE chunk = %s AND (NOT proved OR unique_id = %s)",
        [chunk.id, chunk.unique_id],
    )
    ppdb.connection.execute(
        "INSERT INTO pipelines_ledger VALUES (%s, %s, %s, %b, %s, %s)",
        [chunk.id, chunk.unique_id, Jsonb(reading.contents()), reading.sorted_hashes(), now, now],
    )
    if is_new_copy:
        ppdb.connection.execute(
            """
            INSERT INTO "PpdbReplicaChunk" (apdb_replica_chunk, last_update_time, unique_id, replica_time)
            VALUES (%s, %s, %s, %s) ON CONFLICT (apdb_replica_chunk) DO UPDATE
            SET (last_update_time, unique_id, replica_time)
                = (excluded.last_update_time, excluded.unique_id, excluded.replica_time)
            """,
            [chunk.id, chunk.last_update, chunk.unique_id, tai_now()],
        )


def note_count(ppdb: Ppdb, chunk: Chunk) -> None:
    _set(ppdb, chunk, "counted_at = %s", datetime.now(UTC))


def note_verification(ppdb: Ppdb, chunk: Chunk, passed: bool) -> None:
    _set(ppdb, chunk, "verified_at = %s", datetime.now(UTC) if passed else None)


def note_proof(ppdb: Ppdb, chunk: Chunk) -> None:
    _set(ppdb, chunk, "proved = true, row_hashes = %s", None)


def _set(ppdb: Ppdb, chunk: Chunk, assignment: str, value: object) -> None:
    ppdb.connection.execute(
        f"UPDATE pipelines_ledger SET {assignment} WHERE chunk = %s AND unique_id = %s",
        [value, chunk.id, chunk.unique_id],
    )
