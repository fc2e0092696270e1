"""What expiry did, or would do, with one table."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from consdb_pipelines.prompt_products.tables import DIA_FORCED_SOURCE, DIA_SOURCE, DiaTable

EXPIRING = (DIA_SOURCE, DIA_FORCED_SOURCE)
BATCH_ROWS = 20_000
_EXAMPLES = 3

Key: TypeAlias = tuple[int, ...]
# Which of these keys the PPDB lacks.
Lacking: TypeAlias = Callable[[DiaTable, Sequence[Key]], set[Key]]


@dataclass
class Expired:
    name: str
    removed: int = 0
    kept: int = 0  # the rows that the PPDB lacks, and on Cassandra the rest of their partitions
    lacking: int = 0
    examples: list[str] = field(default_factory=list)
    remark: str = ""

    def note_lacking(self, table: DiaTable, keys: Collection[Key]) -> None:
        self.lacking += len(keys)
        for key in sorted(keys)[: _EXAMPLES - len(self.examples)]:
            self.examples.append(" ".join(f"{n}={value}" for n, value in zip(table.key, key, strict=True)))

    def describe(self, *, done: bool) -> str:
        if self.remark:
            return self.remark
        text = f"{self.removed} old rows {'removed' if done else 'would be removed'}"
        if self.kept:
            text += f", {self.kept} kept"
        if self.lacking:
            text += f": the PPDB lacks {self.lacking}, such as {'; '.join(self.examples)}"
        return text
