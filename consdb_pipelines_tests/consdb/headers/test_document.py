import math
import random

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from consdb_pipelines.consdb.headers.document import parse_header
from consdb_pipelines.consdb.identifiers import ExposureName
from consdb_pipelines.consdb.instruments import LATISS, LSSTCAM
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.local.simulated_headers import header_text, primary_cards


def simulated(instrument, without=()):
    name = ExposureName(instrument.camera_code, "O", 20260519, 1)
    return header_text(instrument, primary_cards(instrument, name, "science"), without).encode()


def assert_every_cut_is_noticed(content, instrument, cuts):
    assert not parse_header(content, instrument).doubts
    for cut in cuts:
        try:
            complaints = parse_header(content[:cut], instrument).doubts
        except BadFileError as error:
            complaints = [str(error)]
        assert any("truncated" in complaint for complaint in complaints), (cut, content[:cut][-200:])


def line_ends(content):
    return [place + 1 for place, byte in enumerate(content[:-1]) if byte == ord("\n")]


def test_a_latiss_file_cut_at_any_byte_is_noticed():
    content = simulated(LATISS)
    assert_every_cut_is_noticed(content, LATISS, range(len(content)))


def test_the_real_latiss_file_cut_at_any_line_is_noticed(reference_data):
    [path] = (reference_data / "header_service").glob("*.yaml")
    assert_every_cut_is_noticed(path.read_bytes(), LATISS, line_ends(path.read_bytes()))


def test_an_lsstcam_file_cut_at_a_line_is_noticed():
    content = simulated(LSSTCAM)
    ends = line_ends(content)
    assert_every_cut_is_noticed(
        content, LSSTCAM, ends[:300] + random.Random(1).sample(ends, 100) + ends[-130:]
    )


def test_a_sensor_missing_from_the_middle_is_left_to_the_completeness_rule():
    header = parse_header(simulated(LSSTCAM, without=[94]), LSSTCAM)
    assert (set(range(205)) - set(header.sensors), header.doubts) == ({94}, [])


def test_an_unknown_sensor_is_named_and_the_others_are_kept():
    header = parse_header(simulated(LSSTCAM).replace(b"R22S11_", b"R99S11_"), LSSTCAM)
    assert len(header.sensors) == 204
    assert header.doubts == ["section R99S11_PRIMARY names no lsstcam sensor, and was left out"]


@given(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text()
    | st.sampled_from(["47798e53", "0089", "NO", "1e5", "2024-08-01T17:20:20.845", "1:30", "0o17", "~"])
)  # fmt: skip
def test_values_come_back_as_the_service_wrote_them(value):
    """The service writes with PyYAML."""
    cards = [
        {"keyword": "KEY", "value": "an earlier card", "comment": ""},
        {"keyword": "KEY", "value": value, "comment": ""},
    ]
    content = yaml.dump(
        {"PRIMARY": cards, "R00S00_PRIMARY": [*cards, dict(cards[0])]}, sort_keys=False
    ).encode()
    found = parse_header(content, LATISS).primary.values["KEY"]
    assert type(found) is type(value)
    assert found == value or math.isnan(found)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PRIMARY: \xff\n", "not valid YAML"),
        (b"- a list\n", "no PRIMARY section"),
        (b"OBSID: a flat header\n", "no PRIMARY section"),
        (b"PRIMARY: 5\n", "without keyword and value"),
        (b"PRIMARY: [{keyword: A, value: [1]}]\n", "list or mapping"),
        (b"PRIMARY: [{keyword: A, value: 2024-13-45}]\n", "not valid YAML"),
        (b"PRIMARY: " + b"[" * 2000 + b"]" * 2000 + b"\n", "without keyword and value"),
        (
            b"PRIMARY: &all ["
            + b"{keyword: A, value: 1}," * 1000
            + b"]\n"
            + b"".join(b"S%d: *all\n" % n for n in range(200)),
            "more than 100000 cards",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_documents_are_refused_with_a_cause(content, cause):
    with pytest.raises(BadFileError, match=cause):
        parse_header(content, LATISS)


@pytest.mark.parametrize(
    "content", [b"[" * 10**6, b"{a: " * 10**5 + b"}" * 10**5, b"]" * 10**5 + b"[\n" * 10**5], ids=len
)
def test_deep_nesting_is_refused_before_it_is_parsed(content):
    with pytest.raises(BadFileError, match="brackets open at once"):
        parse_header(content + b"\n", LATISS)
