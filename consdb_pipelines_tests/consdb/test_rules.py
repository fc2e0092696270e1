import pytest

from consdb_pipelines.consdb.checking import check_night
from consdb_pipelines.consdb.instruments import INSTRUMENTS, LATISS, LSSTCAM
from consdb_pipelines.consdb.rules import rules_for
from consdb_pipelines.consdb.tables import CCDEXPOSURE_QUICKLOOK, CCDVISIT1_QUICKLOOK
from consdb_pipelines.local.simulated_night import SimulatedNight
from consdb_pipelines_tests.support import oracle
from consdb_pipelines_tests.support.nights import DAY, both_layouts, load
from consdb_pipelines_tests.support.old_layout import drop_combined_foreign_keys

DAYS = [20260518, 20260519, 20260520]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("instrument", INSTRUMENTS)
@pytest.mark.parametrize(("layout", "crossed_keys"), [("current", False), ("current", True), ("old", True)])
def test_the_rules_agree_with_the_oracle_on_random_faults(connection, layout, crossed_keys, instrument, seed):
    if crossed_keys and layout == "current":
        drop_combined_foreign_keys(connection, f"cdb_{instrument}")
    rows = oracle.random_rows(f"{seed} {layout} {crossed_keys}", instrument, DAYS, crossed_keys=crossed_keys)
    oracle.store(connection, instrument, rows, layout)

    unbroken = {rule.name for rule in rules_for(INSTRUMENTS[instrument])}
    for day in DAYS:
        violations = check_night(connection, INSTRUMENTS[instrument], day).violations
        assert [(v.rule, v.seq_num, v.detectors) for v in violations] == oracle.expected_violations(
            instrument, rows, day
        )
        unbroken -= {violation.rule for violation in violations}
    assert unbroken == (set() if crossed_keys else {"ccdexposure_key_agreement"})


@both_layouts
def test_details_name_the_detectors(connection, tmp_path):
    night = SimulatedNight(tmp_path, LSSTCAM, DAY, ["science", "cwfs", "bias", "science"])
    night.rows[CCDVISIT1_QUICKLOOK] ^= {(1, 94), (1, 192), (1, 189), (3, 0), (3, 1)}
    night.rows[CCDEXPOSURE_QUICKLOOK] ^= {(1, 189), (1, 190), (2, 188), (2, 191)}
    night.write()
    night.write_header(4, without=[202])
    assert not load(connection, night).problems
    connection.execute(
        "INSERT INTO cdb_lsstcam.ccdexposure (ccdexposure_id, exposure_id, day_obs, seq_num, detector)"
        f" VALUES (1, {DAY}00004, {DAY}, 4, 205)"
    )
    assert [(v.seq_num, v.detail) for v in check_night(connection, LSSTCAM, DAY).violations] == [
        (4, "ccdexposure has 204 of 205 detectors: missing 202 (R44_SG1); stray 205 (no such detector)"),
        (2, "ccdexposure_quicklook has 188 of 189 detectors: missing 188 (R43_S22)"),
        (1, "ccdvisit1_quicklook has 192 of 193 detectors: missing 94 (R22_S11)"),
        (3, "bias frame has ccdvisit1_quicklook rows for 0-1 (R01_S00 to R01_S01)"),
        (
            1,
            "ccdexposure_quicklook has rows for guider 189-190 (R00_SG0 to R00_SG1); "
            "ccdvisit1_quicklook has rows for guider 189 (R00_SG0)",
        ),
    ]


def test_latiss_needs_only_the_tables_that_its_rules_name(connection, tmp_path):
    night = SimulatedNight(tmp_path, LATISS, DAY, ["science"])
    night.write()
    load(connection, night)
    connection.execute("DROP TABLE cdb_latiss.visit1_quicklook, cdb_latiss.ccdvisit1_quicklook")
    report = check_night(connection, LATISS, DAY)
    assert (report.exposures, report.violations) == (1, [])
