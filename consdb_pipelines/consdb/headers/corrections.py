"""Known faults of the headers of certain dates, mended before anything is read from them.

Rubin also keeps corrections for single exposures, which are not applied here.
"""

import math
from datetime import datetime

from consdb_pipelines.consdb.headers.cards import Cards
from consdb_pipelines.consdb.identifiers import ExposureName

_WHOLE_NIGHT = range(100_000)
_DOME_CLOSED = {
    20250518: [_WHOLE_NIGHT],
    20250703: [range(743, 746)],
    20250704: [range(832, 835)],
    20250705: [range(1, 737)],
    20250707: [range(744, 824), range(864, 944)],
    20250714: [range(258, 782)],
    20250715: [range(205, 1219)],
    20250819: [range(4, 1053)],
}
_TRUE_FILTER = {20250609: (range(76, 579), "z_20", "z"), 20260315: (range(49, 110), "i_39", "i")}
_PINHOLE_MISSPELT = {20231107, 20231108, 20241015, 20241016}
_BLOCK_T417_MISSPELT = {
    20250000 + day for day in (415, 416, 417, 418, 421, 423, 424, 425, 503, 504, 512, 522, 524, 826, 827, 828)
}

_TAI_MINUS_UTC_AS_RA = 37 / 240  # seconds of time, in degrees


def correct_lsstcam(cards: Cards, name: ExposureName) -> None:
    day, seq_num, values = name.day_obs, name.seq_num, cards.values

    if (rotation := cards.number("ROTPA")) is not None:
        if 20250302 <= day <= 20250421:
            values["ROTPA"] = rotation - 90
        elif day == 20250422 and seq_num < 251:
            values["ROTPA"] = rotation % 360 - 180

    if day in _TRUE_FILTER and seq_num in _TRUE_FILTER[day][0]:
        _, values["FILTER"], values["FILTBAND"] = _TRUE_FILTER[day]
    if day in _PINHOLE_MISSPELT and cards.text("FILTER") == "ph_05":
        values["FILTER"] = "ph_5"
    if "FILTER" not in values:
        values.pop("FILTER2", None)

    if any(seq_num in closed for closed in _DOME_CLOSED.get(day, ())):
        values["VIGN_MIN"] = "FULLY"
    if day in _BLOCK_T417_MISSPELT and cards.text("PROGRAM") == "BLOCK-417":
        values["PROGRAM"] = "BLOCK-T417"


def correct_latiss(cards: Cards, start: datetime) -> None:
    values = cards.values

    if start < datetime(2020, 1, 27, 20) and cards.text("IMGTYPE") == "OBJECT" and start.year == 2020:
        values["IMGTYPE"] = "ENGTEST"
    if start < datetime(2020, 1, 28, 22):
        for keyword in ("RA", "DEC"):
            if (radians := cards.number(keyword)) is not None:
                values[keyword] = math.degrees(radians)
    if start < datetime(2020, 2, 1):
        values.pop("DATE-END", None)

    if start < datetime(2020, 5, 1):
        # These were computed for the wrong site, so the commanded position is the better one.
        values.pop("RASTART", None)
    elif start < datetime(2021, 2, 12) and (ra := cards.number("RASTART")):
        in_hours = start < datetime(2021, 2, 11, 18, 45)
        values["RASTART"] = ra * (15 if in_hours else 1) + _TAI_MINUS_UTC_AS_RA
