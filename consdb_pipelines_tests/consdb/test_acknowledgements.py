import base64
import json
import random
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from consdb_pipelines.consdb.acknowledgements import KnownGaps
from consdb_pipelines.consdb.acknowledgements_file import MAX_BYTES, known_gaps, parse
from consdb_pipelines.consdb.instruments import LATISS, LSSTCAM
from consdb_pipelines.consdb.ranges import format_ranges
from consdb_pipelines.consdb.tables import CCDVISIT1_QUICKLOOK, VISIT1_QUICKLOOK
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.local.simulated_night import SimulatedNight
from consdb_pipelines.overview.focal_plane import KNOWN, SHADES
from consdb_pipelines_tests.support.command import events, run
from consdb_pipelines_tests.support.nights import DAY, load
from consdb_pipelines_tests.support.runs import execute

COVERAGE, VISIT_ROW = "ccdvisit1_quicklook_coverage", "visit1_quicklook_coverage"
FIELDS = {
    "instrument": '"lsstcam"',
    "rule": f'"{COVERAGE}"',
    "days": DAY,
    "detectors": '"R22"',
    "reason": '"R22 is off"',
}
ALERT = f"ERROR event=consdb_table_consistency_alert instrument=lsstcam day_obs={DAY} num_inconsistencies="


def entry(**changes):
    fields = {key: value for key, value in (FIELDS | changes).items() if value is not None}
    return "[[gap]]\n" + "".join(f"{key} = {value}\n" for key, value in fields.items())


VISIT_ROW_ENTRY = entry(rule=f'"{VISIT_ROW}"', detectors=None, seq_nums=4)


@pytest.fixture
def gaps(tmp_path, monkeypatch):
    monkeypatch.setenv("CONSDB_ACKNOWLEDGEMENTS", str(tmp_path / "gaps.toml"))
    return tmp_path / "gaps.toml"


@pytest.fixture
def night_with_gaps(connection, tmp_path, monkeypatch):
    night = SimulatedNight(tmp_path, LSSTCAM, DAY, ["science"] * 4)
    night.rows[CCDVISIT1_QUICKLOOK] -= {(n, each) for n in (1, 2, 3) for each in range(90, 99)} | {(3, 7)}
    night.rows[VISIT1_QUICKLOOK].remove((4,))
    night.write()
    load(connection, night)
    monkeypatch.setenv("INSTRUMENTS", "lsstcam")


def test_known_gaps_leave_the_alert_and_stay_in_the_report(night_with_gaps, gaps):
    gaps.write_text(entry() + VISIT_ROW_ENTRY.replace("R22 is off", "Pach\\u00f3n"))
    result = run("consdb", "check", DAY, "--strict", PYTHONIOENCODING="ascii")
    assert "no visit1_quicklook row [acknowledged: Pach\\xf3n]" in result.stdout
    # Exposure 3 also lacks a detector that nobody expected.
    assert (result.returncode, events(result.stderr)) == (
        3,
        [f"{ALERT}1 message='{COVERAGE} failed for seq_num 3'"],
    )
    assert "4 exposures, 1 violation, 3 known gaps" in result.stdout
    assert "missing 90-98 (R22_S00 to R22_S22) [acknowledged: R22 is off]" in result.stdout

    gaps.write_text(entry() + VISIT_ROW_ENTRY + entry(detectors=7, seq_nums=3, reason='"a glitch"'))
    result = run("consdb", "check", DAY, "--strict", "--json")
    assert (result.returncode, events(result.stderr)) == (
        0,
        [f"INFO event=consdb_table_consistency_ok instrument=lsstcam day_obs={DAY}"],
    )
    reasons = [violation["acknowledged"] for violation in json.loads(result.stdout)]
    assert reasons == ["R22 is off", "R22 is off", "R22 is off; a glitch", "R22 is off"]


def test_a_faulty_file_silences_nothing_not_even_with_its_sound_entries(night_with_gaps, gaps):
    gaps.write_text(entry() + entry(days=20260532))
    result = run("consdb", "check", DAY)
    alert, error = events(result.stderr)
    assert (result.returncode, alert.startswith(f"{ALERT}4 ")) == (1, True)
    assert "event=consdb_table_consistency_error" in error
    assert 'message=\'gaps.toml, line 10: days: "20260532" is not a day' in error


def test_dagsters_checks_follow_the_file(night_with_gaps, gaps, monkeypatch):
    def run_night():
        result = execute("consdb_night", partition_key=str(DAY), raise_on_error=False)
        evaluations = result.get_asset_check_evaluations()
        return result, {each.check_name: each for each in evaluations if each.asset_key.path[0] == "lsstcam"}

    monkeypatch.setenv("CONSDB_PAGES_URL", "http://127.0.0.1/pages/")
    gaps.write_text(entry() + VISIT_ROW_ENTRY)
    result, checks = run_night()
    assert (result.success, checks[VISIT_ROW].passed, checks[COVERAGE].passed) == (True, True, False)
    assert checks[VISIT_ROW].description.endswith("apart from 1 known gap.")
    metadata = checks[COVERAGE].metadata
    assert metadata["num_inconsistencies"].value == 1
    listed = [metadata[name].records[0].data["seq_num"] for name in ("failing_exposures", "known_gaps")]
    assert listed == ["3", "1-2"]
    assert metadata["night_page"].value == f"http://127.0.0.1/pages/nights/lsstcam/{DAY}?rule={COVERAGE}"
    picture = base64.b64decode(metadata["focal_plane"].value.partition("base64,")[2][:-1]).decode()
    # The legend shows each colour once more.
    assert (picture.count(KNOWN), picture.count(SHADES[-1])) == (9 + 1, 1 + 1)

    gaps.write_text(VISIT_ROW_ENTRY + "[[gap]\n")
    result, checks = run_night()
    assert (result.success, checks[VISIT_ROW].passed) == (False, False)
    assert "gaps.toml, line 7" in result.failure_data_for_node("lsstcam_night").error.message


def test_an_entry_holds_for_its_instrument_and_nights_through_its_last_day(gaps):
    today = datetime.now(UTC).date()
    gaps.write_text(entry(days='"20260430..20260502"') + entry(expires=today - timedelta(days=1)))
    counts = [len(known_gaps(LSSTCAM, day).in_force) for day in (20260429, 20260430, 20260502, 20260503, DAY)]
    assert counts == [0, 1, 1, 0, 0]
    assert (len(known_gaps(LSSTCAM, DAY).expired), known_gaps(LATISS, 20260501).in_force) == (1, [])
    [last] = parse(entry(expires="2026-06-30").encode())
    assert [last.has_expired(day) for day in (date(2026, 6, 30), date(2026, 7, 1))] == [False, True]


@pytest.mark.parametrize(
    ("key", "spellings"),
    [
        ("days", ['"2026-05-19..2026-05-19"', "2026-05-19", f'["{DAY}"]', f'"{DAY}-{DAY}"']),
        ("detectors", ['"90-98"', '"r22"', '[90, "91..93, R22_S11", "95 - 98"]']),
        ("instrument", ['"LSSTCam "']),
        ("rule", [f'["{COVERAGE}"]']),
    ],
)
def test_spellings(key, spellings):
    for spelling in spellings:
        as_windows_saves_it = entry(**{key: spelling}).replace("\n", "\r\n").encode("utf-8-sig")
        assert parse(as_windows_saves_it) == parse(entry().encode())


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (entry(instrument='"comcam"'), 2, "none of lsstcam, latiss"),
        (entry(instrument='"latiss"'), 3, "none of latiss's rules"),
        (entry(days='"20260520..20260519"'), 4, "runs backwards"),
        (entry(days="[]"), 4, "empty"),
        (entry(days=None), 1, "has no days"),
        (entry(detectors=205), 5, "no detector 205"),
        (entry(detectors='"0-999999999"'), 5, "no detector"),
        (entry(detectors='"R55"'), 5, "is not like"),
        (entry(detectors='""'), 5, "empty"),
        (entry(detectors=None), 1, "needs seq_nums or detectors"),
        (entry(rule=f'"{VISIT_ROW}"'), 5, "about whole exposures"),
        (entry(reason='" "'), 6, "say why"),
        (entry(reason="unquoted"), 6, "not TOML"),
        (entry(reason="\u201cpasted\u201d"), 6, "not TOML (Invalid value, at a left double quotation mark)"),
        (entry(days=f"\xa0{DAY}"), 4, "not TOML (Invalid value, at a no-break space)"),
        (entry(reason='"""never closed'), 6, "not TOML"),
        *[(entry(seq_nums=value), 7, "seq_nums: ") for value in ("true", 1.5, -1, '"1,,2"', "[[1]]")],
        (entry(expiry="2026-06-30"), 7, "'expiry' is none of"),
        (entry(expires='"01/02/2026"'), 7, "is not a day"),
        (entry() + "days = 1\n", 7, "not TOML"),
        (entry() + "[gap.more]\n", 1, "'more' is none of"),
        (entry() + "[[gaps]]\n", 7, "must begin with [[gap]]"),
    ],
)
def test_a_fault_names_its_line(text, line, cause):
    sound = entry(reason='"""\n[[gap]]\ndays = 1\n"""', days=f"[ # ]\n{DAY},\n]") + "\n# days = 1\n"
    for before in ("", sound):
        with pytest.raises(BadFileError) as refusal:
            parse((before + text + sound * (not cause.startswith("not TOML"))).encode())
        assert str(refusal.value).startswith(f"line {before.count(chr(10)) + line}: ")
        assert cause in str(refusal.value)


def test_a_file_that_cannot_be_read_is_an_error(gaps):
    assert "cannot read CONSDB_ACKNOWLEDGEMENTS: No such file" in known_gaps(LSSTCAM, DAY).error
    for content, cause in [
        (entry(reason='"Pachón"').encode("latin-1"), "line 6: this is not UTF-8"),
        (b"#" * (MAX_BYTES + 1), "more than 1,000,000 bytes"),
        (entry().replace("[[gap]]", "[gap]").encode(), "line 1: found 'gap'"),
        (b"gap = " + b"[" * 5000, "line 1: this is not TOML"),
    ]:
        gaps.write_bytes(content)
        found = known_gaps(LSSTCAM, DAY)
        assert (cause in found.error, list(found.in_force)) == (True, [])


def test_any_damage_is_either_read_or_refused_with_a_line():
    rng, whole, refused = random.Random(6), entry(expires="2026-06-30") + VISIT_ROW_ENTRY, 0
    for _ in range(1500):
        start = rng.randrange(len(whole))
        noise = "".join(rng.choices("[]{}\"'=.,-#\n\r 09aé\\", k=rng.randrange(3)))
        text = whole[:start] + noise + whole[start + rng.randrange(4) :]
        try:
            parse(text.encode())
        except BadFileError as error:
            refused += 1
            assert 1 <= int(str(error).removeprefix("line ").partition(":")[0]) <= text.count("\n") + 1
    assert 1000 < refused < 1500


_FEW = st.frozensets(st.integers(0, 5), min_size=1)


@given(st.lists(st.tuples(_FEW, _FEW), max_size=4), st.integers(0, 5), _FEW)
def test_a_violation_is_acknowledged_only_if_each_of_its_detectors_is(selections, seq_num, detectors):
    text = "".join(
        entry(seq_nums=f'"{format_ranges(seq_nums)}"', detectors=sorted(named))
        for seq_nums, named in selections
    )
    gaps = KnownGaps(parse(text.encode()))
    expected = {each for seq_nums, named in selections if seq_num in seq_nums for each in named & detectors}
    assert gaps.expected_detectors(COVERAGE, seq_num, sorted(detectors)) == expected
    assert bool(gaps.reason_for(COVERAGE, seq_num, sorted(detectors))) == (expected == detectors)
    assert gaps.reason_for("no_guider_products", seq_num, sorted(detectors)) is None
