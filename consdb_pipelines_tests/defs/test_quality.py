import json
import subprocess
import sys

import dagster as dg
import pytest

from consdb_pipelines.quality import consdb, engine
from consdb_pipelines_tests.quality.support import write_suite
from consdb_pipelines_tests.support.command import events
from consdb_pipelines_tests.support.nights import DAY
from consdb_pipelines_tests.support.runs import execute, failing

OK = f"INFO event=consdb_table_consistency_ok instrument=latiss day_obs={DAY}"


@pytest.fixture
def damp_night(connection):
    """It breaks no rule."""
    connection.execute(
        f"""
        INSERT INTO cdb_latiss.exposure
            (exposure_id, exposure_name, controller, day_obs, seq_num, img_type, humidity)
        VALUES ({DAY}00003, '<b>name</b>', 'O', {DAY}, 3, 'bias', 120);
        INSERT INTO cdb_latiss.ccdexposure (ccdexposure_id, exposure_id, day_obs, seq_num, detector)
        VALUES (1, {DAY}00003, {DAY}, 3, 0)
        """
    )


def run_latiss():
    tables = (spec.name for spec in consdb.TABLES)
    keys = [dg.AssetKey(["latiss", name]) for name in tables]
    return execute("consdb_night", partition_key=str(DAY), asset_selection=keys, raise_on_error=False)


def test_bad_values_warn_with_their_keys_and_leave_the_alert_line_alone(
    damp_night, read_only_role, tmp_path, monkeypatch, capfd
):
    unmet = {"type": "expect_column_values_to_be_null", "kwargs": {"column": "exposure_name"}}
    write_suite(monkeypatch, tmp_path, "latiss/exposure.json", json.dumps({"expectations": [unmet]}))
    result = run_latiss()
    assert (result.success, events(capfd.readouterr().err)) == (True, [OK])
    failed = failing(result)
    assert {(check.severity.name, check.partition) for check in failed.values()} == {("WARN", str(DAY))}
    assert {name: [r.data for r in check.metadata["findings"].records] for name, check in failed.items()} == {
        "values_in_range": [{"finding": "humidity is outside 0 to 100: 120", "keys": "1 row: seq_num 3"}],
        "site_suites": [
            {
                "finding": "exposure.json: expect_column_values_to_be_null(exposure_name): <b>name</b>",
                "keys": "1 row: seq_num 3",
            }
        ],
    }
    assert result.asset_materializations_for_node("latiss_night")[0].metadata["seq_num_gaps"].value == "1-2"


def test_a_suite_that_crashes_fails_the_run_but_spares_the_rules_and_the_alert_line(
    damp_night, monkeypatch, capfd
):
    monkeypatch.setattr(consdb, "examine", None)
    result = run_latiss()
    assert (result.success, events(capfd.readouterr().err)) == (False, [OK])
    passed = {check.check_name for check in result.get_asset_check_evaluations() if check.passed}
    assert "ccdexposure_completeness" in passed
    assert "values_in_range" not in passed


def test_the_verification_run_examines_the_nights_values(observatory):
    visit = observatory.visit(0.1, range(3))
    visit.forced_sources.loc[1, "diaObjectId"] = 5
    observatory.store(visit)
    assert failing(execute("ppdb_verification", partition_key=str(DAY))).keys() == {"references_resolve"}


def test_replication_and_an_empty_night_do_not_import_the_library(observatory, database):
    observatory.observe(0.1, range(3))
    script = f"""
import sys
from consdb_pipelines.definitions import defs
assert defs.resolve_job_def("ppdb_replication").execute_in_process().success
assert defs.resolve_job_def("consdb_night").execute_in_process(partition_key="{DAY}").success
print("great_expectations" in sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split()[-1] == "False"
    assert len(observatory.stored("DiaSource")) == 3


def test_telemetry_is_off():
    assert engine._frames().data_asset.datasource.data_context.config.analytics_enabled is False
