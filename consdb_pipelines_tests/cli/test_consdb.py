import json
import signal
import socket

import pytest

from consdb_pipelines import day_obs, postgres
from consdb_pipelines.consdb.instruments import LATISS, LSSTCAM
from consdb_pipelines.consdb.tables import CCDEXPOSURE_QUICKLOOK, CCDVISIT1_QUICKLOOK
from consdb_pipelines.local.simulated_night import SimulatedNight
from consdb_pipelines_tests.support.command import events, run, service, wait_for
from consdb_pipelines_tests.support.nights import DAY, load, night_of_headers, select, set_roots

ALERT = (
    f"ERROR event=consdb_table_consistency_alert instrument=lsstcam day_obs={DAY} num_inconsistencies=4 "
    "message='ccdvisit1_quicklook_coverage failed for seq_num 1-2,4; no_guider_products failed for seq_num 3'"
)
LATISS_OK = f"INFO event=consdb_table_consistency_ok instrument=latiss day_obs={DAY}"


@pytest.fixture
def faulty_night(connection, tmp_path):
    lsstcam = SimulatedNight(tmp_path, LSSTCAM, DAY, ["science"] * 4)
    lsstcam.rows[CCDVISIT1_QUICKLOOK] ^= {(1, 94), (2, 94), (4, 0), (3, 189)}
    lsstcam.rows[CCDEXPOSURE_QUICKLOOK] ^= {(3, 189), (3, 202)}
    for night in (lsstcam, SimulatedNight(tmp_path, LATISS, DAY, ["science"])):
        night.write()
        load(connection, night)


def test_check_logs_the_specified_lines_with_a_read_only_role(faulty_night, read_only_role):
    result = run("consdb", "check", "2026-05-19")
    assert (result.returncode, events(result.stderr)) == (0, [ALERT, LATISS_OK])
    assert len(result.stderr.splitlines()) == 2
    assert "seq_num 1-2: ccdvisit1_quicklook has 192 of 193 detectors: missing 94 (R22_S11)" in result.stdout


def test_json_and_strict(faulty_night):
    result = run("consdb", "check", DAY - 1, "--through", DAY + 1, "--json", "--strict")
    assert (result.returncode, len(events(result.stderr))) == (3, 6)
    violations = json.loads(result.stdout)
    assert violations[0] == {
        "instrument": "lsstcam",
        "rule": "ccdvisit1_quicklook_coverage",
        "day_obs": DAY,
        "seq_num": 1,
        "detail": "ccdvisit1_quicklook has 192 of 193 detectors: missing 94 (R22_S11)",
        "detectors": [94],
    }
    assert [violation["detectors"] for violation in violations] == [[94], [94], [0], [189, 202]]

    clean = run("consdb", "check", "--json", "--strict", DAY_OBS=str(DAY), INSTRUMENTS=" LATISS;latiss;")
    assert (clean.returncode, json.loads(clean.stdout), events(clean.stderr)) == (0, [], [LATISS_OK])


def test_an_empty_night_is_not_ok_and_the_default_night_has_ended(database):
    before = day_obs.last_finished()
    result = run("consdb", "check", DAY_OBS="", INSTRUMENTS="latiss")
    line = "WARNING event=consdb_table_consistency_no_data instrument=latiss day_obs={}"
    assert events(result.stderr) in ([line.format(before)], [line.format(day_obs.last_finished())])
    assert result.returncode == 0


@pytest.mark.parametrize(
    ("sabotage", "cause"),
    [
        ("DROP TABLE cdb_lsstcam.visit1_quicklook", "has no table cdb_lsstcam.visit1_quicklook"),
        ("REVOKE SELECT ON cdb_lsstcam.ccdexposure FROM {role}", "permission denied for table ccdexposure"),
    ],
)
def test_a_checker_that_cannot_run_says_so_and_goes_on(
    connection, faulty_night, read_only_role, sabotage, cause
):
    connection.execute(sabotage.format(role=read_only_role))
    result = run("consdb", "check", DAY, "--json")
    failure, following = events(result.stderr)
    assert failure.startswith(
        f"ERROR event=consdb_table_consistency_error instrument=lsstcam day_obs={DAY} message='"
    )
    assert cause in failure
    assert (result.returncode, following, json.loads(result.stdout)) == (1, LATISS_OK, [])


def test_an_unreachable_database_logs_an_error_for_each_instrument(database):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        faults = {
            "Connection refused": {"DB_PORT": str(unanswered.getsockname()[1])},
            "password authentication failed": {"DB_PASS": "hunter2"},
            "set DB_HOST, DB_NAME": {"DB_HOST": "", "DB_NAME": ""},
            "must not be a URL": {"DB_NAME": "postgresql://user:hunter2@127.0.0.1/consdb"},
            "DB_PORT must be a number": {"DB_PORT": "it's\n5432"},
        }
        for cause, environment in faults.items():
            result = run("consdb", "check", DAY, **environment)
            lines = events(result.stderr)
            assert (result.returncode, len(lines), len(result.stderr.splitlines())) == (1, 2, 2)
            assert all(
                "_consistency_error" in line and cause in line and line.count("'") == 2 for line in lines
            )
            assert "hunter2" not in result.stderr
            assert database.password.revealed not in result.stderr + repr(database)


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        (["check", 20261399], {}, "not a day in the calendar"),
        (["check"], {"DAY_OBS": "260519"}, "DAY_OBS: '260519' is not a day"),
        (["check", DAY], {"INSTRUMENTS": ""}, "names no instrument"),
        (["check", DAY], {"INSTRUMENTS": "lsstcam,latiss"}, "unknown instrument"),
        (["ingest", DAY, DAY - 1], {}, "before the first"),
    ],
)
def test_wrong_usage(arguments, environment, cause):
    result = run("consdb", *arguments, **environment)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert cause in result.stderr


def test_ingest_exits_3_on_bad_data_and_loads_the_other_nights(connection, tmp_path, monkeypatch):
    night = night_of_headers(tmp_path, LATISS)
    night.write_header(2).write_text("PRIMARY:\n")
    SimulatedNight(tmp_path, LATISS, DAY + 1, ["bias"]).write()
    set_roots(monkeypatch, night)
    result = run("consdb", "ingest", DAY, DAY + 1)
    assert result.returncode == 3
    assert "_000002.yaml\n    truncated" in result.stdout
    assert select(connection, "SELECT count(*) FROM cdb_latiss.exposure") == [(3,)]
    night.write_header(2)
    assert run("consdb", "ingest", DAY).returncode == 0


def test_ingest_cannot_run_without_a_root_or_the_right_to_write(read_only_role, tmp_path):
    for root, cause in (("", "set CONSDB_HEADER_ROOT"), (tmp_path, "consdb init")):
        result = run("consdb", "ingest", DAY, CONSDB_HEADER_ROOT=str(root))
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
        assert cause in result.stderr


def test_ctrl_c_stops_a_load_that_waits_for_a_lock(connection, tmp_path, monkeypatch):
    set_roots(monkeypatch, night_of_headers(tmp_path))
    with connection.transaction():
        connection.execute("LOCK cdb_lsstcam.ccdexposure_camera")
        with service(tmp_path / "log", "consdb", "ingest", DAY) as ingest:
            wait_for(lambda: select(connection, "SELECT 1 FROM pg_locks WHERE NOT granted"))
            ingest.process.send_signal(signal.SIGINT)
            assert ingest.process.wait(30) == 130
    assert select(connection, "SELECT count(*) FROM cdb_lsstcam.exposure") == [(0,)]


def test_a_missing_root_is_not_an_empty_night(database, tmp_path):
    result = run("consdb", "ingest", DAY, CONSDB_QUICKLOOK_ROOT=str(tmp_path / "unmounted"))
    assert result.returncode == 1
    assert "unmounted is not a folder" in result.stderr


@pytest.mark.parametrize("layout", ["template0"])
def test_init_creates_the_real_schemas_once(connection):
    assert run("consdb", "init").stdout == "cdb_lsstcam: created\ncdb_latiss: created\n"
    tables = postgres.describe_tables(connection, "cdb_lsstcam")
    assert (len(tables), len(tables["visit1_quicklook"].columns)) == (13, 166)
    connection.execute("DROP TABLE cdb_lsstcam.visit1 CASCADE")
    assert run("consdb", "init").stdout == "cdb_lsstcam: already there\ncdb_latiss: already there\n"
    assert "visit1" not in postgres.describe_tables(connection, "cdb_lsstcam")
