"""What a load did."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from consdb_pipelines.consdb.problems import Problem
from consdb_pipelines.staging import Changes

# Called with the number of files done, and the number in all.
Progress = Callable[[int, int], None]


@dataclass
class Outcome:
    files: int = 0
    changes: defaultdict[str, Changes] = field(default_factory=lambda: defaultdict(Changes))  # by table
    problems: list[Problem] = field(default_factory=list)

    def include(self, other: "Outcome") -> None:
        self.files += other.files
        self.problems += other.problems
        for table, changes in other.changes.items():
            self.changes[table] += changes
