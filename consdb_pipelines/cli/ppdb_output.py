"""Replication's results as text."""

from collections.abc import Iterable

from consdb_pipelines.prompt_products import quarantine
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.replication import Replicated
from consdb_pipelines.prompt_products.verification import Verdict
from consdb_pipelines.wording import counted, one_line


def print_replicated(result: Replicated) -> None:
    if result.chunks:
        added = ", ".join(f"{count} {name}" for name, count in result.added.items()) or "nothing new"
        chunks, rate = counted(len(result.chunks), "chunk"), result.rate(result.added.total())
        print(f"Copied {chunks} in {result.seconds:.1f} s, {rate} rows/s: {added}.")
    else:
        print("No chunk is ready to be copied.")
    if result.too_young:
        print(f"Not ready, because written to lately: {counted(result.too_young, 'chunk')}.")


def print_held(ppdb: Ppdb) -> quarantine.Counts:
    held = quarantine.count(ppdb, quarantine.Selection())
    if any(held):
        print(f"{held}: see `consdb-pipelines ppdb quarantine`.")
    return held


def print_verdicts(verdicts: Iterable[Verdict]) -> bool:
    """Returns whether all are proven, other than those still being written."""
    chunks = proven = faulty = in_progress = 0
    for verdict in verdicts:
        print(f"chunk {verdict.chunk}: {verdict.summary}", flush=True)
        for line in [*(f"repaired {text}" for text in verdict.repaired), *verdict.faults]:
            print(f"  chunk {verdict.chunk} {one_line(line)}")
        chunks, proven, faulty = chunks + 1, proven + verdict.is_proven, faulty + bool(verdict.faults)
        in_progress += verdict.is_in_progress
    outcome = f"{proven} proven, {faulty} with faults" if chunks else "there was nothing to compare"
    print(f"{counted(chunks, 'chunk')}: {outcome}.")
    return proven + in_progress == chunks
