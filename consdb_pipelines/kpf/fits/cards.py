"""The values of chosen cards, parsed without looking at the others."""

import re
import sys
from collections.abc import Iterable
from functools import lru_cache

from consdb_pipelines.kpf.fits.contents import NotUnderstoodError

CARD_BYTES = 80

# Strings with a quote or a colon have special meanings, which are left to astropy.
_PLAIN_VALUE = re.compile(
    rb"= ++(?:([-+]?+(?:\d++\.\d*+|\.\d++)(?:[Ee][-+]?\d++)?+)|([-+]?\d++)|([TF])"
    rb"|'([ -&(-9;-~]*(?::(?! )[ -&(-9;-~]*)*)'(?!.*')) *+(?:/|\Z)",
    re.DOTALL,
)
_FLOAT, _INTEGER, _LOGICAL = 1, 2, 3
_NAME_CHARACTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_- "


def _code(name: str) -> int:
    """The eight bytes of a name as one number, in which form a header's names can be listed at once."""
    return int.from_bytes(name.encode().ljust(8), sys.byteorder)


@lru_cache(maxsize=256)
def _codes(names: tuple[str, ...]) -> list[tuple[str, int]]:
    return [(name, _code(name)) for name in names]


class Header:
    def __init__(self, text: bytes) -> None:
        """`text` is the cards before END."""
        self._text = text
        names = memoryview(text).cast("Q")[:: CARD_BYTES // 8]
        spelt = names.tobytes()
        indented = spelt[::8].count(b" ") > names.tolist().count(_code("")) if b" " in spelt[::8] else False
        if indented or spelt.translate(None, _NAME_CHARACTERS) or not text.isascii():
            raise NotUnderstoodError
        # Backwards, so that the first of a repeated keyword wins.
        self._starts = dict(
            zip(names[::-1].tolist(), range(len(text) - CARD_BYTES, -1, -CARD_BYTES), strict=True)
        )

    def values(self, names: tuple[str, ...]) -> dict[str, object]:
        if _code("HIERARCH") in self._starts:
            self._require_no_long_form_of(names)
        text, starts, match = self._text, self._starts, _PLAIN_VALUE.match
        continued = _code("CONTINUE") in starts
        found: dict[str, object] = {}
        for name, code in _codes(names):
            if (start := starts.get(code)) is None:
                continue
            end = start + CARD_BYTES
            plain = match(text, start + 8, end)
            if not plain or (continued and text.startswith(b"CONTINUE", end)):
                found[name] = self._ask_astropy(start)
            elif (kind := plain.lastindex) == _FLOAT:
                found[name] = float(plain[kind])
            elif kind == _INTEGER:
                found[name] = int(plain[kind])
            else:
                found[name] = plain[kind] == b"T" if kind == _LOGICAL else plain[4].decode().rstrip()
        return found

    def _require_no_long_form_of(self, names: Iterable[str]) -> None:
        long_forms = re.findall(rb"HIERARCH([^=]{,72})=", self._text)
        if not {name.decode().strip().upper() for name in long_forms}.isdisjoint(names):
            raise NotUnderstoodError

    def _ask_astropy(self, start: int) -> object:
        from consdb_pipelines.kpf.fits import reference  # astropy is slow to import

        end = start + CARD_BYTES
        while self._text.startswith(b"CONTINUE", end):
            end += CARD_BYTES
        return reference.value_of_image(self._text[start:end])
