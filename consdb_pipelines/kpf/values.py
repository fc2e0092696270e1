"""Values from files as the types of their columns. None is absent, and ValueError is bad."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from consdb_pipelines.kpf.fits.contents import Garbled

# An index entry cannot be much longer.
MAX_TEXT_LENGTH = 2000

_ABSENT = frozenset({"", "none", "nan", "-nan", "+nan"})
_WORDS = dict.fromkeys(("1", "true", "t", "yes", "y", "open"), True) | dict.fromkeys(
    ("0", "false", "f", "no", "n", "closed"), False
)
_SEXAGESIMAL = re.compile(r"([-+]?)(\d{1,3})[: ]([0-5]?\d)[: ]((?:[0-5]?\d|60)(?:\.\d*)?)", re.ASCII)
_INT4_LIMIT = 2**31


def _is_absent(value: object) -> bool:
    text = value.text if isinstance(value, Garbled) else value
    return text.strip().lower() in _ABSENT if isinstance(text, str) else text is None or text != text


def to_float(value: object) -> float | None:
    if _is_absent(value):
        return None
    # Python alone would read 1_0 as ten.
    if type(value) in (float, int) or (isinstance(value, str) and "_" not in value):
        try:
            return float(value)  # type: ignore[arg-type]
        except ValueError:
            pass
    raise ValueError("is not a number")


def to_int(value: object) -> int | None:
    number = to_float(value)
    if number is not None and not (number.is_integer() and -_INT4_LIMIT <= number < _INT4_LIMIT):
        raise ValueError("is not a whole number of 32 bits")
    return None if number is None else int(number)


def to_bool(value: object) -> bool | None:
    if isinstance(value, int):
        return bool(value)
    if isinstance(value, str) and (word := value.strip().lower()) in _WORDS:
        return _WORDS[word]
    if _is_absent(value):
        return None
    raise ValueError("is neither true nor false")


def to_text(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, Garbled):
        raise ValueError("is not a valid FITS value")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if "\0" in text or len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"holds a NUL, or more than {MAX_TEXT_LENGTH} characters")
    return text


def to_time(value: object) -> datetime | None:
    """In UTC, without a zone."""
    if _is_absent(value):
        return None
    try:
        moment = datetime.fromisoformat(value.strip() if isinstance(value, str) else "")
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise ValueError("is not an ISO date and time") from None


def to_angle(value: object) -> float | None:
    """A sexagesimal or decimal angle, in the unit of its first field."""
    if not (isinstance(value, str) and (parts := _SEXAGESIMAL.fullmatch(value.strip()))):
        return to_float(value)
    size = int(parts[2]) + int(parts[3]) / 60 + float(parts[4]) / 3600
    return -size if parts[1] == "-" else size


CONVERTERS: dict[str, Callable[[object], object]] = {
    "float": to_float,
    "int": to_int,
    "bool": to_bool,
    "string": to_text,
    "datetime": to_time,
}
