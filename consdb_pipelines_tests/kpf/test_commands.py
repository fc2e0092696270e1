"""`tsdb init`, `ingest` and `keywords` as an operator runs them, and `up` on a TSDB."""

import os

import psutil

from consdb_pipelines.kpf.levels import Level
from consdb_pipelines_tests.kpf.support import NIGHT, cell, observation, written
from consdb_pipelines_tests.support.command import free_ports, run, service, wait_for


def test_everything_asks_for_init_first(blank_database, tmp_path):
    for arguments in (
        ["tsdb", "ingest", NIGHT],
        ["tsdb", "watch"],
        ["tsdb", "query", "RA"],
        ["up", "--dir", tmp_path],
    ):
        result = run(*arguments)
        assert (result.returncode, "consdb-pipelines tsdb init" in result.stderr) == (1, True), arguments
    assert run("tsdb", "init").stdout == "Added 30 tables and 108 of the indexes.\n"


def test_ingest_reports_each_night_and_exits_3_until_the_file_is_mended(tsdb):
    (good, bad), _ = written(tsdb, 2), written(tsdb, 1, NIGHT + 1)
    os.truncate(bad.path(Level.L1), 0)
    good.path(Level.L0).with_name("test.fits").touch()
    (tsdb.roots[Level.L0] / "20241399").mkdir()
    result = run("tsdb", "ingest", "2024-04-01", "2024-12-31")
    assert result.returncode == 3
    assert result.stdout.splitlines() == [
        f"{NIGHT + 1}: 1 observation, 1 read, 0 problems",
        f"{NIGHT}: 2 observations, 2 read, 1 problem, 1 stray skipped",
        f"  {bad.obs_id}_L1.fits",
        "    is empty",
        "Beside the night folders: 1 stray skipped",
    ]
    bad.write()
    for options, read in (([], 1), (["--force"], 2)):
        result = run("tsdb", "ingest", NIGHT, *options)
        assert (result.returncode, f"{read} read, 0 problems" in result.stdout) == (0, True)


def test_a_mistake_gets_one_line_and_no_password(tsdb_database):
    for arguments, environment, status, cause in [
        (["ingest", "20240230"], {}, 2, "not a day in the calendar"),
        (["ingest", NIGHT], {"TSDBUSER": ""}, 1, "not configured: set TSDBUSER"),
        (["ingest", NIGHT], {"TSDBPASS": "hunter2"}, 1, "password authentication failed"),
        (["ingest", NIGHT], {"TSDBNAME": "postgresql://me:hunter2@/db"}, 1, "must not be a URL"),
        (["ingest", NIGHT], {"KPF_DATA_ROOT": "absent"}, 1, "Check KPF_DATA_ROOT"),
        (["reprocess", NIGHT], {"KPF_MAIN_RECIPE": "'kpf"}, 2, "KPF_MAIN_RECIPE cannot be split"),
        (["query", "RA", "--out", "found.xlsx"], {}, 2, "must end in .csv or .parquet"),
    ]:
        result = run("tsdb", *arguments, **environment)
        [line] = result.stderr.splitlines()
        assert (result.returncode, cause in line, "hunter2" in line) == (status, True, False), line


def test_keywords_are_found_by_meaning_without_a_database():
    [line] = run("tsdb", "keywords", "airmass along").stdout.splitlines()
    assert line.split()[:3] == ["AIRMASS", "tsdb_l0", "float"]


def test_up_takes_a_file_to_its_row_and_stops_if_the_watcher_does(tsdb, tmp_path, monkeypatch):
    # The periodic scan leaves out this night, so only the watcher and its sensor can bring the row.
    monkeypatch.setenv("KPF_FIRST_DATECODE", str(NIGHT + 1))
    monkeypatch.setenv("KPF_DATA_ROOT", "data")
    found = observation(tsdb).write()
    with service(tmp_path / "log", "up", "--dir", "state", *free_ports()) as up:
        up.wait_for_url()
        wait_for(lambda: cell(tsdb, found, "Source") == "Star")
        [watcher] = [
            child for child in psutil.Process(up.process.pid).children() if "watch" in child.cmdline()
        ]
        watcher.kill()
        assert up.process.wait(90) == 1
        assert "Error: the KPF watcher stopped" in up.output()
