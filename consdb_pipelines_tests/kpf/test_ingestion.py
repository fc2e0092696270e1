import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf import ingestion
from consdb_pipelines.kpf.ingestion import open_tsdb
from consdb_pipelines.kpf.levels import LEVELS, Level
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

L0, D2, L1, L2 = LEVELS


def test_every_keyword_of_every_level_reaches_its_cell(tsdb):
    [found] = written(tsdb, 1)
    assert causes(tsdb.ingest(NIGHT)) == []
    cells = {
        name: value for rows in dump(tsdb.connection).values() for name, value in rows[found.obs_id].items()
    }
    assert [name for name, value in cells.items() if value is None] == []
    assert cells["WLSFILE"] == found.primary(L1)["WLSFILE"]
    assert cells["RVY40"] == found.orders["SKY RV"][40]
    assert cells["CCD2RV"] == found.cards[L2, "RV"]["CCD2RV"]
    assert cells["kpfmet.SCISKY_SCMBLR_FIBER_EN"] == found.sensors["kpfmet.SCISKY_SCMBLR_FIBER_END"]
    assert (cells["RA_deg"], cells["DEC_deg"]) == pytest.approx((26.017, -15.9374722))


def test_unforced_reads_only_what_differs_and_then_every_level(tsdb):
    older, resized, grown, _ = written(tsdb, 4)
    grown.path(L2).unlink()
    assert [tsdb.ingest(NIGHT).read, tsdb.ingest(NIGHT).read] == [4, 0]

    tsdb.connection.execute('UPDATE tsdb_l0 SET "OBJECT" = NULL')
    os.utime(older.path(L1), (0, 1000))
    before = resized.path(D2).stat()
    os.truncate(resized.path(D2), before.st_size + 2880)
    os.utime(resized.path(D2), ns=(0, before.st_mtime_ns))
    grown.write([L2])
    assert tsdb.ingest(NIGHT).read == 3
    assert [cell(tsdb, found, "OBJECT") for found in (older, resized, grown, _)] == ["10700"] * 3 + [None]
    assert (tsdb.ingest(NIGHT, force=True).read, cell(tsdb, _, "OBJECT")) == (4, "10700")


def test_rows_that_somebody_deleted_are_read_again(tsdb):
    written(tsdb, 1)
    tsdb.ingest(NIGHT)
    tsdb.connection.execute("DELETE FROM tsdb_base")
    assert tsdb.ingest(NIGHT).read == 1


def test_a_bad_value_costs_its_cell_and_an_absent_one_is_no_problem(tsdb):
    [found] = written(tsdb, 1)
    tsdb.ingest(NIGHT)
    bad = {"FRAMENO": 2**40, "DATE-MID": "soon", "AIRMASS": "high"}
    found.primary(L0).update(bad, GAIAMAG="", EL="None", AZ=-999.0)
    found.sensors.update({"kpfmet.TEMP": -999, "kpfmet.FF_SRC": "-nan"})
    found.orders["SKY RV"][40] = float("nan")
    del found.orders["CAL RV"]
    found.write()

    outcome = tsdb.ingest(NIGHT)
    assert sorted(problem.cause.split()[0] for problem in outcome.problems) == sorted(bad)
    for name in (*bad, "GAIAMAG", "EL", "kpfmet.TEMP", "kpfmet.FF_SRC", "RVY40", "RVC00"):
        assert cell(tsdb, found, name) is None
    assert (cell(tsdb, found, "AZ"), cell(tsdb, found, "RVY41")) == (-999, found.orders["SKY RV"][41])
    assert tsdb.ingest(NIGHT).problems == outcome.problems
    observation(tsdb).write()
    assert tsdb.ingest(NIGHT).problems == []


def cut_in_half(found, level):
    os.truncate(found.path(level), found.path(level).stat().st_size // 2)


def cut_a_block(found, level):
    os.truncate(found.path(level), found.path(level).stat().st_size - 2880)


def garble(found, level):
    found.path(level).write_text("<html>")


def link_to_nothing(found, level):
    found.path(level).unlink()
    found.path(level).symlink_to("elsewhere")


def test_a_damaged_file_keeps_its_values_and_costs_no_other_level(tsdb):
    cases = [(damage, level) for damage in (cut_in_half, garble, link_to_nothing) for level in LEVELS]
    cases += [(cut_a_block, L0), (cut_a_block, L1)]
    observations = written(tsdb, len(cases))
    tsdb.ingest(NIGHT)
    before = dump(tsdb.connection)
    for found, (damage, level) in zip(observations, cases, strict=True):
        damage(found, level)

    outcome = tsdb.ingest(NIGHT)
    assert [problem.level for problem in outcome.problems] == [level for _, level in cases]
    assert dump(tsdb.connection) == before

    observations[0].primary(L2)["CCFRV"] = 1.5
    observations[0].write([L2])
    assert (tsdb.ingest(NIGHT).problems, cell(tsdb, observations[0], "CCFRV")) == (outcome.problems, 1.5)


def test_a_first_bad_file_costs_only_its_level(tsdb):
    bad_raw, bad_image = written(tsdb, 2)
    garble(bad_raw, L0)
    garble(bad_image, D2)
    tsdb.ingest(NIGHT)
    assert (tables_holding(tsdb, bad_raw), cell(tsdb, bad_raw, "Source")) == (
        tables_of(D2, L1, L2),
        "Unknown",
    )
    assert (tables_holding(tsdb, bad_image), cell(tsdb, bad_image, "D2_exists")) == (
        tables_of(L0, L1, L2),
        True,
    )


@pytest.mark.parametrize(("level", "keyword"), [(L0, "kpfmet.TEMP"), (L2, "RV100")])
def test_a_file_cut_between_hdus_keeps_its_values_until_that_is_confirmed(tsdb, level, keyword):
    [found] = written(tsdb, 1)
    tsdb.ingest(NIGHT)
    simulated_kpf_fits.write(found.path(level), found.hdus(level)[:3])
    for _ in range(2):
        [cause] = causes(tsdb.ingest(NIGHT, force=True))
        assert "seems truncated" in cause
        assert cell(tsdb, found, keyword) is not None
    tsdb.forget(NIGHT, tsdb.losses(NIGHT))
    assert (tsdb.ingest(NIGHT, force=True).problems, cell(tsdb, found, keyword)) == ([], None)


def test_strays_are_counted_and_skipped(tsdb):
    [found] = written(tsdb, 1)
    folder = found.path(L0).parent
    for name in ("test.fits", f".{found.obs_id}.fits.part", "KP.20240101.00001.00.fits", found.path(L1).name):
        shutil.copy(found.path(L0), folder / name)
    (folder / "KP.20240422.00001.00.fits").mkdir()
    os.mkfifo(folder / "KP.20240422.00002.00.fits")
    for name in ("badnight", "20241399", "2024-04-22"):
        (folder.parent / name).mkdir()
    outcome = tsdb.ingest(NIGHT)
    assert (outcome.observations, outcome.strays, outcome.problems, tsdb.nights()) == (1, 6, [], [NIGHT])


@pytest.mark.parametrize("level", [L1, L2])
def test_when_a_product_is_gone_so_are_its_rows(tsdb, level):
    found, _ = written(tsdb, 2)
    tsdb.ingest(NIGHT)
    found.path(level).unlink()
    assert tsdb.ingest(NIGHT).problems == []
    assert tables_holding(tsdb, found) == tables_of(*set(LEVELS) - {level})
    assert (cell(tsdb, found, f"{level}_exists"), cell(tsdb, found, f"{level}_missing")) == (False, True)


def test_l1_stands_in_for_an_absent_2d_file_and_blanks_nothing(tsdb):
    [archived] = written(tsdb, 1)
    tsdb.ingest(NIGHT)
    shutil.rmtree(tsdb.roots[D2])
    moon = archived.primary(D2).pop("MOONSEP")
    archived.primary(L1).update(RNRED1=4.25, DRPTAG="newer")
    archived.write([L1])
    never_had, without_l1 = observation(tsdb, 1).write([L0, L1]), observation(tsdb, 2).write([L0])

    assert tsdb.ingest(NIGHT).problems == []
    keywords = ("RNRED1", "MOONSEP", "DRPTAG2D", "DRPTAGL1", "D2_exists")
    assert [cell(tsdb, archived, name) for name in keywords] == [4.25, moon, "v2.11.0", "newer", False]
    assert [cell(tsdb, never_had, name) for name in ("NOTJUNK", "DRPTAG2D", "DRPHSH2D")] == [True, None, None]
    assert tables_holding(tsdb, without_l1) == tables_of(L0)


def test_a_product_without_an_l0_is_an_unknown_observation_while_it_lasts(tsdb):
    written(tsdb, 1)
    orphan = observation(tsdb, 1).write([L2])
    assert tsdb.ingest(NIGHT).problems == []
    assert (tables_holding(tsdb, orphan), cell(tsdb, orphan, "Source")) == (tables_of(L2), "Unknown")
    orphan.path(L2).unlink()
    tsdb.ingest(NIGHT)
    assert tables_holding(tsdb, orphan) == set()


def test_each_level_may_have_its_own_root_with_l0_in_its_name(tsdb_database, tmp_path, monkeypatch):
    monkeypatch.setenv("KPF_DATA_ROOT", str(tmp_path / "L0_archive"))
    monkeypatch.setenv("KPF_2D_ROOT", str(tmp_path / "scratch/L0"))
    with open_tsdb() as tsdb:
        with pytest.raises(CannotRunError, match=r"cannot list .*L0_archive/L0.*KPF_DATA_ROOT"):
            tsdb.ingest(NIGHT)
        [found] = written(tsdb, 1)
        tsdb.ingest(NIGHT)
        assert found.path(Level.D2).parent == tmp_path / f"scratch/L0/{NIGHT}"
        assert (tables_holding(tsdb, found), cell(tsdb, found, "D2_exists")) == (tables_of(*LEVELS), True)


def test_a_batch_that_fails_leaves_nothing_and_is_read_again(tsdb):
    written(tsdb, 2)
    tsdb.connection.execute("ALTER TABLE tsdb_l2_ccfw ADD CONSTRAINT refuse CHECK (false)")
    with pytest.raises(psycopg.IntegrityError):
        tsdb.ingest(NIGHT)
    assert not any(dump(tsdb.connection).values())
    tsdb.connection.execute("ALTER TABLE tsdb_l2_ccfw DROP CONSTRAINT refuse")
    assert tsdb.ingest(NIGHT).read == 2


def test_writers_of_one_night_take_turns(tsdb, monkeypatch):
    monkeypatch.setattr(ingestion, "BATCH_OBSERVATIONS", 2)
    written(tsdb, 5)

    def ingest(_):
        with open_tsdb() as own:
            return own.ingest(NIGHT, force=True).read

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(ingest, range(3))) == [5, 5, 5]
    assert {len(rows) for rows in dump(tsdb.connection).values()} == {5}
    assert tsdb.ingest(NIGHT).read == 0
