"""Reading the TOML file of known gaps. One fault anywhere refuses the whole file."""

import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from consdb_pipelines import day_obs, settings
from consdb_pipelines.consdb.acknowledgements import Acknowledgement, KnownGaps
from consdb_pipelines.consdb.instruments import INSTRUMENTS, Instrument
from consdb_pipelines.consdb.rules import rules_for
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.wording import one_line

MAX_BYTES = 1_000_000
MAX_REASON_LENGTH = 500
TABLE = "gap"

_KEYS = ("instrument", "rule", "days", "seq_nums", "detectors", "reason", "expires")
_DAY = r"\d{8}|\d{4}-\d\d-\d\d"
_NUMBER = r"\d{1,9}"
_Value = TypeVar("_Value")


class _FieldError(Exception):
    """The key is None for a fault of the whole entry."""

    def __init__(self, key: str | None, cause: object) -> None:
        super().__init__(cause)
        self.key = key


def known_gaps(instrument: Instrument, night: int) -> KnownGaps:
    try:
        entries = [entry for entry in read_acknowledgements() if entry.is_about(instrument, night)]
    except BadFileError as error:
        return KnownGaps(error=str(error))
    today = datetime.now(UTC).date()
    return KnownGaps(
        [entry for entry in entries if not entry.has_expired(today)],
        [entry for entry in entries if entry.has_expired(today)],
    )


def read_acknowledgements() -> tuple[Acknowledgement, ...]:
    """The file is read each time, so an edit needs no restart."""
    if not (location := settings.consdb_acknowledgements()):
        return ()
    try:
        with Path(location).expanduser().open("rb") as source:
            return parse(source.read(MAX_BYTES + 1))
    except OSError as error:
        fault = f"cannot read CONSDB_ACKNOWLEDGEMENTS: {error.strerror}"
    except BadFileError as error:
        fault = f"{Path(location).name}, {error}"
    raise BadFileError(f"{one_line(fault):.1000}. Nothing is acknowledged until that is mended")


@lru_cache(maxsize=1)
def parse(content: bytes) -> tuple[Acknowledgement, ...]:
    text, document = _load(content)
    for name, value in document.items():
        if name != TABLE or not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
            line = next(number for number, statement in _statements(text) if name in statement)
            raise BadFileError(f"line {line}: found {name!r} where an entry must begin with [[{TABLE}]]")
    entries = []
    for index, fields in enumerate(document.get(TABLE, [])):
        try:
            entries.append(_entry(fields))
        except _FieldError as error:
            raise BadFileError(f"line {_line_of(text, index, error.key)}: {error}") from None
    return tuple(entries)


def _load(content: bytes) -> tuple[str, dict[str, Any]]:
    if len(content) > MAX_BYTES:
        raise BadFileError(f"which has more than {MAX_BYTES:,} bytes: remove old entries")
    try:
        text = content.decode("utf-8-sig")
        return text, tomllib.loads(text)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadFileError(f"line {line}: this is not UTF-8, so save the file in that encoding") from None
    except (ValueError, RecursionError) as error:
        raise BadFileError(_syntax_fault(text, error)) from None


def _syntax_fault(text: str, error: Exception) -> str:
    cause, _, place = str(error).partition(" (at ")
    if not (found := re.match(r"line (\d+), column (\d+)", place)):
        last = text.rstrip().count("\n") + 1
        return f"line {last}: this is not TOML ({cause})"
    line, column = map(int, found.groups())
    # Pasted text brings spaces and quotes that look right and are not.
    if not (character := text.split("\n")[line - 1][column - 1 : column]).isascii():
        cause += f", at a {unicodedata.name(character, 'stray character').lower()}"
    return f"line {line}: this is not TOML ({cause})"


def _statements(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each header and assignment of a valid document, with its first line. tomllib keeps no positions."""
    lines, start = text.split("\n"), 0
    for end, line in enumerate(lines):
        if end == start or re.search(r"[]}]|\"{3}|'{3}", line):
            with suppress(tomllib.TOMLDecodeError):
                yield start + 1, tomllib.loads("\n".join(lines[start : end + 1]) + "\n")
                start = end + 1


def _line_of(text: str, index: int, key: str | None) -> int:
    """The line of an entry's key, or else of the entry."""
    entries, entry_line = 0, 1
    for number, statement in _statements(text):
        if isinstance(statement.get(TABLE), list):
            if entries > index:
                break
            entries, entry_line = entries + len(statement[TABLE]), number
        elif entries > index and key in statement:
            return number
    return entry_line


def _entry(fields: dict[str, Any]) -> Acknowledgement:
    def optional(key: str, read: Callable[[Any], _Value]) -> _Value | None:
        try:
            return read(fields[key]) if key in fields else None
        except ValueError as error:
            raise _FieldError(key, f"{key}: {error}") from None

    def required(key: str, read: Callable[[Any], _Value]) -> _Value:
        if (value := optional(key, read)) is None:
            raise _FieldError(None, f"this entry has no {key}")
        return value

    if unknown := [key for key in fields if key not in _KEYS]:
        raise _FieldError(unknown[0], f"{unknown[0]!r} is none of {', '.join(_KEYS)}")
    instrument = required("instrument", _instrument)
    entry = Acknowledgement(
        instrument,
        required("rule", partial(_rules, instrument)),
        required("days", _days),
        optional("seq_nums", _seq_nums),
        optional("detectors", partial(_detectors, instrument)),
        required("reason", _reason),
        optional("expires", lambda value: day_obs.to_date(day_obs.parse(str(value)))),
    )
    if not fields.keys() & {"seq_nums", "detectors"}:
        raise _FieldError(None, 'this entry needs seq_nums or detectors; seq_nums = "all" means every one')
    for rule in rules_for(instrument):
        if entry.detectors and rule.name in entry.rules and not rule.detector_fault:
            raise _FieldError("detectors", f"{rule.name} is about whole exposures: give seq_nums alone")
    return entry


def _items(value: object) -> list[str]:
    """One value, an array of them, or text with commas between."""
    values = value if isinstance(value, list) else [value]
    items = [item.strip() for each in values for item in str(each).split(",")]
    if not items or not all(items):
        raise ValueError("an item is empty")
    return items


def _span(item: str, spelling: str, read: Callable[[str], int], example: str) -> range:
    if not (match := re.fullmatch(rf"({spelling})(?:\s*(?:-|\.\.\.?)\s*({spelling}))?", item, re.ASCII)):
        raise ValueError(f"{item!r} is not like {example}")
    first, last = read(match[1]), read(match[2] or match[1])
    if last < first:
        raise ValueError(f"{item!r} runs backwards")
    return range(first, last + 1)


def _instrument(value: object) -> Instrument:
    if (name := str(value).strip().lower()) not in INSTRUMENTS:
        raise ValueError(f"{value!r} is none of {', '.join(INSTRUMENTS)}")
    return INSTRUMENTS[name]


def _rules(instrument: Instrument, value: object) -> frozenset[str]:
    names, known = _items(value), [rule.name for rule in rules_for(instrument)]
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{unknown[0]!r} is none of {instrument.name}'s rules: {', '.join(known)}")
    return frozenset(names)


def _days(value: object) -> list[range]:
    return [_span(item, _DAY, day_obs.parse, '20260519 or "20260519..20260521"') for item in _items(value)]


def _seq_nums(value: object) -> list[range] | None:
    if value == "all":
        return None
    return [_span(item, _NUMBER, int, '14, "14-18,21" or "all"') for item in _items(value)]


def _detectors(instrument: Instrument, value: object) -> frozenset[int]:
    found: set[int] = set()
    for item in _items(value):
        named = [
            number
            for number, sensor in enumerate(instrument.sensors)
            if item.upper() in (sensor, sensor.partition("_")[0])
        ]
        numbers = named or _span(item, _NUMBER, int, '94, "90-98", "R22" or "R22_S11"')
        if numbers[-1] not in instrument.detectors:
            raise ValueError(f"{instrument.name} has no detector {numbers[-1]}")
        found.update(numbers)
    return frozenset(found)


def _reason(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= MAX_REASON_LENGTH:
        raise ValueError(f"say why, in quotes, in at most {MAX_REASON_LENGTH} characters")
    return one_line(value)
