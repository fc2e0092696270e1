"""The columns of tsdb_base, which are worked out and not copied."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from consdb_pipelines.kpf import values
from consdb_pipelines.kpf.extraction import Reading
from consdb_pipelines.kpf.fits.contents import PRIMARY
from consdb_pipelines.kpf.levels import LEVELS, PRODUCTS, Level

UNKNOWN = "Unknown"
# astropy's 15, by way of radians, so that RA_deg is to the last bit what Keck's ingester stored.
_DEGREES_PER_HOUR = 14.999999999999998
_ARC_LAMPS = {"lfc": "LFC", "etalon": "Etalon", "th_": "ThAr", "u_": "UNe"}
EXPECTED_PRODUCTS: dict[str | None, tuple[Level, ...]] = {
    "Wide Flat": PRODUCTS[:1],
    **dict.fromkeys(("Bias", "Dark"), PRODUCTS[:2]),
    **dict.fromkeys(("Flat", *_ARC_LAMPS.values(), "Sun", "Star"), PRODUCTS),
}
SOURCES = (*map(str, EXPECTED_PRODUCTS), UNKNOWN)


class Identity(NamedTuple):
    """The columns that come from the L0 file."""

    Source: object
    Observer: object = None
    RA_deg: object = None
    DEC_deg: object = None


WITHOUT_L0 = Identity(UNKNOWN, UNKNOWN)
WITH_UNREADABLE_L0 = Identity(UNKNOWN)


def identify(l0: Reading) -> Identity:
    cards = l0.contents[PRIMARY].cards
    observer = None
    # What is wrong with either card has been recorded for its own column.
    with suppress(ValueError):
        green, red = (values.to_text(cards.get(name)) for name in ("GROBSERV", "RDOBSERV"))
        observer = red if green is None else green
    hours, degrees = (l0.convert(name, cards.get(name), values.to_angle) for name in ("RA", "DEC"))
    return Identity(
        classify(cards), observer, _DEGREES_PER_HOUR * hours if isinstance(hours, float) else None, degrees
    )


def classify(cards: Mapping[str, object]) -> str | None:
    """Keck's rules for Source, in Keck's order."""

    def word(name: str) -> str:
        return str(cards[name]).strip().lower()

    if cards.get("IMTYPE") == "Bias" or cards.get("ELAPSED") == 0:
        return "Bias"
    if cards.get("IMTYPE") == "Dark":
        return "Dark"
    try:
        if word("FFFB") == "yes":
            return "Wide Flat"
        if word("IMTYPE") in ("flatlamp", "arclamp"):
            lamps = {"brdband": "Flat"} if word("IMTYPE") == "flatlamp" else _ARC_LAMPS
            for mark, source in lamps.items():
                if mark in word("OCTAGON"):
                    return source
        elif word("TARGNAME") in ("sun", "socal"):
            return "Sun"
    except KeyError:
        return UNKNOWN
    # Until early 2023, FIUMODE was 'None' on the sky too.
    early_star = cards.get("FIUMODE") in ("None", None) and word("IMTYPE") == "object"
    return "Star" if early_star or cards.get("FIUMODE") == "Observing" else None


def base_values(
    obs_id: str, identity: Identity, present: Collection[Level], read_at: str
) -> dict[str, object]:
    row: dict[str, object] = {"datecode": obs_id[3:11], **identity._asdict()}
    for level in LEVELS:
        row[f"{level.name}_filename"] = level.file_name(obs_id)
        row[f"{level.name}_header_read_time"] = read_at
    expected = EXPECTED_PRODUCTS.get(str(identity.Source), ())
    for level in PRODUCTS:
        row[f"{level.name}_expected"] = level in expected
        row[f"{level.name}_exists"] = level in present
        row[f"{level.name}_missing"] = level in expected and level not in present
    return row
