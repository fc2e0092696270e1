"""Typed access to a header section's values."""

import math
from datetime import datetime, timedelta

MJD_ZERO = datetime(1858, 11, 17)
# A clock that was never set reads 1970, and nothing of Rubin's is that early or this late.
_PLAUSIBLE_YEARS = range(1990, 2100)


def to_mjd(moment: datetime) -> float:
    return (moment - MJD_ZERO) / timedelta(days=1)


class Cards:
    """Each getter returns the value of the first of its keywords that has one.

    Null, blank and NaN are no value. Neither is one of the wrong kind, which is noted in `complaints`.
    """

    def __init__(self, values: dict[str, object]) -> None:
        self.values = values
        self.complaints: list[str] = []

    def text(self, *keywords: str) -> str | None:
        for keyword in keywords:
            # PostgreSQL's text cannot hold NUL, which C programs leave as padding.
            value = self.values.get(keyword)
            if value is not None and value == value and (text := str(value).replace("\0", " ").strip()):
                return text
        return None

    def number(self, *keywords: str) -> float | None:
        for keyword in keywords:
            if (text := self.text(keyword)) is None:
                continue
            try:
                number = float(text)
            except ValueError:
                number = math.inf
            if math.isfinite(number):
                return number
            if math.isinf(number):
                self.complain(keyword, "a finite number")
        return None

    def integer(self, keyword: str) -> int | None:
        number = self.number(keyword)
        if number is None:
            return None
        if not number.is_integer() or abs(number) >= 2**31:
            self.complain(keyword, "a 32-bit integer")
            return None
        return int(number)

    def moment(self, *keywords: str) -> tuple[datetime, float] | None:
        """A time and its MJD, from keywords of either form."""
        for keyword in keywords:
            if (text := self.text(keyword)) is None:
                continue
            try:
                if keyword.startswith("MJD"):
                    mjd = float(text)
                    moment = MJD_ZERO + timedelta(days=mjd)
                else:
                    moment = datetime.fromisoformat(text.removesuffix("Z"))
                    mjd = to_mjd(moment)
            except (ValueError, OverflowError, TypeError):
                self.complain(keyword, "a time")
                continue
            if moment.year in _PLAUSIBLE_YEARS:
                return moment, mjd
        return None

    def complain(self, keyword: str, kind: str) -> None:
        self.complaints.append(f"{keyword} is {self.text(keyword)!r:.60}, not {kind}, and was left out")
