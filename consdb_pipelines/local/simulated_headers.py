"""Simulated header-service files, with the real ones' layout and size."""

import math
import random
from collections.abc import Collection, Mapping
from datetime import datetime, time, timedelta
from functools import cache

import ryaml

from consdb_pipelines import day_obs
from consdb_pipelines.consdb.headers.cards import to_mjd
from consdb_pipelines.consdb.headers.document import LATISS_SEGMENTS
from consdb_pipelines.consdb.identifiers import ExposureName
from consdb_pipelines.consdb.instruments import LATISS, Instrument

SECONDS_PER_EXPOSURE = 38
_FILTERS = {"g": "g_6", "r": "r_57", "i": "i_39", "z": "z_20"}


def primary_cards(instrument: Instrument, name: ExposureName, img_type: str) -> dict[str, object]:
    rng = random.Random(str(name))
    seconds = 0.0 if img_type == "bias" else 30.0
    on_sky = img_type not in ("bias", "dark", "flat")
    start = datetime.combine(day_obs.to_date(name.day_obs), time(23)) + timedelta(
        seconds=SECONDS_PER_EXPOSURE * name.seq_num
    )
    # A field on the meridian, south of the zenith.
    ra = (209.7 + 360.98564737 * (to_mjd(start) - 51544.5)) % 360
    dec = rng.uniform(-70, -40)
    altitude = 120.24 + dec
    band = rng.choice(list(_FILTERS))
    optics = {
        "FILTER": "SDSSr_65mm",
        "GRATING": "empty_1",
        "FILTBAND": "r",
        "TEMP_SET": -104.0,
        "DOMEAZ": 180.0,
    }
    return {
        "SIMPLE": True,
        "TIMESYS": "TAI",
        "DATE-BEG": start.isoformat(timespec="milliseconds"),
        "DATE-END": (start + timedelta(seconds=seconds + 0.9)).isoformat(timespec="milliseconds"),
        "MJD-BEG": to_mjd(start),
        "OBSID": str(name),
        "CONTRLLR": name.controller,
        "DAYOBS": str(name.day_obs),
        "SEQNUM": name.seq_num,
        "GROUPID": start.isoformat(timespec="milliseconds"),
        "IMGTYPE": "OBJECT" if img_type == "science" else img_type.upper(),
        "PROGRAM": "SIMULATED",
        "REASON": "survey" if on_sky else "calibration",
        "OBJECT": f"field_{rng.randrange(1000)}" if on_sky else None,
        "RASTART": ra,
        "DECSTART": dec,
        "ROTPA": rng.uniform(0, 360),
        "TRACKSYS": "RADEC" if on_sky else "LOCAL",
        "RADESYS": "ICRS",
        "AZSTART": 180.0,
        "AZEND": 180.1,
        "ELSTART": altitude,
        "ELEND": altitude,
        "AMSTART": 1 / math.sin(math.radians(altitude)),
        "FOCUSZ": rng.gauss(-2, 0.3),
        "VIGNETTE": "NO" if on_sky else "FULLY",
        "VIGN_MIN": "NO" if on_sky else "FULLY",
        **(optics if instrument is LATISS else {"FILTER": _FILTERS[band], "FILTBAND": band}),
        "EXPTIME": seconds,
        "SHUTTIME": 0.0 if img_type == "dark" else seconds,
        "DARKTIME": seconds + 0.9,
        "AIRTEMP": rng.gauss(11, 2),
        "PRESSURE": rng.gauss(74300, 80),
        "HUMIDITY": rng.uniform(10, 50),
        "WINDSPD": rng.uniform(0, 9),
        "WINDDIR": rng.uniform(0, 360),
        "SEEING": rng.uniform(0.5, 1.3) if on_sky else None,
    }


def header_text(instrument: Instrument, primary: Mapping[str, object], without: Collection[int] = ()) -> str:
    """A whole file around these PRIMARY cards, less the sections of some detectors."""
    rng = random.Random(str(primary.get("OBSID")))
    sections = [_section("PRIMARY", primary)]
    for detector, sensor in sorted(enumerate(instrument.sensors), key=lambda entry: entry[1]):
        if detector not in without:
            template = _sensor_section(instrument, sensor)
            sections.append(template.replace("__measured__", f"{rng.gauss(-100, 0.2):.4f}"))
    if instrument is LATISS:
        geometry = {"XTENSION": "IMAGE", "DATASEC": "[1:509,1:2000]", "DTV1": 510, "DTV2": 0}
        sections += [_section(f"R00S00_Segment{number:02d}", geometry) for number in range(LATISS_SEGMENTS)]
    return "".join(sections)


@cache
def _sensor_section(instrument: Instrument, sensor: str) -> str:
    raft, slot = sensor.split("_")
    rng = random.Random(sensor)
    cards = {
        "CCD_MANU": rng.choice(["ITL", "E2V"]),
        "CCD_TYPE": 2,
        "CCD_SERN": str(rng.randrange(20000, 24000)),
        "LSST_NUM": f"SIM-{rng.randrange(1000):04d}",
        "SEQCKSUM": str(rng.getrandbits(31)),
        "SEQNAME": "simulated_2s_readout.seq",
        "REBNAME": f"SIM-REB-{rng.randrange(100):03d}",
        "CONTNUM": f"{rng.getrandbits(32):08x}",
        **({} if instrument is LATISS else {"TEMP_SET": -100.0}),
        "CCDTEMP": "__measured__",
        "CCDSLOT": slot,
        "RAFTBAY": raft,
        "COMMENT": "",
        "DETSIZE": "[1:4072,1:4000]",
        "OVERH": 64,
        "OVERV": 48,
        "PREH": 0,
        "CHECKSUM": None,
        "DATASUM": None,
    }
    return _section(f"{raft}{slot}_PRIMARY", cards)


def _section(name: str, values: Mapping[str, object]) -> str:
    cards = [
        {"keyword": keyword, "value": value, "comment": f"Simulated value of card {keyword}"}
        for keyword, value in values.items()
    ]
    return ryaml.dumps({name: cards})
