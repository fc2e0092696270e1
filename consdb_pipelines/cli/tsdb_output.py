"""The TSDB's results for a person at a terminal."""

from collections.abc import Iterable

from consdb_pipelines.kpf import folders, problems
from consdb_pipelines.kpf.ingestion import Outcome, open_tsdb
from consdb_pipelines.kpf.settings import Roots
from consdb_pipelines.kpf.summary import summarise
from consdb_pipelines.wording import counted


def print_outcome(outcome: Outcome) -> None:
    strays = f", {counted(outcome.strays, 'stray')} skipped" if outcome.strays else ""
    print(
        f"{outcome.datecode}: {counted(outcome.observations, 'observation')}, {outcome.read} read, "
        f"{counted(len(outcome.problems), 'problem')}{strays}",
        flush=True,
    )
    print_problems(outcome.problems)


def print_problems(found: Iterable[problems.Problem]) -> None:
    for place, cause in problems.listing(found):
        print(f"  {place}\n    {cause}")


def print_root_strays(roots: Roots) -> None:
    if strays := sum(folders.list_root(root)[1] for root in set(roots.values())):
        print(f"Beside the night folders: {counted(strays, 'stray')} skipped")


def print_findings() -> None:
    """What the TSDB that the settings name holds for each night, oldest first."""
    with open_tsdb() as tsdb:
        for night in reversed(tsdb.nights()):
            summary = summarise(tsdb.connection, night)
            sources = ", ".join(f"{count} {source}" for source, count in summary.by_source.most_common())
            print(
                f"kpf {night}: {counted(summary.by_source.total(), 'observation')} ({sources or 'none yet'})"
            )
            for level, obs_ids in summary.missing.items():
                print(f"  no {level} file for {counted(len(obs_ids), 'observation')}")
            for flag, obs_ids in summary.qc_failures.items():
                print(f"  {flag.name} failed for {counted(len(obs_ids), 'observation')}")
            print_problems(problems.recorded(tsdb.connection, night))
