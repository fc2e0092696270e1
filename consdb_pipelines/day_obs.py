"""Observing days: noon UTC to noon UTC, named by the integer YYYYMMDD of the first noon."""

import re
from datetime import UTC, date, datetime, timedelta

from consdb_pipelines.errors import UsageError

ROLLOVER_HOUR_UTC = 12
# A century: a longer range is a typing mistake.
MAX_RANGE_DAYS = 36_525

_SPELLING = re.compile(r"([12]\d{3})(-?)(\d\d)\2(\d\d)", re.ASCII)


def parse(text: str) -> int:
    """Read `20260519` or `2026-05-19`."""
    match = _SPELLING.fullmatch(text.strip())
    if not match:
        raise UsageError(f"{text!r} is not a day: write it as 20260519 or 2026-05-19")
    try:
        return from_date(date(int(match[1]), int(match[3]), int(match[4])))
    except ValueError as error:
        raise UsageError(f"{text!r} is not a day in the calendar: {error}") from None


def from_date(day: date) -> int:
    return day.year * 10_000 + day.month * 100 + day.day


def to_date(day_obs: int) -> date:
    return date(day_obs // 10_000, day_obs // 100 % 100, day_obs % 100)


def shift(day_obs: int, days: int) -> int:
    return from_date(to_date(day_obs) + timedelta(days=days))


def containing(moment: datetime) -> int:
    """The night in progress at a time-zone-aware moment."""
    return from_date((moment.astimezone(UTC) - timedelta(hours=ROLLOVER_HOUR_UTC)).date())


def last_finished(moment: datetime | None = None) -> int:
    """The latest night that had ended by that moment, or by now."""
    return shift(containing(moment or datetime.now(UTC)), -1)


def span(first: int, last: int) -> list[int]:
    """Every night from first to last, inclusive."""
    days = (to_date(last) - to_date(first)).days
    if days < 0:
        raise UsageError(f"the last day, {last}, is before the first, {first}")
    if days >= MAX_RANGE_DAYS:
        raise UsageError(f"{first} to {last} is more than {MAX_RANGE_DAYS} nights: check the years")
    return [shift(first, offset) for offset in range(days + 1)]
