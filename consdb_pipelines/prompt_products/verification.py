"""Comparing chunks with the PPDB cell by cell, and repairing what differs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC

from consdb_pipelines.prompt_products import quarantine
from consdb_pipelines.prompt_products.apdb.source import Apdb
from consdb_pipelines.prompt_products.backlog import survey
from consdb_pipelines.prompt_products.chunks import Chunk, ids_of_night
from consdb_pipelines.prompt_products.comparison import Comparison, Differences
from consdb_pipelines.prompt_products.ppdb import ledger, records
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.ppdb.rows import StagedRows
from consdb_pipelines.prompt_products.ppdb.settling import settle
from consdb_pipelines.prompt_products.replication import Columns, replicate, shared_columns
from consdb_pipelines.prompt_products.tables import DIA_TABLES, UPDATES
from consdb_pipelines.settings import Waits
from consdb_pipelines.wording import counted


@dataclass
class Verdict:
    chunk: int
    summary: str
    rows: int = 0
    is_proven: bool = False
    is_in_progress: bool = False
    faults: list[str] = field(default_factory=list)  # each names its table
    repaired: list[str] = field(default_factory=list)


def verify(
    apdb: Apdb, ppdb: Ppdb, waits: Waits, *, day_obs: int | None = None, repair: bool = False
) -> Iterator[Verdict]:
    """Every chunk still in the APDB. For one night, also what is on record of its deleted chunks."""
    columns = shared_columns(apdb, ppdb)
    if repair:
        replicate(apdb, ppdb, waits)
    backlog = survey(apdb, ppdb, waits, recount_seconds=0)
    chunks = [chunk for chunk in apdb.chunks() if day_obs in (None, chunk.day_obs)]
    copied = ledger.copies(ppdb, [chunk.id for chunk in chunks])
    if day_obs:
        yield from _recorded_verdicts(ppdb, day_obs, chunks)
    for chunk in chunks:
        if chunk.id in copied and chunk not in backlog.too_young:
            with ppdb.sole_writer():
                verdict = verify_chunk(apdb, ppdb, chunk, columns, repair=repair)
            yield verdict
        elif chunk in backlog.ready:
            yield Verdict(
                chunk.id, "not copied", faults=["all tables: the chunk is ready but has not been copied"]
            )
        else:
            yield Verdict(chunk.id, "still being written", is_in_progress=True)


def verify_chunk(apdb: Apdb, ppdb: Ppdb, chunk: Chunk, columns: Columns, *, repair: bool = False) -> Verdict:
    """The caller must be the sole writer."""
    verdict, reading = Verdict(chunk.id, ""), ledger.Reading()
    is_ours = ledger.seen_hashes(ppdb, chunk) is not None
    with ppdb.transaction():
        records.stage_records(ppdb, apdb.update_records(chunk))
        # Records that upstream's tool applied are not on file until replication adopts the chunk.
        if is_ours and (unknown := records.count_unknown_staged_records(ppdb)):
            (verdict.repaired if repair else verdict.faults).append(
                f"{UPDATES}: {counted(unknown, 'record')} not applied"
            )
            if repair:
                records.store_staged_records(ppdb, chunk.id)
                settle(ppdb, source_is_live=apdb.is_live)
        for table in DIA_TABLES:
            staged = StagedRows(ppdb, chunk.id, table, columns[table])
            staged.copy(reading.new_rows(table.name, apdb.rows(chunk, table, columns[table])))
            verdict.rows += reading.count(table.name)
            if (comparison := Comparison(apdb, staged)) and repair:
                verdict.repaired.append(_describe(table.name, comparison.summary()))
                comparison = _repair(apdb, staged, comparison)
            if comparison:
                verdict.faults.append(_describe(table.name, comparison.summary()))
        verdict.faults += _held_rows(ppdb, chunk)
        verdict.is_proven = not verdict.faults
        verdict.summary = f"{counted(verdict.rows, 'row')} {'match' if verdict.is_proven else 'compared'}"
        ledger.note_verification(ppdb, chunk, verdict.is_proven)
    return verdict


def _repair(apdb: Apdb, staged: StagedRows, comparison: Comparison) -> Comparison:
    """Missing rows first, since their neighbours' validity depends on them. Returns what is left."""
    comparison.keep_only_differing_rows()
    staged.add()
    settle(staged.ppdb, source_is_live=apdb.is_live)
    Comparison(apdb, staged).restore_changed_cells()
    return Comparison(apdb, staged)


def _describe(table: str, found: Differences) -> str:
    return f"{table}: {found.missing} missing, {found.changed} changed ({'; '.join(found.examples)})"


def _held_rows(ppdb: Ppdb, chunk: Chunk) -> list[str]:
    held = Counter(
        item.table
        for item in quarantine.held(ppdb, quarantine.Selection(chunk=chunk.id))
        if item.kind == "row"
    )
    return [f"{table}: {counted(rows, 'row')} in quarantine" for table, rows in held.items()]


def _recorded_verdicts(ppdb: Ppdb, day_obs: int, present: list[Chunk]) -> Iterator[Verdict]:
    entries, copied = ledger.history(ppdb, ids_of_night(day_obs))
    states, ids = {(chunk.id, chunk.unique_id) for chunk in present}, {chunk.id for chunk in present}
    for entry in entries:
        if (
            entry.verified_at
            and (entry.chunk, entry.unique_id) not in states
            and (entry.proved or entry.chunk not in ids)
        ):
            contents = ledger.contents(ppdb, entry)
            rows = sum(part["rows"] for name, part in contents.items() if name != UPDATES)
            checksums = ", ".join(f"{name} {part['checksum']}" for name, part in contents.items())
            when = f"{entry.verified_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
            summary = f"pruned; {counted(rows, 'row')} matched on {when} (checksums: {checksums})"
            yield Verdict(entry.chunk, summary, rows, is_proven=True)
    accounted = ids | {entry.chunk for entry in entries if entry.verified_at}
    yield from (
        Verdict(number, "deleted by another tool before it was verified")
        for number in copied
        if number not in accounted
    )
