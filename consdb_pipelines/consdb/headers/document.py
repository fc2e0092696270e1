"""The structure of a header-service file, and whether all of it is there.

YAML that is cut short usually still parses, so wholeness is judged from the layout that the
service always writes: PRIMARY, then sections that repeat one template, and a final line ending.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import ryaml

from consdb_pipelines.consdb.headers.cards import Cards
from consdb_pipelines.consdb.instruments import LATISS, Instrument
from consdb_pipelines.errors import BadFileError

# Real files are under 0.5 MB.
MAX_BYTES = 4_000_000
MAX_CARDS = 100_000
# Brackets in comments count too, and a cut comment may leave one open for each sensor.
MAX_OPEN_BRACKETS = 2000
LATISS_SEGMENTS = 16
_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")


@dataclass(frozen=True)
class Header:
    primary: Cards
    sensors: dict[int, Cards]  # by detector number
    doubts: list[str]  # what may be wrong, in a file whose contents can be used


def parse_header(content: bytes, instrument: Instrument) -> Header:
    if not content.strip():
        raise BadFileError("truncated: the file is empty")
    if not content.endswith(b"\n"):
        raise BadFileError("truncated: the file ends in the middle of a line")
    _require_shallow(content)
    try:
        document = ryaml.loads(content)
    except (ValueError, OverflowError, TypeError) as error:
        raise BadFileError(f"truncated or not valid YAML: {error}") from None
    sections = _sections(document)

    detectors = {f"{name.replace('_', '')}_PRIMARY": number for number, name in enumerate(instrument.sensors)}
    sensors = {detectors[name]: Cards(values) for name, values in sections.items() if name in detectors}
    doubts = [
        f"section {name} names no {instrument.name} sensor, and was left out"
        for name in sections
        if name.endswith("_PRIMARY") and name not in detectors
    ]
    if not sensors:
        raise BadFileError(f"truncated: the file has no {instrument.name} sensor section")
    _require_whole_last_section(document)

    last = list(sections)[-1]
    if instrument is LATISS:
        segments = sum("_Segment" in name for name in sections)
        if 0 < segments < LATISS_SEGMENTS:
            raise BadFileError(f"truncated: the file has {segments} of {LATISS_SEGMENTS} segment sections")
        if not segments:
            doubts.append(f"may be truncated: no segment sections follow {last}. What it holds was loaded")
    # The camera can run without some sensors, so a file that ends early may be whole.
    elif len(sensors) < len(detectors) and last != max(detectors):
        doubts.append(
            f"may be truncated: it ends at {last}, with {len(sensors)} of {len(detectors)} sensors. "
            "What it holds was loaded"
        )
    return Header(Cards(sections["PRIMARY"]), sensors, doubts)


def _require_shallow(content: bytes) -> None:
    """The parser's time grows with the square of the depth."""
    steps = (1 if bracket in b"[{" else -1 for bracket in content.translate(None, _NOT_BRACKETS))
    if max(accumulate(steps, lambda depth, step: max(0, depth + step)), default=0) > MAX_OPEN_BRACKETS:
        raise BadFileError(f"has more than {MAX_OPEN_BRACKETS} brackets open at once")


def _sections(document: Any) -> dict[str, dict[str, object]]:
    """Each section's values by keyword. Of repeated keywords, the last wins."""
    if not isinstance(document, dict) or "PRIMARY" not in document:
        raise BadFileError("not a header-service file: it has no PRIMARY section")
    sections = {}
    remaining = MAX_CARDS
    for name, cards in document.items():
        if not cards:
            raise BadFileError(f"truncated: section {name} has no cards")
        try:
            # Aliases let a small file repeat one long list many times.
            if (remaining := remaining - len(cards)) < 0:
                raise BadFileError(f"has more than {MAX_CARDS} cards")
            values = {card["keyword"]: card["value"] for card in cards}
        except (KeyError, TypeError):
            raise BadFileError(
                f"truncated or malformed: section {name} has a card without keyword and value"
            ) from None
        if any(isinstance(value, (list, dict)) for value in values.values()):
            raise BadFileError(f"malformed: section {name} has a card whose value is a list or mapping")
        sections[str(name)] = values
    return sections


def _require_whole_last_section(document: dict[Any, list[dict[str, Any]]]) -> None:
    *_, (_, before), (name, last) = document.items()
    if "comment" not in last[-1] and "comment" in before[-1]:
        raise BadFileError(f"truncated: the last card of {name} is cut short")
    if len(last) < len(before) and all(
        a["keyword"] == b["keyword"] for a, b in zip(last, before, strict=False)
    ):
        raise BadFileError(f"truncated: section {name} has {len(last)} of {len(before)} cards")
