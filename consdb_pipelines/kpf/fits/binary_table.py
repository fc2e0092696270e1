"""Chosen columns of a binary table of plain numbers and text."""

import re
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache

from consdb_pipelines.kpf.fits.cards import Header
from consdb_pipelines.kpf.fits.contents import NotUnderstoodError

_FORM = re.compile(r"([1-9]\d{,5})?([LBIJKAEDCM])")
_BYTES = {"L": 1, "B": 1, "I": 2, "J": 4, "K": 8, "A": 1, "E": 4, "D": 8, "C": 8, "M": 16}
_NUMBERS = {"B": "B", "I": "h", "J": "i", "K": "q", "E": "f", "D": "d"}
_MAX_FIELDS = 999


@lru_cache(maxsize=64)
def _numbered(count: int, *prefixes: str) -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for prefix in prefixes for number in range(1, count + 1))


def read_columns(
    header: Header, names: Sequence[str], read_data: Callable[[], bytes]
) -> dict[str, Sequence[object]]:
    sizes = header.values(("TFIELDS", "NAXIS1", "PCOUNT"))
    count = sizes.get("TFIELDS")
    if type(count) is not int or not 0 <= count <= _MAX_FIELDS or sizes.get("PCOUNT"):
        raise NotUnderstoodError
    described = list(header.values(_numbered(count, "TTYPE", "TFORM")).values())
    if len(described) < 2 * count or header.values(_numbered(count, "TSCAL", "TZERO", "TNULL", "TDIM")):
        raise NotUnderstoodError
    layout, found = _row_layout(tuple(described[:count]), tuple(described[count:]), tuple(names))
    if layout.size != sizes.get("NAXIS1"):
        raise NotUnderstoodError
    if not found:
        return {}
    columns = list(zip(*layout.iter_unpack(read_data()), strict=True)) or [()] * len(found)
    return {name: _decoded(cells) for name, cells in zip(found, columns, strict=True)}


@lru_cache(maxsize=64)
def _row_layout(
    titles: tuple[object, ...], forms: tuple[object, ...], names: tuple[str, ...]
) -> tuple[struct.Struct, list[str]]:
    """How to unpack the wanted columns and skip the rest, and the wanted names in the file's order."""
    upper = [title.upper() for title in titles if isinstance(title, str) and title]
    if len(set(upper)) < len(titles):
        raise NotUnderstoodError
    wanted = {name.upper(): name for name in names}
    layout = ">"
    for title, form in zip(upper, forms, strict=True):
        if not (parts := _FORM.fullmatch(str(form))):
            raise NotUnderstoodError
        repeat, kind = int(parts[1] or 1), parts[2]
        if title not in wanted:
            layout += f"{repeat * _BYTES[kind]}x"
        elif kind == "A":
            layout += f"{repeat}s"
        elif kind in _NUMBERS and repeat == 1:
            layout += _NUMBERS[kind]
        else:
            raise NotUnderstoodError
    return struct.Struct(layout), [wanted[title] for title in upper if title in wanted]


def _decoded(cells: Sequence[bytes]) -> Sequence[object]:
    if not (cells and isinstance(cells[0], bytes)):
        return list(cells)
    return [cell.rstrip(b"\0").decode("ascii", "replace").rstrip() for cell in cells]
