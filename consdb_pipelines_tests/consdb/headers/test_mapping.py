import warnings
from datetime import datetime

import pytest
from astropy import units
from astropy.coordinates import AltAz, EarthLocation, SkyCoord
from astropy.time import Time
from astropy.utils import iers
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from consdb_pipelines.consdb.headers.cards import Cards
from consdb_pipelines.consdb.headers.mapping import map_exposure
from consdb_pipelines.consdb.headers.pointing import to_horizontal
from consdb_pipelines.consdb.identifiers import ExposureName
from consdb_pipelines.consdb.instruments import LATISS, LSSTCAM
from consdb_pipelines.consdb.schemas import definition
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.local.simulated_headers import primary_cards


def mapped(instrument, cards, day=20260519, seq_num=7, controller="O"):
    name = ExposureName(instrument.camera_code, controller, day, seq_num)
    identity = {"OBSID": str(name), "CONTRLLR": controller, "DAYOBS": str(day), "SEQNUM": seq_num}
    return map_exposure(Cards(identity | cards), name, instrument).complete


def assert_columns(row, expected):
    assert {column: row[column] for column in expected} == {
        column: approx(value, abs=1e-7) if isinstance(value, float) else value
        for column, value in expected.items()
    }


@pytest.mark.parametrize("instrument", [LSSTCAM, LATISS], ids=lambda instrument: instrument.name)
def test_every_column_but_the_region_is_mapped(instrument):
    columns = definition(instrument).tables[f"{instrument.schema}.exposure"].columns.keys()
    assert set(mapped(instrument, {})) == set(columns) - {"s_region"}


SKY = {"RASTART": 10.0, "DECSTART": -20.0}
MOUNT = {"AZSTART": -10.0, "AZEND": 10.0, "ELSTART": 30.0, "ELEND": 30.0}


@pytest.mark.parametrize(
    ("instrument", "cards", "expected"),
    [
        (
            LSSTCAM,
            {},
            {
                "img_type": None,
                "physical_filter": "unknown",
                "group_id": "2026051900007",
                "cur_index": 1,
                "focus_z": 0.0,
                "sky_rotation": 0.0,
                "target_name": "UNKNOWN",
                "can_see_sky": None,
                "science_program": "unknown",
                "observation_reason": "unknown",
                "simulated": None,
            },
        ),
        (
            LSSTCAM,
            {"IMGTYPE": "SKYEXP "},
            {"img_type": "science", "observation_reason": "science", "sky_rotation": None},
        ),
        (LSSTCAM, {"FILTER": "NONE", "FILTER1": "ND", "FILTER2": "empty"}, {"physical_filter": "none~ND"}),
        (LSSTCAM, {"FILTER2": "ND"}, {"physical_filter": "unknown"}),
        (LSSTCAM, {"PRESSURE": 744.5, "CURINDEX": 3}, {"pressure": 74450.0, "max_index": 3}),
        (
            LSSTCAM,
            {"PRESSURE": 74450, "ROTANGLE": 5, "RUNNUM": 12},
            {"pressure": 74450.0, "sky_rotation": 5.0, "science_program": "12"},
        ),
        (
            LSSTCAM,
            {"SHUTTIME": 0, "EXPTIME": 15, "VIGN_MIN": "NO"},
            {"shut_time": 15.0, "dark_time": 15.0, "can_see_sky": False},
        ),
        (LSSTCAM, {"VIGN_MIN": "UNKNOWN"}, {"can_see_sky": None}),
        (
            LSSTCAM,
            {"VIGN_MIN": "PARTIALLY", "OBSANNOT": "", "SEEING": float("nan")},
            {"can_see_sky": True, "scheduler_note": None, "dimm_seeing": None},
        ),
        (LSSTCAM, {"RA": 1.0, "DEC": 2.0, "RASTART": 3.0}, {"s_ra": 1.0, "s_dec": 2.0}),
        (LSSTCAM, SKY | {"IMGTYPE": "FLAT", "AMSTART": 1.2}, {"s_ra": None, "airmass": None}),
        (LSSTCAM, SKY | {"IMGTYPE": "DARK", "AMSTART": 1.2}, {"s_ra": 10.0, "airmass": None}),
        (LSSTCAM, SKY | {"TRACKSYS": "SIDEREAL", "AMSTART": 1.2}, {"s_ra": None, "airmass": 1.2}),
        (LSSTCAM, MOUNT | {"TRACKSYS": "LOCAL"}, {"airmass": None}),
        (
            LSSTCAM,
            SKY | {"RADESYS": "FK5"},
            {"s_ra": float(SkyCoord(10, -20, unit="deg", frame="fk5").icrs.ra.deg)},
        ),
        (
            LSSTCAM,
            MOUNT | {"AZEND": 30.0},
            {"azimuth_start": 350.0, "azimuth": 10.0, "altitude": 31.5667040, "airmass": 2.0},
        ),
        (
            LSSTCAM,
            {"ELSTART": 93.0, "ELEND": -9.0},
            {"altitude_start": 90.0, "zenith_distance_end": 95.55, "altitude": None},
        ),
        (
            LSSTCAM,
            {
                "MJD-BEG": 40587.0,
                "DATE-BEG": "2026-05-20T00:00:00",
                "DATE-OBS": "2026-05-21T00:00:00",
                "EXPTIME": 30,
            },
            {
                "obs_start_mjd": 61180.0,
                "obs_end": datetime(2026, 5, 20, 0, 0, 30),
                "exp_midpt": datetime(2026, 5, 20, 0, 0, 15),
            },
        ),
        (
            LSSTCAM,
            {"HIERARCH SIMULATE MTM2": 1, "HIERARCH SIMULATE MTDOME": None},
            {"simulated": True, "emulated": True},
        ),
        (
            LSSTCAM,
            {"SIMULATE MTM2": 0, "SIMULATE OTHER": 1, "EMUIMAGE": "x"},
            {"simulated": False, "emulated": True},
        ),
        (
            LATISS,
            {},
            {
                "img_type": "unknown",
                "shut_time": -1.0,
                "physical_filter": "unknown~unknown",
                "sky_rotation": None,
            },
        ),
        (LATISS, {"EXPTIME": 0}, {"img_type": "bias", "can_see_sky": False}),
        (LATISS, {"OBSTYPE": "OBJECT", "IMGTYPE": "DARK"}, {"img_type": "science", "can_see_sky": True}),
        (
            LATISS,
            {"FILTER": "empty_3", "EXPTIME": 5, "DARKTIME": 4, "SHUTTIME": 9},
            {"physical_filter": "empty~unknown", "dark_time": 5.0, "shut_time": 5.0},
        ),
        (LATISS, SKY | {"TRACKSYS": "SIDEREAL", "SHUTUPPR": 100}, {"s_ra": 10.0, "shut_upper": 100.0}),
    ],
)
def test_mapping(instrument, cards, expected):
    assert_columns(mapped(instrument, cards), expected)


@pytest.mark.parametrize(
    ("day", "seq_num", "expected"),
    [
        (20250228, 1, {"can_see_sky": False, "sky_rotation": -10.0}),
        (20250301, 1, {"can_see_sky": True, "sky_rotation": -10.0}),
        (20250302, 1, {"sky_rotation": -100.0}),
        (20250421, 1, {"sky_rotation": -100.0, "science_program": "BLOCK-T417"}),
        (20250422, 250, {"sky_rotation": 170.0, "science_program": "BLOCK-417"}),
        (20250422, 251, {"sky_rotation": -10.0}),
        (20250609, 75, {"physical_filter": "ph_05", "band": "y"}),
        (20250609, 76, {"physical_filter": "z_20", "band": "z"}),
        (20250609, 579, {"physical_filter": "ph_05"}),
        (20260315, 109, {"physical_filter": "i_39", "band": "i"}),
        (20241016, 1, {"physical_filter": "ph_5"}),
        (20250518, 9999, {"vignette_min": "FULLY", "can_see_sky": False}),
        (20250707, 823, {"vignette_min": "FULLY"}),
        (20250707, 824, {"vignette_min": "NO", "can_see_sky": True}),
        (20250819, 1052, {"vignette_min": "FULLY"}),
        (20250828, 1, {"science_program": "BLOCK-T417"}),
    ],
)
def test_lsstcam_date_rules(day, seq_num, expected):
    cards = {"ROTPA": -10.0, "FILTER": "ph_05", "FILTBAND": "y", "VIGN_MIN": "NO", "PROGRAM": "BLOCK-417"}
    assert_columns(mapped(LSSTCAM, cards, day, seq_num), expected)


@pytest.mark.parametrize(
    ("day", "expected"),
    [
        (20191201, {"img_type": "labobject", "can_see_sky": False}),
        (20200120, {"img_type": "engtest", "s_ra": 57.2957795}),
        (20200301, {"img_type": "science", "s_ra": 1.0}),
        (20210101, {"s_ra": 150.1541667}),
        (20210213, {"s_ra": 10.0}),
    ],
)
def test_latiss_date_rules(day, expected):
    cards = SKY | {"RA": 1.0, "DEC": -0.5, "IMGTYPE": "OBJECT", "DATE-BEG": f"{day}T230000"}
    assert_columns(mapped(LATISS, cards, day), expected)


@pytest.mark.parametrize("cards", [{"SEQNUM": 8}, {"DAYOBS": None}, {"OBSID": "other"}, {"TIMESYS": "UTC"}])
def test_a_header_that_is_not_what_its_name_says_is_refused(cards):
    with pytest.raises(BadFileError, match=next(iter(cards))):
        mapped(LSSTCAM, cards)


_NAME = ExposureName("MC", "O", 20260519, 7)
_VALUE_KEYWORDS = sorted(
    set(primary_cards(LATISS, _NAME, "science")) - {"OBSID", "CONTRLLR", "DAYOBS", "SEQNUM", "TIMESYS"}
)


@settings(max_examples=300)
@given(
    st.sampled_from([LSSTCAM, LATISS]),
    st.dictionaries(
        st.sampled_from(_VALUE_KEYWORDS),
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.datetimes()
        | st.sampled_from(["2026-05-20T00:00:00+02:00", "altaz", "fk4", 10**400, "a\0b"]),
    ),
)  # fmt: skip
def test_no_value_costs_more_than_its_own_columns(instrument, damage):
    name = ExposureName(instrument.camera_code, "O", 20260519, 7)
    row = mapped(instrument, primary_cards(instrument, name, "science") | damage)
    assert row["exposure_id"] == 2026051900007
    assert all(value == value and "\0" not in str(value) for value in row.values())


@settings(max_examples=20)
@given(st.floats(0, 360), st.floats(-89, 30), st.floats(59000, 61200))
def test_horizontal_positions_are_astropys(ra, dec, mjd):
    site = EarthLocation.from_geodetic(-70.7366833, -30.24074167, 2750)
    with iers.conf.set_temp("auto_download", False), warnings.catch_warnings(action="ignore"):
        frame = AltAz(location=site, obstime=Time(mjd, format="mjd", scale="tai"))
        expected = SkyCoord(ra, dec, unit="deg").transform_to(frame)
        found = SkyCoord(*to_horizontal(ra, dec, mjd), unit="deg", frame=frame)
        assert found.separation(expected) < 0.1 * units.arcsec
