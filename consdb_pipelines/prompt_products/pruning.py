"""Deleting replica chunks from the APDB, each only once its copy is proven."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from consdb_pipelines.prompt_products import quarantine
from consdb_pipelines.prompt_products.apdb.source import Apdb
from consdb_pipelines.prompt_products.chunks import Chunk, tai_now
from consdb_pipelines.prompt_products.ppdb import ledger
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.replication import Columns, shared_columns
from consdb_pipelines.prompt_products.verification import verify_chunk


@dataclass(frozen=True)
class Decision:
    chunk: int
    kept_because: list[str] = field(default_factory=list)  # empty if it was, or would be, deleted
    needs_attention: bool = False


def prune(apdb: Apdb, ppdb: Ppdb, after_days: float, *, delete: bool) -> Iterator[Decision]:
    """Decide on each chunk that was copied long enough ago. Without `delete`, this is the plan."""
    columns = shared_columns(apdb, ppdb)
    for chunk in apdb.chunks():
        with ppdb.sole_writer():
            copy = ledger.copies(ppdb, [chunk.id]).get(chunk.id)
            if not copy or tai_now() - copy.replica_time < timedelta(days=after_days):
                continue
            decision = _decide(apdb, ppdb, chunk, columns, delete)
        yield decision


def _decide(apdb: Apdb, ppdb: Ppdb, chunk: Chunk, columns: Columns, delete: bool) -> Decision:
    if not (entry := ledger.current_entries(ppdb, [chunk]).get(chunk.id)):
        return Decision(chunk.id, ["replication has yet to read it as it is now"])
    if any(held := quarantine.count(ppdb, quarantine.Selection(chunk=chunk.id))):
        return Decision(chunk.id, [str(held)], needs_attention=True)
    # Between its last reading and this verification. Half way, it allows most for clocks that differ.
    proven_until = entry.read_at + (datetime.now(UTC) - entry.read_at) / 2
    if faults := verify_chunk(apdb, ppdb, chunk, columns).faults:
        return Decision(chunk.id, faults, needs_attention=True)
    if delete:
        # The proof is committed first. If the deletion is cut short, the next run finishes it.
        ledger.note_proof(ppdb, chunk)
        if not apdb.delete(chunk, proven_until):
            return Decision(chunk.id, ["it was written to while it was being verified"])
    return Decision(chunk.id)
