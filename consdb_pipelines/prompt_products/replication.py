"""Copying chunks, each in one transaction. Copying one again adds what is new and changes nothing else."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from consdb_pipelines import postgres
from consdb_pipelines.prompt_products.apdb.source import Apdb
from consdb_pipelines.prompt_products.backlog import survey
from consdb_pipelines.prompt_products.chunks import Chunk
from consdb_pipelines.prompt_products.comparison import quarantine_rivals
from consdb_pipelines.prompt_products.ppdb import ledger, records
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.ppdb.rows import StagedRows, copy_directly
from consdb_pipelines.prompt_products.ppdb.settling import settle
from consdb_pipelines.prompt_products.tables import DIA_TABLES, UPDATES, DiaTable
from consdb_pipelines.settings import Waits

Columns = Mapping[DiaTable, Sequence[str]]


@dataclass
class Replicated:
    chunks: list[Chunk] = field(default_factory=list)
    added: Counter[str] = field(default_factory=Counter)  # rows by table, and update records
    seconds: float = 0
    too_young: int = 0
    # Since the last write to the oldest chunk that had never been copied.
    lag_seconds: float = 0

    def rate(self, rows: int) -> int:
        return round(rows / self.seconds) if self.seconds else 0


def shared_columns(apdb: Apdb, ppdb: Ppdb) -> Columns:
    """Fails, before anything is written, if the PPDB cannot hold what the APDB has."""
    return {table: ppdb.columns_to_copy(table, apdb.column_types(table)) for table in DIA_TABLES}


def replicate(
    apdb: Apdb, ppdb: Ppdb, waits: Waits, progress: Callable[[int, int], None] = lambda done, total: None
) -> Replicated:
    """Copy every chunk that is ready."""
    columns = shared_columns(apdb, ppdb)
    with ppdb.sole_writer():
        backlog = survey(apdb, ppdb, waits)
        copied = ledger.copies(ppdb, [chunk.id for chunk in backlog.ready])
        ages = [chunk.age() for chunk in backlog.ready if chunk.id not in copied]
        result = Replicated(too_young=len(backlog.too_young), lag_seconds=max(ages, default=0))
        start = time.perf_counter()
        for chunk in backlog.ready:
            progress(len(result.chunks), len(backlog.ready))
            result.added += copy_chunk(apdb, ppdb, chunk, columns)
            result.chunks.append(chunk)
        result.seconds = time.perf_counter() - start
    return result


def copy_chunk(apdb: Apdb, ppdb: Ppdb, chunk: Chunk, columns: Columns) -> Counter[str]:
    """The caller must be the sole writer."""
    added: Counter[str] = Counter()
    with ppdb.transaction():
        copy = ledger.copies(ppdb, [chunk.id]).get(chunk.id)
        seen = ledger.seen_hashes(ppdb, chunk)
        is_first_copy = not copy and seen is None
        # Upstream's tool has copied just this state, so a row that differs is verification's business.
        is_adoption = bool(copy and copy.unique_id == chunk.unique_id and seen is None)
        reading = ledger.Reading(seen if copy else None)
        contested = []
        with apdb.snapshot():
            taken = _copy_directly(apdb, ppdb, chunk, columns, reading) if is_first_copy else []
            for table in DIA_TABLES:
                if table in taken:
                    added[table.name] = reading.count(table.name)
                    continue
                staged = StagedRows(ppdb, chunk.id, table, columns[table])
                staged.copy(reading.new_rows(table.name, apdb.rows(chunk, table, columns[table])))
                added[table.name], present = staged.add()
                if present and not (apdb.is_live or is_adoption):
                    contested.append(staged)
            records.stage_records(ppdb, reading.records(apdb.update_records(chunk)))
        added[UPDATES] = records.store_staged_records(ppdb, chunk.id)
        settle(ppdb, source_is_live=apdb.is_live)
        for staged in contested:
            quarantine_rivals(apdb, staged)
        gained_rows = any(added[table.name] for table in DIA_TABLES)
        ledger.record(ppdb, chunk, reading, is_new_copy=gained_rows or not is_adoption)
    return added


def _copy_directly(
    apdb: Apdb, ppdb: Ppdb, chunk: Chunk, columns: Columns, reading: ledger.Reading
) -> list[DiaTable]:
    """Returns the tables of which the PPDB took every row. Of the others it has taken none."""
    taken = []
    readings = _overlapping([apdb.rows(chunk, table, columns[table]) for table in DIA_TABLES])
    for table, pages in zip(DIA_TABLES, readings, strict=True):
        try:
            with ppdb.connection.transaction():
                copy_directly(ppdb, table, columns[table], reading.new_rows(table.name, pages))
            taken.append(table)
        except postgres.REFUSED_DATA:
            deque(pages, maxlen=0)  # a SQL APDB serves one reading at a time
    return taken


def _overlapping(readings: Sequence[Iterator[list[bytes]]]) -> list[Iterator[list[bytes]]]:
    """Each starts the next as it ends, so that the APDB works while the PPDB stores the last pages."""
    first_page: list[list[bytes]] = []

    def pages(this: Iterator[list[bytes]], following: Iterable[list[bytes]]) -> Iterator[list[bytes]]:
        if first_page:
            yield first_page.pop()
        yield from this
        first_page.extend(islice(following, 1))

    return list(map(pages, readings, [*readings[1:], ()]))
