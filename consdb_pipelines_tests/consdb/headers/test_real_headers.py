"""Rubin's real headers, loaded by the command, against the values that Rubin's own tests assert."""

import json
import shutil

import pytest
import yaml
from pytest import approx

from consdb_pipelines.consdb.headers.locating import path_of
from consdb_pipelines.consdb.identifiers import ExposureName
from consdb_pipelines.consdb.ingestion import ingest_night
from consdb_pipelines.consdb.instruments import LATISS, LSSTCAM
from consdb_pipelines.local.simulated_headers import header_text
from consdb_pipelines.quality.checks import ZERO_POINT
from consdb_pipelines.quality.consdb import examine
from consdb_pipelines.settings import ConsDbRoots
from consdb_pipelines_tests.support.command import run
from consdb_pipelines_tests.support.nights import select, select_dicts

COLUMNS = {
    "boresight_rotation_angle": "sky_rotation",
    "can_see_sky": "can_see_sky",
    "dark_time": "dark_time",
    "exposure_id": "exposure_id",
    "exposure_group": "group_id",
    "exposure_time": "shut_time",
    "exposure_time_requested": "exp_time",
    "focus_z": "focus_z",
    "has_simulated_content": "emulated",
    "object": "target_name",
    "observation_counter": "seq_num",
    "observation_id": "exposure_name",
    "observation_type": "img_type",
    "observation_reason": "observation_reason",
    "observing_day": "day_obs",
    "physical_filter": "physical_filter",
    "pressure": "pressure",
    "relative_humidity": "humidity",
    "science_program": "science_program",
    "temperature": "air_temp",
}
# This header has none of these values. Rubin supplies them in a correction for that one exposure.
NEED_A_CORRECTION = {
    "MC_O_20251121_000156": {
        "sky_rotation",
        "can_see_sky",
        "focus_z",
        "pressure",
        "humidity",
        "air_temp",
        "target_name",
    }
}


@pytest.fixture
def load_raw_header(connection, reference_data, tmp_path):
    def load(file_name):
        path = reference_data / "raw_headers" / file_name
        cards = (json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_text())
        instrument = LATISS if file_name.startswith("latiss") else LSSTCAM
        name = ExposureName.parse(cards["OBSID"])
        (wrapped := tmp_path / path_of(instrument, name)).parent.mkdir(parents=True, exist_ok=True)
        wrapped.write_text(header_text(instrument, cards))
        assert not ingest_night(connection, instrument, name.day_obs, ConsDbRoots(str(tmp_path))).problems
        [row] = select_dicts(
            connection, f"SELECT * FROM {instrument.schema}.exposure WHERE exposure_name = '{name}'"
        )
        query = (
            f"SELECT detector, ccdexposure_id FROM {instrument.schema}.ccdexposure"
            f" WHERE exposure_id = {row['exposure_id']}"
        )
        return row, dict(select(connection, query))

    return load


def test_raw_headers_give_their_expected_values(load_raw_header, reference_data):
    expectations = json.loads((reference_data / "raw_headers_expected.json").read_text())
    assert len(expectations) == 12
    differences = {}
    for file_name, expected in expectations.items():
        row, ids = load_raw_header(file_name)
        assert ids[expected["detector_num"]] == expected["detector_exposure_id"]
        assert row["seq_num"] - row["cur_index"] + 1 == expected["group_counter_start"]
        assert row["seq_num"] + row["max_index"] - row["cur_index"] == expected["group_counter_end"]
        for key in COLUMNS.keys() & expected.keys():
            value = expected[key]
            if isinstance(value, dict):
                value = approx(value["value"] * (100 if value["unit"] == "hPa" else 1), rel=1e-12)
            if row[COLUMNS[key]] != value:
                differences.setdefault(row["exposure_name"], set()).add(COLUMNS[key])
        if row["altitude"] and row["altitude_start"] and row["controller"] == "O":
            assert row["altitude"] == approx(row["altitude_start"], abs=0.3), file_name
    assert differences == NEED_A_CORRECTION


@pytest.mark.parametrize(
    ("file_name", "s_ra"),
    [
        ("latiss-AT_O_20210212_000006.yaml", 260.024385071917),
        ("latiss-AT_O_20210210_000011.yaml", 355.41750341182313),
    ],
)
def test_early_latiss_pointing_is_corrected(load_raw_header, file_name, s_ra):
    assert load_raw_header(file_name)[0]["s_ra"] == approx(s_ra, rel=1e-13)


def test_the_real_header_service_file(connection, reference_data, tmp_path):
    shutil.copytree(reference_data / "header_service", tmp_path / "ATHeaderService/header/2024/08/01")
    assert run("consdb", "ingest", "2024-08-01", CONSDB_HEADER_ROOT=str(tmp_path)).returncode == 0
    [row] = select_dicts(
        connection,
        "SELECT * FROM cdb_latiss.exposure JOIN cdb_latiss.ccdexposure USING (exposure_id)"
        " JOIN cdb_latiss.ccdexposure_camera USING (ccdexposure_id)",
    )
    expected = {
        "exposure_name": "AT_O_20240801_000302",
        "exposure_id": 2024080100302,
        "ccdexposure_id": 44677803520,
        "vignette_min": "FULLY",
        "dome_azimuth": 2.58,
        "scheduler_note": "here is a test OBSANNOT string",
        "img_type": "flat",
        "physical_filter": "SDSSr_65mm~empty",
        "s_ra": None,
        "airmass": None,
        "can_see_sky": False,
        "simulated": False,
        "azimuth": approx(188.7615, abs=1e-4),
        "temp_set": approx(-104.15),
        "ccd_temp": None,
    }
    assert {column: row[column] for column in expected} == expected
    assert row["obs_end"].isoformat() == "2024-08-01T17:20:55.134000"


def test_the_checks_on_values_fail_only_the_real_headers_that_are_wrong(
    connection, load_raw_header, reference_data
):
    nights = set()
    for path in (reference_data / "raw_headers").iterdir():
        row, _ = load_raw_header(path.name)
        nights.add((LATISS if path.name.startswith("latiss") else LSSTCAM, row["day_obs"]))
    found = {
        (day, check.name)
        for instrument, day in nights
        for check, verdict in examine(connection, instrument, day).items()
        if verdict.findings and check is not ZERO_POINT
    }
    assert len(nights) > 10
    # A simulated exposure is dated ten years before its night, and a real one has no EXPTIME.
    assert found == {(20100217, "times_inside_day_obs"), (20220426, "values_in_range")}
