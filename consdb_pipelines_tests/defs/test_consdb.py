from datetime import UTC, datetime

import dagster as dg
import pytest

from consdb_pipelines import postgres
from consdb_pipelines.consdb.instruments import LATISS, LSSTCAM
from consdb_pipelines.consdb.tables import CCDVISIT1_QUICKLOOK, EXPOSURE_QUICKLOOK
from consdb_pipelines.defs.build import build_definitions
from consdb_pipelines.defs.common import MAX_TABLE_ROWS
from consdb_pipelines.local.simulated_night import SimulatedNight
from consdb_pipelines_tests.support.command import events
from consdb_pipelines_tests.support.nights import DAY, both_layouts, load, night_of_headers, select, set_roots

LATISS_CHECKS = {
    "ccdexposure_completeness",
    "exposure_id_encoding",
    "ccdexposure_key_agreement",
    "exposure_quicklook_coverage",
    "input_files_loaded",
    "times_inside_day_obs",
    "values_in_range",
    "rows_have_measurements",
}
LSSTCAM_CHECKS = LATISS_CHECKS | {
    "no_guider_products",
    "visit1_quicklook_coverage",
    "ccdexposure_quicklook_coverage",
    "ccdvisit1_quicklook_coverage",
    "no_calibration_science_products",
    "science_visits_have_zero_point",
}


def run_night(**options):
    job = build_definitions().resolve_job_def("consdb_night")
    return job.execute_in_process(partition_key=str(DAY), raise_on_error=False, **options)


def checks(result, instrument):
    evaluations = result.get_asset_check_evaluations()
    return {check.check_name: check for check in evaluations if check.asset_key.path[0] == instrument}


def failed(result, instrument):
    return {name for name, check in checks(result, instrument).items() if not check.passed}


def table(check, name):
    return [tuple(record.data.values()) for record in check.metadata[name].records]


def test_definitions_load_with_no_settings_and_the_schedule_is_then_stopped():
    defs = build_definitions()
    dg.Definitions.validate_loadable(defs)
    assert sum(spec.group_name in ("lsstcam", "latiss") for spec in defs.resolve_all_asset_specs()) == 14
    assert defs.resolve_schedule_def("consdb_nightly").default_status == dg.DefaultScheduleStatus.STOPPED


def test_the_schedule_asks_at_1206_utc_for_the_night_that_has_just_ended(database, monkeypatch):
    monkeypatch.setenv("INSTRUMENTS", "latiss")
    defs = build_definitions()
    schedule = defs.resolve_schedule_def("consdb_nightly")
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("6 12 * * *", "UTC")
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING
    tick = datetime(2026, 5, 20, 12, 6, tzinfo=UTC)
    with dg.build_schedule_context(
        scheduled_execution_time=tick, repository_def=defs.get_repository_def()
    ) as context:
        [request] = schedule.evaluate_tick(context).run_requests
    assert request.partition_key == str(DAY)
    result = run_night(asset_selection=request.asset_selection)
    assert (set(checks(result, "latiss")), checks(result, "lsstcam")) == (LATISS_CHECKS, {})


def test_a_run_loads_checks_and_alerts(database, tmp_path, monkeypatch, capfd):
    night = SimulatedNight(tmp_path, LSSTCAM, DAY, ["science"] * 3)
    night.rows[CCDVISIT1_QUICKLOOK] -= {(2, 94), (3, 94)}
    night.write()
    (night.quicklook_folder / "visit1_quicklook.more.csv").write_text("seq_num,<b>bold</b>\n1,2\n")
    set_roots(monkeypatch, night)
    result = run_night()

    assert result.success
    assert set(checks(result, "lsstcam")) == LSSTCAM_CHECKS
    assert failed(result, "lsstcam") == {"ccdvisit1_quicklook_coverage", "input_files_loaded"}
    coverage = checks(result, "lsstcam")["ccdvisit1_quicklook_coverage"]
    assert (coverage.partition, coverage.severity) == (str(DAY), dg.AssetCheckSeverity.ERROR)
    assert table(coverage, "failing_exposures") == [
        ("2-3", "ccdvisit1_quicklook has 192 of 193 detectors: missing 94 (R22_S11)")
    ]
    assert "materialize this night again" in coverage.metadata["what_to_do"].value
    [(problem,)] = table(checks(result, "lsstcam")["input_files_loaded"], "problems")
    assert problem.startswith("visit1_quicklook.more.csv: unknown column")
    assert problem.endswith("<b>bold</b>")

    assert failed(result, "latiss") == LATISS_CHECKS
    assert {check.severity for check in checks(result, "latiss").values()} == {dg.AssetCheckSeverity.WARN}
    assert sorted(events(capfd.readouterr().err)) == [
        f"ERROR event=consdb_table_consistency_alert instrument=lsstcam day_obs={DAY} num_inconsistencies=2 "
        "message='ccdvisit1_quicklook_coverage failed for seq_num 2-3'",
        f"WARNING event=consdb_table_consistency_no_data instrument=latiss day_obs={DAY}",
    ]


@both_layouts
def test_with_no_roots_a_read_only_role_observes(connection, read_only_role, tmp_path):
    night = SimulatedNight(tmp_path, LSSTCAM, DAY, ["science"] * 2)
    night.rows[EXPOSURE_QUICKLOOK].remove((2,))
    night.write()
    load(connection, night)
    connection.execute(f"REVOKE SELECT ON cdb_lsstcam.ccdexposure_camera FROM {read_only_role}")
    result = run_night()
    assert result.success
    assert failed(result, "lsstcam") == {"exposure_quicklook_coverage"}
    metadata = {
        event.asset_key.path[1]: event.metadata
        for event in result.asset_materializations_for_node("lsstcam_night")
    }
    assert metadata["ccdvisit1_quicklook"]["dagster/partition_row_count"].value == 386
    assert {entry["mode"].value for entry in metadata.values()} == {"observed"}


def test_a_broken_instrument_fails_the_run_and_spares_the_other(connection, database, capfd):
    connection.execute("DROP SCHEMA cdb_latiss CASCADE")
    result = run_night()
    assert not result.success
    assert (checks(result, "latiss"), set(checks(result, "lsstcam"))) == ({}, LSSTCAM_CHECKS)
    log = capfd.readouterr().err
    assert sum("event=consdb_table_consistency_error instrument=latiss" in line for line in events(log)) == 1
    assert database.password.revealed not in log + str(result.all_events)


@pytest.mark.parametrize("loading", [False, True])
def test_a_locked_table_ends_in_an_error_event(connection, tmp_path, monkeypatch, capfd, loading):
    monkeypatch.setattr(postgres, "PATIENCE", "200ms")
    if loading:
        set_roots(monkeypatch, night_of_headers(tmp_path))
    with connection.transaction():
        connection.execute("LOCK cdb_lsstcam.ccdexposure")
        assert not run_night().success
    [error] = [line for line in events(capfd.readouterr().err) if "instrument=lsstcam" in line]
    assert "_consistency_error" in error
    assert "timeout" in error


@pytest.mark.parametrize(("overwrite", "humidity"), [(False, 10), (True, 20)])
def test_overwrite_is_run_config(connection, tmp_path, monkeypatch, overwrite, humidity):
    night = night_of_headers(tmp_path, LATISS, ["bias"])
    night.write_header(1, HUMIDITY=10)
    load(connection, night)
    night.write_header(1, HUMIDITY=20)
    set_roots(monkeypatch, night)
    assert run_night(run_config={"ops": {"latiss_night": {"config": {"overwrite": overwrite}}}}).success
    assert select(connection, "SELECT humidity FROM cdb_latiss.exposure") == [(humidity,)]


def test_metadata_stays_small_however_bad_the_night(connection):
    connection.execute(
        "INSERT INTO cdb_latiss.exposure (exposure_id, exposure_name, controller, day_obs, seq_num)"
        f" SELECT n, 'name', 'O', {DAY}, n FROM generate_series(1, 500) AS n"
    )
    check = checks(run_night(), "latiss")["exposure_id_encoding"]
    assert check.metadata["num_inconsistencies"].value == 500
    assert table(check, "failing_exposures")[MAX_TABLE_ROWS:] == [("...", "and 400 more")]
