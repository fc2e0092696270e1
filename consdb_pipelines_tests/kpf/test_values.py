from datetime import datetime

import pytest
from astropy.coordinates import Angle
from hypothesis import given
from hypothesis import strategies as st

from consdb_pipelines.kpf import values
from consdb_pipelines.kpf.base_row import classify
from consdb_pipelines.kpf.fits.contents import Garbled


@pytest.mark.parametrize("datatype", ["float", "int", "bool", "datetime"])
@pytest.mark.parametrize("value", [None, "", "  ", "None", "nan", "-nan", float("nan"), Garbled("NaN")])
def test_blank_none_and_nan_are_absent(datatype, value):
    assert values.CONVERTERS[datatype](value) is None


@pytest.mark.parametrize(
    ("datatype", "value", "stored"),
    [
        ("float", "10.3923 ", 10.3923),
        ("float", -999, -999.0),
        ("int", "12", 12),
        ("int", 3.0, 3),
        ("bool", " Open", True),
        ("bool", "NO", False),
        ("bool", 2, True),
        ("string", 2.0, "2.0"),
        ("string", "None", "None"),
        ("string", "", ""),
        ("datetime", "2024-04-22T08:05:32.920", datetime(2024, 4, 22, 8, 5, 32, 920_000)),
        ("datetime", "2024-04-21 22:00:00-10:00", datetime(2024, 4, 22, 8)),
    ],
)
def test_good_values(datatype, value, stored):
    assert repr(values.CONVERTERS[datatype](value)) == repr(stored)


@pytest.mark.parametrize(
    ("datatype", "value"),
    [
        *[("float", value) for value in ("high", "1_0", "1,5", True, 1j, [1.0], Garbled("1.2.3"))],
        *[("int", value) for value in (3.5, 2**31, "inf")],
        *[("bool", value) for value in (1.0, "moving")],
        *[("string", value) for value in ("a\0", "a" * 3000, Garbled("'open"))],
        *[("datetime", value) for value in ("2024-13-01T00:00:00", 20240422, "0001-01-01T00:00+05:00")],
    ],
)
def test_bad_values(datatype, value):
    with pytest.raises(ValueError, match=r"^(is|holds) "):
        values.CONVERTERS[datatype](value)


@given(st.sampled_from("+- "), st.integers(0, 89), st.integers(0, 59), st.integers(0, 5999))
def test_angles_are_astropys(sign, degrees, minutes, hundredths):
    text = f"{sign}{degrees:02d}:{minutes:02d}:{hundredths / 100:05.2f}"
    assert values.to_angle(text) == pytest.approx(Angle(text, "deg").degree, abs=1e-12)


@pytest.mark.parametrize(
    ("changes", "source"),
    [
        ({}, "Star"),
        ({"FIUMODE": "None"}, "Star"),
        ({"FIUMODE": "Calibration"}, None),
        ({"ELAPSED": 0.0, "IMTYPE": "Dark"}, "Bias"),
        ({"IMTYPE": "Dark", "FFFB": "Yes"}, "Dark"),
        ({"IMTYPE": "Flatlamp", "FFFB": "YES "}, "Wide Flat"),
        ({"IMTYPE": "Flatlamp", "OCTAGON": "BrdbandFiber"}, "Flat"),
        ({"IMTYPE": "Flatlamp", "TARGNAME": "Sun", "FIUMODE": "None"}, None),
        ({"IMTYPE": "Arclamp", "OCTAGON": "U_daily"}, "UNe"),
        ({"TARGNAME": "SoCal"}, "Sun"),
        ({"TARGNAME": None}, "Unknown"),
    ],
)
def test_source(changes, source):
    cards = {"IMTYPE": "Object", "FFFB": "No", "OCTAGON": "Home", "TARGNAME": "1", "FIUMODE": "Observing"}
    assert classify({name: value for name, value in (cards | changes).items() if value is not None}) == source
