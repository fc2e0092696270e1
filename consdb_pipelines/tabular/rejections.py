"""A file's refused rows, gathered by cause so that a million of them make one short message."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from consdb_pipelines.wording import counted

EXAMPLES = 5


class Rejections:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}

    def add(self, cause: str, count: int, examples: Iterable[str]) -> None:
        """Only the first few examples are ever taken from the iterable."""
        if count:
            self._counts[cause] += count
            kept = self._examples.setdefault(cause, [])
            kept += islice(examples, EXAMPLES - len(kept))

    def messages(self) -> list[str]:
        return [
            f"{counted(count, 'row')} not loaded, {cause}: {'; '.join(self._examples[cause])}"
            + ("; ..." if count > EXAMPLES else "")
            for cause, count in self._counts.items()
        ]
