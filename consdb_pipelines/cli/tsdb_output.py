"""The TSDB's results for a person at a terminal."""

from collections.abc import Iterable

from consdb_pipelines.kpf import folders, problems
from consdb_pipelines.kpf.ingestion import Outcome
from consdb_pipelines.kpf.settings import Roots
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
