"""A reader that seeks from header to header. It visits them all, because that shows a truncated file."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from consdb_pipelines.errors import BadFileError
from consdb_pipelines.kpf.fits import binary_table, contents
from consdb_pipelines.kpf.fits.cards import CARD_BYTES, Header
from consdb_pipelines.kpf.fits.contents import (
    BLOCK_BYTES,
    MAX_HEADER_CARDS,
    PRIMARY,
    Contents,
    Hdu,
    NotUnderstoodError,
    Wanted,
)

_END = b"END".ljust(CARD_BYTES)
_LAYOUT_CARDS = 8
_ODD_END = re.compile(rb"END[^A-Z0-9_-]")
# After a value, which ends in column 30 or for XTENSION in 20: blanks, and perhaps a comment.
_REST, _LONGER_REST = rb"(?= {50}| {,49}/).{50}", rb"(?= {60}| {,59}/).{60}"
_NUMBER = rb"= ([ \d]{19}\d)" + _REST
_DEPTH = rb"BITPIX  = {18}(?:  (8)| (16|32|64)|-(32|64))" + _REST
# The cards that give the size of an HDU, in the order and columns that the standard fixes.
_PRIMARY_START = re.compile(rb"SIMPLE  = {20}T%b%bNAXIS   = {20}0%b" % (_REST, _DEPTH, _REST), re.DOTALL)
_EXTENSION_START = re.compile(
    rb"XTENSION= '(IMAGE   |BINTABLE)'%b%bNAXIS   = {20}([0-3])%b" % (_LONGER_REST, _DEPTH, _REST)
    + b"".join(rb"(?:NAXIS%d  %b)?" % (axis, _NUMBER) for axis in (1, 2, 3))
    + rb"PCOUNT  %bGCOUNT  = {20}1%b" % (_NUMBER, _REST),
    re.DOTALL,
)


class _Place(NamedTuple):
    header: bytes
    is_table: bool
    data_start: int
    data_bytes: int


def read(path: Path, wanted: Sequence[Wanted]) -> Contents:
    """The wanted parts of a file, as astropy reads them."""
    try:
        try:
            return read_plain(path, wanted)
        except NotUnderstoodError:
            from consdb_pipelines.kpf.fits import reference  # astropy is slow to import

            return reference.read(path, wanted)
    except OSError as error:
        raise BadFileError(f"cannot be read: {error.strerror}") from None


def read_plain(path: Path, wanted: Sequence[Wanted]) -> Contents:
    pending = {part.extension: part for part in wanted}
    found: Contents = {}
    descriptor = os.open(path, os.O_RDONLY)
    try:
        name = None
        for number, place in enumerate(_places(descriptor)):
            contents.require_few_hdus(number + 1)
            if pending:
                name = _name(place.header) if number else PRIMARY
                if part := pending.pop(name, None):
                    found[name] = _extract(descriptor, place, part)
        for part in pending.values():
            if part.or_last_unnamed and name == "":
                last = _extract(descriptor, place, part)
                if len(last.columns) == len(part.columns):
                    found[part.extension] = last
    finally:
        os.close(descriptor)
    return found


def _places(descriptor: int) -> Iterator[_Place]:
    size, start = os.fstat(descriptor).st_size, 0
    if os.pread(descriptor, 6, 0) != b"SIMPLE":
        raise BadFileError("is not a FITS file: it does not begin with SIMPLE" if size else "is empty")
    while start < size:
        if (header := _read_header(descriptor, start)) is None:
            contents.require_only_padding(descriptor, start)
            return
        if start:
            is_table, data_bytes = _measure(header[: _LAYOUT_CARDS * CARD_BYTES])
        elif _PRIMARY_START.match(header):
            is_table, data_bytes = False, 0
        else:
            raise NotUnderstoodError
        data_start = start + _padded(len(header) + CARD_BYTES)
        start = data_start + _padded(data_bytes)
        contents.require_whole(size, start)
        yield _Place(header, is_table, data_start, data_bytes)


def _padded(length: int) -> int:
    return length + -length % BLOCK_BYTES


def _read_header(descriptor: int, start: int) -> bytes | None:
    """The cards before END, or None if there are only zeros."""
    # Most extensions have one block of cards, and the rest have tens.
    for blocks in (1, 36, MAX_HEADER_CARDS * CARD_BYTES // BLOCK_BYTES)[0 if start else 1 :]:
        text = os.pread(descriptor, blocks * BLOCK_BYTES, start)
        if start and not any(text[:CARD_BYTES]):
            if any(os.pread(descriptor, BLOCK_BYTES + 1, start)):
                raise NotUnderstoodError
            return None
        initials, card = text[::CARD_BYTES], -1
        while (card := initials.find(b"E", card + 1)) >= 0:
            if text.startswith(_END, card * CARD_BYTES):
                return text[: card * CARD_BYTES]
            if _ODD_END.match(text, card * CARD_BYTES):
                raise NotUnderstoodError
        if len(text) < blocks * BLOCK_BYTES:
            raise BadFileError(f"is truncated: it ends inside a header, after {start + len(text):,} bytes")
    raise BadFileError(f"has a header with no END within the limit of {MAX_HEADER_CARDS:,} cards")


# Every file of a level has much the same extensions.
@lru_cache(maxsize=256)
def _measure(header: bytes) -> tuple[bool, int]:
    """Whether an extension is a table, and the size of its data."""
    if not (start := _EXTENSION_START.match(header)):
        raise NotUnderstoodError
    kind, bits_8, whole_bits, float_bits, dimensions, *axes, heap = start.groups()
    try:
        lengths = [int(length) for length in axes[: int(dimensions)]]
        heap_bytes = int(heap)
    except (TypeError, ValueError):
        raise NotUnderstoodError from None
    cells = math.prod(lengths) + heap_bytes if lengths else 0
    return kind == b"BINTABLE", cells * int(bits_8 or whole_bits or float_bits) // 8


def _name(header: bytes) -> str:
    start = header.find(b"EXTNAME ")
    if start < 0 or start % CARD_BYTES or header.startswith(b"CONTINUE", start + CARD_BYTES):
        return _name_among(header)
    return _name_on(header[start : start + CARD_BYTES])


@lru_cache(maxsize=256)
def _name_on(card: bytes) -> str:
    return _name_among(card)


def _name_among(cards: bytes) -> str:
    name = Header(cards).values(("EXTNAME",)).get("EXTNAME", "")
    if not isinstance(name, str):
        raise NotUnderstoodError
    return name.strip().upper()


def _extract(descriptor: int, place: _Place, part: Wanted) -> Hdu:
    def read_data() -> bytes:
        contents.require_small_table(part.extension, place.data_bytes)
        data = os.pread(descriptor, place.data_bytes, place.data_start)
        contents.require_whole(place.data_start + len(data), place.data_start + place.data_bytes)
        return data

    header = Header(place.header)
    has_columns = part.columns and place.is_table
    columns = binary_table.read_columns(header, part.columns, read_data) if has_columns else {}
    return Hdu(header.values(part.cards), columns)
