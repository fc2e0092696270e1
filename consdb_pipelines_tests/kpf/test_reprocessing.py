"""Reprocessing, with real subprocesses that rewrite the files."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf import recipes, reprocessing, settings
from consdb_pipelines.kpf.ingestion import open_tsdb
from consdb_pipelines.kpf.reprocessing import Request
from consdb_pipelines.processes import supervised
from consdb_pipelines_tests.kpf.support import NIGHT, cell, journal, written
from consdb_pipelines_tests.support.command import COMMAND, run, survivors, wait_for

NEXT = NIGHT + 1


def reprocess(first, last=None, *, only_drift=False, restart=False, log=print):
    with open_tsdb() as tsdb:
        request = Request(first, last or first, only_drift)
        return list(reprocessing.reprocess(tsdb, request, log, restart=restart))


def test_the_drift_recipe_sees_the_main_recipes_rows_and_a_finished_night_runs_again(tsdb, recipe_folder):
    [found] = written(tsdb, 1)
    tsdb.ingest(NIGHT)
    for stored in ("v2.11.0", "drift"):
        [done] = reprocess(NIGHT)
        assert journal(recipe_folder) == [f"main {NIGHT} saw {stored}", f"drift {NIGHT} saw main"]
        assert (done.failure, cell(tsdb, found, "DRPTAGL2")) == (None, "drift")


def test_only_drift_still_ingests_first(tsdb, recipe_folder):
    [found] = written(tsdb, 1)
    reprocess(NIGHT, only_drift=True)
    assert journal(recipe_folder) == [f"drift {NIGHT} saw v2.11.0"]
    assert cell(tsdb, found, "DRPTAGL2") == "drift"


def test_a_failed_recipe_still_ingests_and_fails_only_its_night(tsdb, recipe_folder):
    observations = [written(tsdb, 1, night)[0] for night in (NEXT, NIGHT)]
    (recipe_folder / f"main.{NEXT}.fail").touch()
    (recipe_folder / f"drift.{NIGHT}.fail").touch()
    result = run("tsdb", "reprocess", NIGHT, NEXT + 5)
    assert journal(recipe_folder) == [
        f"main {NEXT} saw None",
        f"main {NIGHT} saw None",
        f"drift {NIGHT} saw main",
    ]
    assert [cell(tsdb, found, "DRPTAGL2") for found in observations] == ["main", "drift"]
    assert result.returncode == 1
    for line in (
        "| no master flat",
        f"Error: {NEXT}: the main recipe exited with status 1",
        f"Error: {NIGHT}: the drift recipe exited with status 1",
    ):
        assert line in result.stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_range_resumes_at_its_step(tsdb, recipe_folder, stop):
    for night in (NIGHT, NEXT):
        written(tsdb, 1, night)
    (hang := recipe_folder / f"drift.{NIGHT}.hang").touch()
    command = [COMMAND, "tsdb", "reprocess", str(NIGHT), str(NEXT)]
    with supervised(command, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: f"drift {NIGHT}" in (recipe_folder / "journal").read_text())
        descendants = psutil.Process(process.pid).children()
        assert descendants
        process.send_signal(stop)
        assert process.wait(60) != 0
        wait_for(lambda: not survivors(descendants), 20)
    hang.unlink()
    journal(recipe_folder)

    def steps_left(request, **options):
        return [len(steps) for steps in reprocessing.remaining_steps(tsdb, request, **options).values()]

    assert steps_left(Request(NIGHT, NEXT)) == [0, 2]
    assert steps_left(Request(NIGHT, NEXT), restart=True) == steps_left(Request(NIGHT, NEXT + 1)) == [4, 4]
    assert [done.failure for done in reprocess(NIGHT, NEXT)] == [None, None]
    assert journal(recipe_folder) == [f"drift {NIGHT} saw main"]
    assert steps_left(Request(NIGHT, NEXT)) == [4, 4]


def test_nights_are_reprocessed_one_at_a_time_and_ingest_goes_on(tsdb, recipe_folder):
    for night in (NIGHT, NEXT):
        written(tsdb, 1, night)
    (hang := recipe_folder / f"main.{NIGHT}.hang").touch()
    waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
    with ThreadPoolExecutor() as threads:
        try:
            threads.submit(reprocess, NIGHT)
            wait_for(lambda: (recipe_folder / "journal").read_text())
            threads.submit(reprocess, NEXT)
            wait_for(lambda: tsdb.connection.execute(waiting).rowcount)
            assert tsdb.ingest(NIGHT).read == 1
        finally:
            hang.unlink()
    assert [int(line.split()[1]) for line in journal(recipe_folder)] == [NIGHT, NIGHT, NEXT, NEXT]


def test_a_dry_run_prints_kecks_commands_and_does_nothing(tsdb):
    [found] = written(tsdb, 1)
    result = run("tsdb", "reprocess", NIGHT, "--dry-run", KPF_MAIN_RECIPE="", KPF_DRIFT_RECIPE="")
    start = f"nice -n 15 kpf --ncpu {max(1, os.cpu_count() // 2)} --reprocess {os.environ['KPF_DATA_ROOT']}"
    end = ".cfg -r recipes/kpf_drp.recipe"
    assert result.stdout.splitlines() == [
        f"{NIGHT}: main recipe: {start}/L0/{NIGHT}/ -c configs/kpf_drp{end}",
        f"{NIGHT}: forced ingest",
        f"{NIGHT}: drift recipe: {start}/L1/{NIGHT}/ -c configs/kpf_drp_do_only_drift{end}",
        f"{NIGHT}: second forced ingest",
    ]
    assert (result.returncode, cell(tsdb, found, "Source")) == (0, "no row")


def test_a_range_without_nights_is_an_error(tsdb):
    with pytest.raises(CannotRunError, match=f"no L0 folder for {NIGHT}"):
        reprocess(NIGHT)


def test_no_shell_reads_a_recipe_or_a_root(tmp_path, monkeypatch):
    monkeypatch.setenv("KPF_DATA_ROOT", "/a b;{L1}")
    monkeypatch.setenv("KPF_MAIN_RECIPE", "printf '[%s]' {L0} $HOME '{datecode} *' {other}")
    log = []
    command = recipes.command_for(settings.recipes().main, settings.roots(), NIGHT)
    assert recipes.run(command, tmp_path, log.append) is None
    assert log == [f"| [/a b;{{L1}}/L0/{NIGHT}][$HOME][{NIGHT} *][{{other}}]"]


def test_output_reaches_the_log_whole_as_text_and_without_passwords(tmp_path, monkeypatch):
    monkeypatch.setenv("TSDBPASS", "hunter2")
    for secret in ("DB_PASS", "LSST_DB_AUTH_CREDENTIALS", "AWS_SECRET_ACCESS_KEY", "CELERY_BROKER_URL"):
        monkeypatch.setenv(secret, "swordfish")
    script = r"""
import os
print(os.environ["TSDBPASS"], "swordfish" in os.environ.values(), flush=True)
os.write(2, b"\x1b[2J\xff\n")
print(*range(50_000), sep="\n")
"""
    log = []
    recipes.run([sys.executable, "-c", script], tmp_path, log.append)
    assert "\n".join(log).splitlines() == [
        "| *** False",
        "| \\x1b[2J\ufffd",
        *(f"| {n}" for n in range(50_000)),
    ]
    assert len(log) < 100


@pytest.mark.parametrize(
    ("command", "failure"),
    [
        (["./absent"], "could not be started: ./absent: No such file or directory"),
        (["./not_a_program"], "could not be started: ./not_a_program: Exec format error"),
        (["sh", "-c", "kill -9 $$"], "was killed by signal 9"),
        (["sh", "-c", "sleep 600 & exit 4"], "exited with status 4"),
    ],
)
def test_how_a_recipe_failed_is_named(tmp_path, command, failure):
    (tmp_path / "not_a_program").touch(mode=0o755)
    assert recipes.run(command, tmp_path, print) == failure


def test_progress_that_is_over_a_week_old_is_not_resumed(tsdb, recipe_folder):
    written(tsdb, 1)
    request = reprocessing.Request(NIGHT, NIGHT)
    statement = "INSERT INTO consdb_pipelines.tsdb_reprocessing VALUES (%s, %s, 2, now() - interval '8 days')"
    tsdb.connection.execute(statement, [request.key, NIGHT])
    [done] = reprocessing.reprocess(tsdb, request, print)
    assert done.steps_run[0] == "main recipe"
