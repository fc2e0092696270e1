"""Files and folders that vanish, and `tsdb forget`."""

import shutil

import pytest

from consdb_pipelines.kpf.levels import LEVELS
from consdb_pipelines.local import simulated_kpf_fits
from consdb_pipelines_tests.kpf.support import (
    NIGHT,
    causes,
    cell,
    dump,
    observation,
    tables_holding,
    tables_of,
    written,
)
from consdb_pipelines_tests.support.command import run

L0, D2, L1, L2 = LEVELS


@pytest.fixture
def night(tsdb):
    observations = written(tsdb, 3)
    tsdb.ingest(NIGHT)
    return observations


@pytest.mark.parametrize("level", [L0, L1, L2])
def test_a_lost_mount_removes_nothing_and_is_a_problem_until_it_is_back(tsdb, night, level, tmp_path):
    before, root = dump(tsdb.connection), tsdb.roots[level]
    root.rename(tmp_path / "away")
    for force in (False, True):
        assert [problem.is_loss for problem in tsdb.ingest(NIGHT, force=force).problems] == [True] * 3
        assert (dump(tsdb.connection), tsdb.nights()) == (before, [NIGHT])
        (root / str(NIGHT)).mkdir(parents=True, exist_ok=True)
    shutil.rmtree(root)
    (tmp_path / "away").rename(root)
    assert (tsdb.ingest(NIGHT).problems, dump(tsdb.connection)) == ([], before)


def test_a_vanished_l0_removes_nothing_even_with_its_products(tsdb, night):
    before = dump(tsdb.connection)
    for level in (L0, L1, L2):
        night[0].path(level).unlink()
    night[1].path(L0).unlink()
    assert f"{night[1].obs_id}.fits vanished" in causes(tsdb.ingest(NIGHT, force=True))
    assert dump(tsdb.connection) == before
    assert tsdb.ingest(NIGHT).read == 0


def test_a_folder_that_is_being_restored_loses_nothing(tsdb, night):
    shutil.rmtree(tsdb.roots[L2])
    tsdb.ingest(NIGHT)
    night[0].write([L2])
    assert [problem.obs_id for problem in tsdb.ingest(NIGHT).problems] == [
        found.obs_id for found in night[1:]
    ]
    assert len(dump(tsdb.connection)["tsdb_l2"]) == 3


def test_a_folder_that_cannot_be_listed_costs_only_its_level_and_cannot_be_forgotten(tsdb, night):
    folder = night[0].path(L1).parent
    shutil.rmtree(folder)
    folder.symlink_to(folder.name)
    night[0].primary(L2)["CCFRV"] = 1.5
    night[0].write([L2])
    [cause] = causes(tsdb.ingest(NIGHT))
    assert cause.startswith(f"L1/{NIGHT} cannot be listed: ")
    assert (cell(tsdb, night[0], "CCFRV"), cell(tsdb, night[0], "DRPTAGL1")) == (1.5, "v2.11.0")
    assert tsdb.losses(NIGHT) == []
    folder.unlink()
    for found in night:
        found.write([L1])
    assert tsdb.ingest(NIGHT).problems == []


def test_forget_shows_its_plan_and_deletes_only_with_yes(tsdb, night):
    [elsewhere] = written(tsdb, 1, NIGHT + 1)
    tsdb.ingest(NIGHT + 1)
    elsewhere.path(L0).unlink()
    tsdb.ingest(NIGHT + 1)
    for level in LEVELS:
        night[0].path(level).unlink()
    night[1].path(L0).unlink()
    shutil.rmtree(night[0].path(L2).parent)
    assert run("tsdb", "ingest", NIGHT).returncode == 3
    before = dump(tsdb.connection)

    plan = run("tsdb", "forget")
    assert f"{night[0].obs_id}_L2.fits and 2 more\n    vanished with the night's L2 folder" in plan.stdout
    assert "With --yes, what is kept of 7 files will be" in plan.stdout
    assert dump(tsdb.connection) == before

    assert "Deleted what was kept of 6 files" in run("tsdb", "forget", NIGHT, "--yes").stdout
    assert [tables_holding(tsdb, found) for found in (*night, elsewhere)] == [
        set(),
        tables_of(D2, L1),
        tables_of(L0, D2, L1),
        tables_of(*LEVELS),
    ]
    assert run("tsdb", "ingest", NIGHT).stdout == f"{NIGHT}: 2 observations, 0 read, 0 problems\n"
    assert run("tsdb", "forget", NIGHT).stdout == "Nothing is lost.\n"


def test_forget_with_a_mistyped_root_deletes_nothing(tsdb, night, tmp_path):
    before = dump(tsdb.connection)
    assert run("tsdb", "forget", "--yes", KPF_DATA_ROOT="absent").returncode == 1
    assert run("tsdb", "forget", "--yes", KPF_L0_ROOT=str(tmp_path)).stdout == "Nothing is lost.\n"
    assert dump(tsdb.connection) == before


def test_a_problem_outlasts_a_folder_that_cannot_be_listed(tsdb, night, tmp_path):
    night[0].path(L1).write_bytes(b"")
    before = tsdb.ingest(NIGHT).problems
    folder = night[0].path(L1).parent
    folder.rename(tmp_path / "away")
    folder.symlink_to(folder.name)
    assert set(tsdb.ingest(NIGHT).problems) > set(before)
    folder.unlink()
    (tmp_path / "away").rename(folder)
    assert (tsdb.ingest(NIGHT).problems, len(before)) == (before, 1)


def test_rows_of_kecks_ingester_outlast_a_file_that_is_cut_between_two_hdus(tsdb, night):
    before = dump(tsdb.connection)
    tsdb.connection.execute("DELETE FROM consdb_pipelines.tsdb_files")
    for level in (L0, L2):
        simulated_kpf_fits.write(night[0].path(level), night[0].hdus(level)[:2])
    assert [problem.kind for problem in tsdb.ingest(NIGHT).problems] == ["cut short"] * 2
    assert dump(tsdb.connection) == before


@pytest.mark.parametrize("levels", [[D2], [L1], [L1, L2], [L2, D2], [D2, L1, L2]])
def test_an_observation_with_no_l0_can_be_forgotten_once_its_last_file_has_gone(tsdb, night, levels):
    found = observation(tsdb, 3).write(levels)
    for level in levels:
        assert tsdb.ingest(NIGHT).problems == []
        found.path(level).unlink()
    assert [problem.level for problem in tsdb.ingest(NIGHT).problems] == [D2]
    assert (tables_holding(tsdb, found), tsdb.ingest(NIGHT).read) == (tables_of(D2), 0)
    assert len(tsdb.ingest(NIGHT, force=True).problems) == 1
    tsdb.forget(NIGHT, tsdb.losses(NIGHT))
    assert (tables_holding(tsdb, found), tsdb.ingest(NIGHT).problems) == (set(), [])
