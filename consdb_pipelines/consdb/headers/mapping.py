"""From a header's PRIMARY cards to the columns of `exposure`."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from consdb_pipelines.consdb.headers import corrections, pointing
from consdb_pipelines.consdb.headers.cards import Cards, to_mjd
from consdb_pipelines.consdb.identifiers import SIMULATING_CONTROLLERS, ExposureName
from consdb_pipelines.consdb.instruments import LATISS, LSSTCAM, Instrument
from consdb_pipelines.errors import BadFileError

Row = dict[str, Any]

_START_KEYWORDS = ("MJD-BEG", "DATE-BEG", "MJD-OBS", "DATE-OBS")
_LOWEST_ALTITUDE = -5.55
_HIGHEST_HECTOPASCALS = 10_000
_LONGEST_EXPOSURE_SECONDS = 1e7
_FIRST_DAY_ON_TELESCOPE = {LSSTCAM: 20250301, LATISS: 20200101}
_WITHOUT_SKY = ("bias", "dark", "flat")

_NUMBERS = {
    "air_temp": "AIRTEMP",
    "humidity": "HUMIDITY",
    "wind_speed": "WINDSPD",
    "wind_dir": "WINDDIR",
    "dimm_seeing": "SEEING",
    "focus_z": "FOCUSZ",
    "exp_time": "EXPTIME",
    "dark_time": "DARKTIME",
}
_LATISS_NUMBERS = {"dome_azimuth": "DOMEAZ", "shut_lower": "SHUTLOWR", "shut_upper": "SHUTUPPR"}
_TEXTS = {
    "band": "FILTBAND",
    "vignette": "VIGNETTE",
    "vignette_min": "VIGN_MIN",
    "scheduler_note": "OBSANNOT",
    "group_id": "GROUPID",
    "target_name": "OBJECT",
}
_SIMULATION_FLAGS = {
    LSSTCAM: "MTMOUNT MTM1M3 MTM2 CAMHEXAPOD M2HEXAPOD MTROTATOR MTDOME MTDOMETRAJECTORY",
    LATISS: "ATMCS ATHEXAPOD ATPNEUMATICS ATDOME ATSPECTROGRAPH",
}


@dataclass(frozen=True)
class ExposureRow:
    """`supplied` is what the header says. `complete` has the conventional defaults too, which only
    ever fill NULL cells, so that a placeholder never replaces another writer's real value."""

    supplied: Row
    complete: Row


def map_exposure(cards: Cards, name: ExposureName, instrument: Instrument) -> ExposureRow:
    """Every header of an instrument gives the same columns. Corrects `cards` in place."""
    _require_identity(cards, name)
    if instrument is LSSTCAM:
        corrections.correct_lsstcam(cards, name)
    elif start := cards.moment(*_START_KEYWORDS):
        corrections.correct_latiss(cards, start[0])
    on_telescope = name.day_obs >= _FIRST_DAY_ON_TELESCOPE[instrument] or name.controller == "H"

    numbers = _NUMBERS | (_LATISS_NUMBERS if instrument is LATISS else {})
    pressure = cards.number("PRESSURE")
    row: Row = {
        "exposure_id": name.exposure_id,
        "exposure_name": str(name),
        "controller": name.controller,
        "day_obs": name.day_obs,
        "seq_num": name.seq_num,
        **{column: cards.number(keyword) for column, keyword in numbers.items()},
        **{column: cards.text(keyword) for column, keyword in _TEXTS.items()},
        "pressure": pressure * 100 if pressure and pressure <= _HIGHEST_HECTOPASCALS else pressure,
        "sky_rotation": cards.number("ROTPA", "ROTANGLE"),
        "cur_index": cards.integer("CURINDEX"),
        "max_index": cards.integer("MAXINDEX"),
        "observation_reason": _lower(cards.text("REASON", "TESTTYPE")),
        **_simulation(cards, name, instrument),
    }
    row |= _lsstcam_columns(cards) if instrument is LSSTCAM else _latiss_columns(cards, on_telescope)
    row |= _times(cards, row["shut_time"])
    defaults = _defaults(cards, row, instrument, on_telescope)
    img_type = row["img_type"] or defaults.get("img_type")
    row |= _pointing(cards, instrument, img_type, row["exp_midpt_mjd"])
    by_type = instrument is LATISS or name.controller == "H"
    row["can_see_sky"] = _can_see_sky(cards, img_type if by_type else None) if on_telescope else False
    return ExposureRow(
        row, row | {column: value for column, value in defaults.items() if row[column] is None}
    )


def _require_identity(cards: Cards, name: ExposureName) -> None:
    stated = {
        "OBSID": (cards.text("OBSID"), str(name)),
        "CONTRLLR": (cards.text("CONTRLLR"), name.controller),
        "DAYOBS": (cards.integer("DAYOBS"), name.day_obs),
        "SEQNUM": (cards.integer("SEQNUM"), name.seq_num),
    }
    for keyword, (found, expected) in stated.items():
        if found != expected:
            raise BadFileError(
                f"{keyword} is {cards.text(keyword) or 'missing'}, but the file's name says {expected}"
            )
    if (scale := cards.text("TIMESYS") or "TAI").upper() != "TAI":
        raise BadFileError(f"TIMESYS is {scale}, and ConsDB's times are TAI")


def _defaults(cards: Cards, row: Row, instrument: Instrument, on_telescope: bool) -> Row:
    science = row["img_type"] == "science"
    shared = {
        "focus_z": 0.0,
        "group_id": str(row["exposure_id"]),
        "cur_index": 1,
        "max_index": 1 if row["cur_index"] is None else row["cur_index"],
        "science_program": "unknown",
        "observation_reason": "science" if science else "unknown",
        "target_name": "UNKNOWN",
    }
    if instrument is LSSTCAM:
        rotation = None if science and on_telescope else 0.0
        return shared | {
            "physical_filter": "unknown",
            "sky_rotation": rotation,
            "dark_time": row["shut_time"],
        }
    return shared | {
        "physical_filter": _latiss_filter(cards),
        "img_type": "bias" if row["exp_time"] == 0 else "unknown",
        "exp_time": -1.0,
        "shut_time": -1.0,
        "dark_time": -1.0 if row["shut_time"] is None else row["shut_time"],
    }


def _lsstcam_columns(cards: Cards) -> Row:
    filters = "~".join(filter(None, map(cards.text, ("FILTER", "FILTER1", "FILTER2"))))
    shutter = cards.number("SHUTTIME")
    return {
        "img_type": _img_type(cards.text("IMGTYPE")),
        "physical_filter": re.sub(r"(~empty)+$", "", filters.replace("NONE", "none")) or None,
        "shut_time": shutter if shutter and shutter > 0 else cards.number("EXPTIME"),
        "science_program": cards.text("PROGRAM", "RUNNUM"),
    }


def _latiss_columns(cards: Cards, on_telescope: bool) -> Row:
    stated_type = cards.text("OBSTYPE", "IMGTYPE")
    exposed, dark = cards.number("EXPTIME"), cards.number("DARKTIME")
    return {
        "img_type": "labobject"
        if _lower(stated_type) == "object" and not on_telescope
        else _img_type(stated_type),
        "physical_filter": _latiss_filter(cards) if cards.text("FILTER") and cards.text("GRATING") else None,
        "shut_time": exposed,
        "dark_time": dark if dark is None or exposed is None else max(dark, exposed),
        "science_program": cards.text("PROGRAM"),
    }


def _latiss_filter(cards: Cards) -> str:
    wheels = (cards.text(keyword) or "unknown" for keyword in ("FILTER", "GRATING"))
    return "~".join(re.sub(r"(?i)^empty_?\d*$", "empty", wheel) for wheel in wheels)


def _img_type(stated: str | None) -> str | None:
    return "science" if _lower(stated) in ("object", "skyexp") else _lower(stated)


def _lower(text: str | None) -> str | None:
    return text and text.lower()


def _simulation(cards: Cards, name: ExposureName, instrument: Instrument) -> Row:
    # Keywords are spelt `SIMULATE X`, with or without `HIERARCH`, and with spaces or dots.
    flags = {
        re.split(r"[ .]", keyword)[-1]: text.lower() not in ("0", "0.0", "false")
        for keyword in cards.values
        if isinstance(keyword, str) and "SIMULATE" in keyword and (text := cards.text(keyword))
    }
    components = [
        flags[component] for component in _SIMULATION_FLAGS[instrument].split() if component in flags
    ]
    return {
        "emulated": any(flags.values()) or name.controller in SIMULATING_CONTROLLERS,
        "simulated": any(components) if components else None,
    }


def _times(cards: Cards, shut_time: float | None) -> Row:
    start, end, middle = cards.moment(*_START_KEYWORDS), cards.moment("DATE-END"), None
    if start and not end and shut_time is not None and 0 <= shut_time < _LONGEST_EXPOSURE_SECONDS:
        closed = start[0] + timedelta(seconds=shut_time)
        end = closed, to_mjd(closed)
    if start and end:
        middle = start[0] + (end[0] - start[0]) / 2, (start[1] + end[1]) / 2
    row: Row = {}
    for column, moment in (("obs_start", start), ("obs_end", end), ("exp_midpt", middle)):
        row[column], row[f"{column}_mjd"] = moment or (None, None)
    return row


def _pointing(cards: Cards, instrument: Instrument, img_type: str | None, middle_mjd: float | None) -> Row:
    row: Row = {}
    for end in ("start", "end"):
        azimuth, altitude = cards.number(f"AZ{end.upper()}"), cards.number(f"EL{end.upper()}")
        row[f"azimuth_{end}"] = azimuth and azimuth % 360
        row[f"altitude_{end}"] = altitude and min(max(altitude, _LOWEST_ALTITUDE), 90.0)

    tracking = (cards.text("TRACKSYS") or "").upper()
    tracks_sky = tracking in ("", "RADEC") or (instrument is LATISS and tracking == "SIDEREAL")
    position = _sky_position(cards) if tracks_sky and img_type not in ("bias", "flat") else None
    row["s_ra"], row["s_dec"] = position or (None, None)

    first, last = ((row[f"azimuth_{end}"], row[f"altitude_{end}"]) for end in ("start", "end"))
    row["azimuth"] = row["altitude"] = None
    if position and middle_mjd:
        row["azimuth"], row["altitude"] = pointing.to_horizontal(*position, middle_mjd)
    elif None not in first + last:
        row["azimuth"], row["altitude"] = pointing.midway(first, last)
    for suffix in ("", "_start", "_end"):
        altitude = row[f"altitude{suffix}"]
        row[f"zenith_distance{suffix}"] = None if altitude is None else 90 - altitude

    airmass = cards.number("AMSTART")
    if airmass is None and (row["altitude_start"] or 0) > 0:
        airmass = 1 / math.cos(math.radians(row["zenith_distance_start"]))
    row["airmass"] = None if img_type in _WITHOUT_SKY or tracking == "LOCAL" else airmass
    return row


def _sky_position(cards: Cards) -> tuple[float, float] | None:
    for ra_keyword, dec_keyword in (("RASTART", "DECSTART"), ("RA", "DEC")):
        ra, dec = cards.number(ra_keyword), cards.number(dec_keyword)
        if ra is None or dec is None:
            continue
        if abs(dec) > 90:
            cards.complain(dec_keyword, "a declination")
            continue
        try:
            return pointing.to_icrs(ra, dec, cards.text("RADESYS") or "ICRS")
        except ValueError:
            cards.complain("RADESYS", "a known frame")
    return None


def _can_see_sky(cards: Cards, img_type: str | None) -> bool | None:
    """`img_type` decides only when the header says nothing of the shutter or the dome."""
    vignetting = _lower(cards.text("VIGN_MIN"))
    if cards.number("SHUTTIME") == 0 or vignetting == "fully":
        return False
    if vignetting:
        return None if vignetting == "unknown" else True
    if img_type == "science":
        return True
    return False if img_type in _WITHOUT_SKY else None
