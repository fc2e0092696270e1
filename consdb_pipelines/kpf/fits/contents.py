"""What is asked of a file, what both readers answer, and how much either will read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from consdb_pipelines.errors import BadFileError

PRIMARY = "PRIMARY"
BLOCK_BYTES = 2880
# Real files reach 1,200 cards in a header, 43 HDUs, and 20 kB in a table that is read.
MAX_HEADER_CARDS = 36_000
MAX_HDUS = 1000
MAX_TABLE_BYTES = 10_000_000


@dataclass(frozen=True, eq=False)
class Wanted:
    """Cards and table columns of one HDU. Cards are named in upper case, and columns match in any."""

    extension: str
    cards: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    or_last_unnamed: bool = False  # a table at the end of the file with no name and all these columns


@dataclass(frozen=True)
class Garbled:
    """A card's value that does not follow the standard."""

    text: str


@dataclass(frozen=True)
class Hdu:
    """A card without a value is None. What the file lacks is left out."""

    cards: Mapping[str, object] = field(default_factory=dict)
    columns: Mapping[str, Sequence[object]] = field(default_factory=dict)


Contents: TypeAlias = dict[str, Hdu]


class NotUnderstoodError(Exception):
    """The fast reader met something that it leaves to astropy."""


def require_whole(size: int, needed: int) -> None:
    if size < needed:
        raise BadFileError(f"is truncated: it has {size:,} bytes, and its headers call for {needed:,}")


def require_only_padding(descriptor: int, end: int) -> None:
    """Some writers add zeros after the last HDU. A long run of them is a copy that has not been filled in."""
    rest = os.pread(descriptor, BLOCK_BYTES + 1, end)
    if len(rest) > BLOCK_BYTES or any(rest):
        raise BadFileError(f"is truncated or damaged: no whole HDU begins at byte {end:,}, where one should")


def require_few_hdus(count: int) -> None:
    if count > MAX_HDUS:
        raise BadFileError(f"has more HDUs than the limit of {MAX_HDUS:,}")


def require_small_table(extension: str, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise BadFileError(
            f"has a {extension} table of {size:,} bytes, over the limit of {MAX_TABLE_BYTES:,}"
        )
