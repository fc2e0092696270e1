"""Writing a file so that readers see the earlier one or the whole new one."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields the path to write to."""
    with tempfile.TemporaryDirectory(prefix=".unfinished", dir=path.parent) as scratch:
        unfinished = Path(scratch, path.name)
        yield unfinished
        unfinished.replace(path)
