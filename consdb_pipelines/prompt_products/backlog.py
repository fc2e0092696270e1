"""Which chunks have something that the PPDB lacks, and which of those may be copied now."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from consdb_pipelines.prompt_products.apdb.source import Apdb
from consdb_pipelines.prompt_products.chunks import Chunk
from consdb_pipelines.prompt_products.ppdb import ledger
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.settings import Waits

# A Cassandra writer announces itself first and adds its rows afterwards, so only counting finds the
# last of them. Each run counts for this long after a reading, and later at doubling intervals.
ALWAYS_RECOUNT_FOR = timedelta(minutes=10)
# A count costs most of a reading, so the schedule's ticks make one only 1, 4, 16... minutes after it.
TICK_BACKOFF = 4


@dataclass(frozen=True)
class Backlog:
    ready: list[Chunk]
    too_young: list[Chunk]
    uncounted: int = 0  # chunks whose recount was due, but did not fit in the time allowed


def survey(
    apdb: Apdb, ppdb: Ppdb, waits: Waits, *, recount_seconds: float = float("inf"), is_tick: bool = False
) -> Backlog:
    deadline = time.monotonic() + recount_seconds
    chunks = apdb.chunks()
    entries = ledger.current_entries(ppdb, chunks)
    unread = [chunk for chunk in chunks if chunk.id not in entries]
    ready, too_young, uncounted = list[Chunk](), list[Chunk](), 0
    for chunk in chunks:
        if chunk.id not in entries:
            wait = (
                waits.otherwise if chunk is unread[-1] else min(waits.before_a_later_chunk, waits.otherwise)
            )
            (ready if chunk.age() >= wait else too_young).append(chunk)
        elif not apdb.is_live and _recount_is_due(entry := entries[chunk.id], is_tick):
            if time.monotonic() >= deadline:
                uncounted += 1
            elif apdb.count(chunk) != sum(part["rows"] for part in ledger.contents(ppdb, entry).values()):
                ready.append(chunk)
            else:
                ledger.note_count(ppdb, chunk)
    return Backlog(ready, too_young, uncounted)


def _recount_is_due(entry: ledger.Entry, is_tick: bool) -> bool:
    if entry.proved:
        return False
    age, steady_for = datetime.now(UTC) - entry.read_at, entry.counted_at - entry.read_at
    if is_tick:
        return age >= TICK_BACKOFF * steady_for
    return steady_for < ALWAYS_RECOUNT_FOR or age >= 2 * steady_for
