"""The reader that decides what a file means: astropy."""

import os
import warnings
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from astropy.io import fits

from consdb_pipelines.errors import BadFileError
from consdb_pipelines.kpf.fits import contents
from consdb_pipelines.kpf.fits.contents import PRIMARY, Contents, Garbled, Hdu, Wanted
from consdb_pipelines.wording import one_line


def read(path: Path, wanted: Sequence[Wanted]) -> Contents:
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            hdus = _all_hdus(fits.open(file, memmap=False, disable_image_compression=True), file.fileno())
            found = {part: _find(hdus, part) for part in wanted}
            return {part.extension: _extract(hdu, part) for part, hdu in found.items() if hdu is not None}
    except BadFileError:
        raise
    except Exception as error:  # a damaged file makes astropy raise errors of nearly every class
        raise BadFileError(f"is not valid FITS: {one_line(error):.200}") from None


# A night's files repeat the same long names of master files.
@lru_cache(maxsize=64)
def value_of_image(image: bytes) -> object:
    """The value of one card, given with its CONTINUE cards."""
    with warnings.catch_warnings(action="ignore"):
        return _value(fits.Card.fromstring(image.decode("ascii")))


def _value(card: Any) -> object:
    try:
        # `value` would turn text such as 'HD: 10700' into a number, and `rawvalue` respells that
        # number unless the keyword has been parsed first.
        _ = card.keyword
        value = card.rawvalue
    except (fits.VerifyError, ValueError):
        return Garbled(card._image[8:].removeprefix("=").partition("/")[0].strip())
    if isinstance(value, fits.Undefined):
        return None
    return value.rstrip() if isinstance(value, str) else value


def _all_hdus(opened: Any, descriptor: int) -> list[Any]:
    hdus: list[Any] = []
    end = 0
    for hdu in opened:
        hdus.append(hdu)
        contents.require_few_hdus(len(hdus))
        place = hdu.fileinfo()
        if place["datSpan"] < 0:
            raise BadFileError(f"is not valid FITS: HDU {len(hdus)} has a negative size")
        end = place["datLoc"] + place["datSpan"]
    contents.require_whole(os.fstat(descriptor).st_size, end)
    # astropy only warns of a header that it cannot read, and passes over the rest of the file.
    contents.require_only_padding(descriptor, end)
    return hdus


def _find(hdus: list[Any], part: Wanted) -> Any:
    if part.extension == PRIMARY:
        return hdus[0]
    for hdu in hdus[1:]:
        if hdu.name.strip().upper() == part.extension:
            return hdu
    last = hdus[-1]
    if part.or_last_unnamed and not last.name and len(_column_numbers(last, part)) == len(part.columns):
        return last
    return None


def _column_numbers(hdu: Any, part: Wanted) -> dict[str, int]:
    if not (part.columns and isinstance(hdu, fits.BinTableHDU | fits.TableHDU)):
        return {}
    names = [(name or "").upper() for name in hdu.columns.names]
    return {name: names.index(name.upper()) for name in part.columns if name.upper() in names}


def _extract(hdu: Any, part: Wanted) -> Hdu:
    cards: dict[str, object] = {}
    names = set(part.cards)
    for card in hdu.header.cards:
        if (name := card.rawkeyword.upper()) in names and name not in cards:
            cards[name] = _value(card)
    if numbers := _column_numbers(hdu, part):
        contents.require_small_table(part.extension, hdu.size)
    return Hdu(cards, {name: _cells(hdu, number) for name, number in numbers.items()})


def _cells(hdu: Any, number: int) -> list[object]:
    blank = hdu.columns[number].null
    cells = [None if cell == blank else cell for cell in hdu.data.field(number).tolist()]
    cells = [cell.decode("ascii", "replace") if isinstance(cell, bytes) else cell for cell in cells]
    return [cell.rstrip() if isinstance(cell, str) else cell for cell in cells]
