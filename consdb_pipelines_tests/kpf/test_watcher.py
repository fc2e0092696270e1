"""The watcher, on real inotify events and by polling."""

import shutil
import signal
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from consdb_pipelines.kpf import changes, live, queue, watcher
from consdb_pipelines.kpf.levels import LEVELS
from consdb_pipelines.processes import supervised
from consdb_pipelines_tests.kpf.support import NIGHT, cell, let_time_pass, observation, queued, written
from consdb_pipelines_tests.support.command import COMMAND, wait_for

L0, D2, L1, L2 = LEVELS
both_sources = pytest.mark.parametrize("poll_seconds", [0, 0.01], ids=["events", "polling"])


@pytest.fixture
def start_watcher(tsdb, monkeypatch):
    """Returns a function that lets the watcher catch up, and returns what is then queued."""
    monkeypatch.setattr(watcher, "_TURN_SECONDS", 0.03)

    def start(poll_seconds=0):
        source = stack.enter_context(closing(watcher.open_source(tsdb.roots, poll_seconds)))
        watching = watcher.Watcher(tsdb, source)

        def settle():
            for _ in range(2):
                watching.turn()
                while not watching.is_caught_up:
                    watching.turn()
            return queued(tsdb)

        settle()
        return settle

    with ExitStack() as stack:
        yield start


def ids(*observations):
    return {found.obs_id for found in observations}


@both_sources
def test_created_modified_renamed_and_deleted_files_are_queued(tsdb, start_watcher, poll_seconds):
    _, modified, deleted = written(tsdb, 3)
    tsdb.ingest(NIGHT)
    settle = start_watcher(poll_seconds)
    created, renamed = observation(tsdb, 3), observation(tsdb, 4)
    partial = Path(shutil.copy(modified.path(L0), f"{renamed.path(L0)}.part"))
    partial.with_name("test.fits").touch()
    assert settle() == set()

    created.write([L0])
    modified.write([L1])
    partial.rename(renamed.path(L0))
    deleted.path(L2).unlink()
    assert settle() == ids(created, modified, renamed, deleted)


@both_sources
def test_new_roots_and_night_folders_are_watched_however_they_come(
    tsdb, start_watcher, poll_seconds, tmp_path
):
    moved = observation(tsdb, night=NIGHT + 1).write([L0])
    aside = moved.path(L0).parent.rename(tmp_path / "aside")
    settle = start_watcher(poll_seconds)
    made = observation(tsdb).write([L0])
    aside.rename(moved.path(L0).parent)
    assert settle() == ids(made, moved)
    in_new_root = observation(tsdb, night=NIGHT + 2).write([L2])
    assert settle() == ids(made, moved, in_new_root)

    later = [
        observation(tsdb, 1, night=NIGHT + days).write([level]) for days, level in enumerate((L0, L0, L2))
    ]
    assert settle() == ids(made, moved, in_new_root, *later)


def test_it_catches_up_on_what_changed_while_it_was_down(tsdb, start_watcher):
    _, changed = written(tsdb, 2)
    tsdb.ingest(NIGHT)
    changed.write([L2])
    assert start_watcher()() == ids(changed)
    [new] = written(tsdb, 1, NIGHT - 10_000)
    assert start_watcher()() == ids(changed, new)


def test_it_catches_up_after_the_kernels_queue_overflows(tsdb, start_watcher, capsys):
    [old] = written(tsdb, 1)
    tsdb.ingest(NIGHT)
    settle = start_watcher()
    # The kernel merges an event only with the one before it.
    strays = [old.path(L0).with_name(name) for name in "ab"]
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
        strays[number % 2].touch()
    unseen = observation(tsdb, 1).write()
    assert settle() == ids(unseen)
    assert "event queue overflowed" in capsys.readouterr().err


def test_polling_finds_an_old_file_rewritten_in_place_at_its_full_sweep(tsdb, start_watcher, monkeypatch):
    monkeypatch.setattr(changes, "RECENT_NIGHTS", 1)
    [old], _ = written(tsdb, 1), written(tsdb, 1, NIGHT + 1)
    for night in tsdb.nights():
        tsdb.ingest(night)
    settle = start_watcher(0.01)
    old.write([L1])
    assert settle() == set()
    monkeypatch.setattr(changes, "FULL_POLL_SECONDS", 0.01)
    assert settle() == ids(old)


@both_sources
def test_a_root_that_goes_shows_in_the_heartbeat_and_is_watched_again(
    tsdb, start_watcher, poll_seconds, tmp_path, monkeypatch
):
    monkeypatch.setattr(watcher, "HEARTBEAT_SECONDS", 0)
    [found] = written(tsdb, 1)
    tsdb.ingest(NIGHT)
    settle = start_watcher(poll_seconds)
    away = tsdb.roots[L0].rename(tmp_path / "away")
    assert settle() == ids(found)
    assert "cannot list" in queue.heartbeat(tsdb.connection).trouble
    let_time_pass(tsdb)
    [outcome] = live.ingest_batch(tsdb)
    assert (len(outcome.problems), cell(tsdb, found, "OBJECT")) == (1, "10700")

    away.rename(tsdb.roots[L0])
    assert settle() == ids(found)
    assert queue.heartbeat(tsdb.connection).trouble is None
    later = observation(tsdb, 1).write([L0])
    assert settle() == ids(found, later)


def test_the_command_outlasts_a_lost_connection_and_stops_cleanly(tsdb):
    with supervised([COMMAND, "tsdb", "watch"], stderr=subprocess.PIPE) as process:
        wait_for(lambda: queue.heartbeat(tsdb.connection), 60)
        tsdb.connection.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE application_name = 'tsdb watch' AND datname = current_database()"
        )
        [found] = written(tsdb, 1)
        assert wait_for(lambda: queued(tsdb), 60) == ids(found)
        process.send_signal(signal.SIGTERM)
        log = process.communicate(timeout=30)[1].decode()
    assert (process.returncode, "Lost the database" in log, "Traceback" in log) == (0, True, False)
