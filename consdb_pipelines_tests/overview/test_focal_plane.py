import csv
from collections import Counter
from itertools import combinations
from xml.etree import ElementTree

import pytest

from consdb_pipelines.consdb.instruments import LSSTCAM
from consdb_pipelines.overview import focal_plane
from consdb_pipelines.overview.geometry import place_of


def test_sensors_lie_where_the_camera_model_has_them(reference_data):
    with (reference_data / "lsstcam_detectors.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert len(rows) == 205
    for row in rows:
        place = place_of(LSSTCAM.sensors[int(row["detector"])])
        size = [int(row["nx_px"]) / 100, int(row["ny_px"]) / 100]
        assert (place.x, place.y) == (float(row["x_mm"]), float(row["y_mm"]))
        turned = size[::-1] if float(row["yaw_deg"]) % 180 else size
        assert [place.width, place.height] == pytest.approx(turned, abs=1)


def test_no_sensors_overlap():
    for one, other in combinations(map(place_of, LSSTCAM.sensors), 2):
        apart_in_x = 2 * abs(one.x - other.x) >= one.width + other.width
        assert apart_in_x or 2 * abs(one.y - other.y) >= one.height + other.height


def test_a_dead_raft_stands_out_when_whole_exposures_are_missing_too():
    counts = Counter(dict.fromkeys(range(189), 400)) + Counter(dict.fromkeys(range(90, 99), 5))
    picture = ElementTree.fromstring(
        focal_plane.draw(focal_plane.Tally(LSSTCAM, "missing", counts, Counter()))
    )
    fills = [sensor.find("{*}rect").get("fill") for sensor in picture.findall("{*}g")]
    assert [n for n, fill in enumerate(fills) if fill == focal_plane.SHADES[-1]] == [*range(90, 99)]
    assert fills.count(focal_plane.SHADES[0]) == 180
