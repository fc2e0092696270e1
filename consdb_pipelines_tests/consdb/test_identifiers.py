import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from consdb_pipelines.consdb.identifiers import ExposureName
from consdb_pipelines.consdb.instruments import GUIDERS, LSSTCAM, SCIENCE, WAVEFRONT
from consdb_pipelines.consdb.ranges import format_ranges


@pytest.mark.parametrize(
    ("name", "exposure_id", "first_ccdexposure_id"),
    [
        ("MC_O_20250415_000060", 2025041500060, 46833613824),
        ("AT_O_20240624_000169", 2024062400169, 44359002368),
        ("CC_S_20240403_000451", 7024040300451, 730865976064),
    ],
)
def test_published_ids(name, exposure_id, first_ccdexposure_id):
    parsed = ExposureName.parse(name)
    assert (str(parsed), parsed.exposure_id, parsed.first_ccdexposure_id) == (
        name,
        exposure_id,
        first_ccdexposure_id,
    )


@pytest.mark.parametrize(
    ("controller", "day", "leading_digit"),
    [("C", 20231004, 3), ("C", 20231005, 2), ("P", 20250417, 5), ("P", 20250418, 2), ("Q", 20250417, 6),
     ("S", 20250418, 2), ("H", 20260101, 4)],
)  # fmt: skip
def test_controllers_lose_their_offset_on_their_dates(controller, day, leading_digit):
    assert ExposureName("MC", controller, day, 1).exposure_id // 10**12 == leading_digit


@pytest.mark.parametrize(
    "name",
    ["MC_X_20250415_000060", "MC_O_20251345_000060", "MC_O_20250415_032768", "MC_O_20091231_000001", "MC_O"],
)
def test_names_without_valid_ids_are_refused(name):
    with pytest.raises(ValueError):
        ExposureName.parse(name)


@given(st.lists(st.integers(0, 40)))
def test_ranges_are_shortest_and_lose_nothing(numbers):
    parts = [[int(end) for end in part.split("-")] for part in format_ranges(numbers).split(",") if part]
    assert [n for part in parts for n in range(part[0], part[-1] + 1)] == sorted(set(numbers))
    assert len(parts) == sum(n - 1 not in numbers for n in set(numbers))


def test_detectors_are_described_in_ranges_with_names():
    assert LSSTCAM.describe_detectors([205, 94, 204, 203, -1, 206]) == (
        "-1 (no such detector), 94 (R22_S11), 203-204 (R44_SW0 to R44_SW1), 205-206 (no such detector)"
    )


def test_the_focal_plane_is_the_real_one(reference_data):
    with (reference_data / "lsstcam_detectors.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert tuple(f"{row['raft']}_{row['sensor']}" for row in rows) == LSSTCAM.sensors
    for role, detectors in (("science", SCIENCE), ("guider", GUIDERS), ("wavefront", WAVEFRONT)):
        assert {int(row["detector"]) for row in rows if row["role"] == role} == detectors
