"""Writing FITS files quickly. Data that nobody reads is a hole, so a full-size file costs little disk."""

import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from consdb_pipelines.kpf.fits.contents import BLOCK_BYTES

_STRING_PIECE = 67


class Hdu(NamedTuple):
    header: bytes
    data: bytes | int = b""  # or the size of a hole


def card(name: str, value: object) -> str:
    if not isinstance(value, str):
        spelt = "FT"[value] if isinstance(value, bool) else repr(value).upper()
        return f"{name:<8}= {spelt:>20} / simulated".ljust(80)
    *pieces, last = [
        value[start : start + _STRING_PIECE] for start in range(0, len(value) or 1, _STRING_PIECE)
    ]
    quoted = [*(f"'{piece}&'" for piece in pieces), f"'{last:<8}'"]
    return "".join(
        f"{'CONTINUE  ' if number else f'{name:<8}= '}{piece}".ljust(80)
        for number, piece in enumerate(quoted)
    )


def cards(values: Mapping[str, object]) -> list[str]:
    return [card(name, value) for name, value in values.items()]


def filler(prefix: str, count: int) -> list[str]:
    """Cards that the TSDB has no use for."""
    return [card(f"{prefix}{number}", number / 7 if number % 2 else "unused") for number in range(count)]


def primary(images: Iterable[str]) -> Hdu:
    return Hdu(_header({"SIMPLE": True, "BITPIX": 8, "NAXIS": 0, "EXTEND": True}, images))


def image(name: str, shape: Sequence[int], bits: int = -64, more: Iterable[str] = ()) -> Hdu:
    axes = {f"NAXIS{number}": length for number, length in enumerate(shape, start=1)}
    layout = {"XTENSION": "IMAGE", "BITPIX": bits, "NAXIS": len(shape), **axes, "PCOUNT": 0, "GCOUNT": 1}
    return Hdu(_header(layout, [*more, card("EXTNAME", name)]), math.prod(shape or [0]) * abs(bits) // 8)


def table(
    name: str, forms: Mapping[str, str], rows: Sequence[Sequence[object]] | int = 0, more: Iterable[str] = ()
) -> Hdu:
    """`forms` are D or, for text, as in 35A. `rows` may be just their number."""
    row = struct.Struct(">" + "".join(forms.values()).replace("A", "s").replace("D", "d"))
    count = rows if isinstance(rows, int) else len(rows)
    layout = {"XTENSION": "BINTABLE", "BITPIX": 8, "NAXIS": 2, "NAXIS1": row.size, "NAXIS2": count}
    layout |= {"PCOUNT": 0, "GCOUNT": 1, "TFIELDS": len(forms)}
    columns = [
        card(f"{kind}{number}", text)
        for number, described in enumerate(forms.items(), start=1)
        for kind, text in zip(("TTYPE", "TFORM"), described, strict=True)
    ]
    data = count * row.size if isinstance(rows, int) else b"".join(row.pack(*cells) for cells in rows)
    return Hdu(_header(layout, [*more, *columns, *([card("EXTNAME", name)] if name else [])]), data)


def write(path: Path, hdus: Iterable[Hdu]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for header, data in hdus:
            file.write(header + (b"" if isinstance(data, int) else data))
            end = file.tell() + (data if isinstance(data, int) else 0)
            file.seek(end + -end % BLOCK_BYTES)
        file.truncate()


def _header(layout: Mapping[str, object], images: Iterable[str]) -> bytes:
    text = "".join([*cards(layout), *images, "END"])
    return text.ljust(len(text) + -len(text) % BLOCK_BYTES).encode()
