"""ConsDB's results for a person at a terminal."""

from collections.abc import Iterable

from consdb_pipelines.consdb.checking import Report, by_rule, group_by_detail
from consdb_pipelines.consdb.outcome import Outcome
from consdb_pipelines.consdb.problems import Problem
from consdb_pipelines.wording import counted


def print_report(report: Report) -> None:
    print(f"{report.instrument.name} {report.day_obs}: {report.summary}")
    for rule, violations in by_rule(report.violations).items():
        print(f"  {rule}")
        for seq_nums, detail in group_by_detail(violations):
            print(f"    seq_num {seq_nums}: {detail}")


def print_outcome(label: str, outcome: Outcome) -> None:
    print(f"{label}: {counted(outcome.files, 'file')}, {counted(len(outcome.problems), 'problem')}")
    for table, changes in outcome.changes.items():
        print(f"  {table}: {counted(changes.added, 'row')} added, {changes.updated} updated")
    print_problems(outcome.problems)


def print_problems(problems: Iterable[Problem]) -> None:
    for problem in problems:
        print(f"  {problem.file}\n    {problem.cause}")
