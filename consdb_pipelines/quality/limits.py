"""The physical range of a column, from its UCD and unit in Rubin's schemas, or from its name.

A range says what cannot be, not what is unusual: no good visit in bad weather may fall outside it.
"""

import re
import sys
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import ryaml

from consdb_pipelines.quality.checks import Check
from consdb_pipelines.quality.expectations import Expectation, between

_FINITE = sys.float_info.max
_NOT_NEGATIVE = (0, _FINITE)

_BY_UCD = {
    "pos.eq.ra": (0, 360),
    "pos.eq.dec": (-90, 90),
    "pos.posAng": (-360, 360),
    "pos.az.azi": (0, 360),
    "pos.az.alt": (-90, 90),
    "pos.az.zd": (0, 180),
    # Some formulae give slightly less than 1 at the zenith.
    "obs.airMass": (0.99, _FINITE),
    "time.interval": (0, 86_400),
}
# Matched without the ending of a visit's summary, such as _median.
_BY_NAME = {
    r".*_drift|psf_ixy": None,
    r"air_temp": (-40, 50),
    r"humidity": (0, 100),
    r"pressure": (50_000, 110_000),
    r"wind_dir": (0, 360),
    r"zenith_distance": (0, 180),
    r"zero_point": (10, 40),
    r"psf_sigma": (0, 100),
    r"(guider_)?n_.*|.*_count|eff_time.*|mean_var|psf_(area|ixx|iyy)": _NOT_NEGATIVE,
    r".*(scatter|std|rms|deviation|degradation|noise|seeing|fwhm).*": _NOT_NEGATIVE,
}
_UNITS_NOT_NEGATIVE = {"s", "m/s", "arcsec/pixel", "nJy/count"}
_SUMMARY_ENDING = re.compile(r"_(min|max|median|total)$")


@dataclass(frozen=True)
class Meaning:
    """What a schema says of a column."""

    ucd: str = ""
    unit: str = ""
    required: bool = False


@cache
def meanings(schema: str) -> dict[str, dict[str, Meaning]]:
    """By table and column. The YAML is read directly, since importing Felis takes a second."""
    definition = ryaml.loads((files("lsst.sdm.schemas") / f"{schema}.yaml").read_text(encoding="utf-8"))
    return {
        table["name"]: {
            column["name"]: Meaning(
                column.get("ivoa:ucd") or "", column.get("ivoa:unit") or "", not column.get("nullable", True)
            )
            for column in table["columns"]
        }
        for table in definition["tables"]
    }


def limits(name: str, meaning: Meaning) -> tuple[float, float] | None:
    if meaning.ucd in _BY_UCD:
        return _BY_UCD[meaning.ucd]
    stem = _SUMMARY_ENDING.sub("", name)
    for pattern, bounds in _BY_NAME.items():
        if re.fullmatch(pattern, stem):
            return bounds
    return _NOT_NEGATIVE if meaning.unit in _UNITS_NOT_NEGATIVE else None


def in_range(check: Check, name: str, meaning: Meaning, table: str = "") -> Expectation | None:
    if not (bounds := limits(name, meaning)):
        return None
    low, high = bounds
    fault = f"below {low:g}, or infinite" if high == _FINITE else f"outside {low:g} to {high:g}"
    return between(check, name, low, high, f"{table} {name} is {fault}".lstrip())
