"""Queries and plots, from Python and from the command."""

import csv
import io
import shlex
import subprocess
from datetime import datetime

import pandas as pd
import pyarrow.parquet as pq
import pytest

from consdb_pipelines.errors import UsageError
from consdb_pipelines.kpf import plotting, selection
from consdb_pipelines.kpf.levels import LEVELS
from consdb_pipelines.kpf.queries import query
from consdb_pipelines.kpf.selection import Filters
from consdb_pipelines_tests.kpf.support import NIGHT, observation
from consdb_pipelines_tests.support.command import COMMAND, run

L0, D2, L1, L2 = LEVELS
ODD_NAME = '=1+2,"%s";--'


@pytest.fixture
def ids(tsdb):
    """A good star, a junk star that fails GUIDGOOD, an etalon with only an L0, and next night's Sun."""
    star, junk, etalon = observation(tsdb, 0), observation(tsdb, 1), observation(tsdb, 2, "Etalon")
    sun = observation(tsdb, 0, "Sun", NIGHT + 1)
    star.primary(L2)["CCFRV"], junk.primary(L2)["CCFRV"], sun.primary(L2)["CCFRV"] = -16.5, 2.0, 0.25
    junk.primary(D2).update(NOTJUNK=False, GUIDGOOD=False)
    junk.primary(L0)["OBJECT"] = ODD_NAME
    observations = [star.write(), junk.write(), etalon.write([L0]), sun.write()]
    for night in tsdb.nights():
        tsdb.ingest(night)
    return [found.obs_id for found in observations]


def test_each_filter_and_their_combination(ids):
    for filters, rows in [
        ({}, [0, 1, 2, 3]),
        ({"start": "2024-04-23"}, [3]),
        ({"start": NIGHT, "end": NIGHT}, [0, 1, 2]),
        ({"objects": "10700"}, [0]),
        ({"objects": [ODD_NAME, "Sun"]}, [1, 3]),
        ({"object_contains": "ETAL"}, [2]),
        ({"object_contains": "%"}, [1]),
        ({"objects": "x' OR ''='"}, []),
        ({"sources": ["sun", "Etalon"]}, [2, 3]),
        ({"not_junk": True}, [0, 3]),
        ({"qc_pass": "guidgood"}, [0, 3]),
        ({"qc_fail": ["GUIDGOOD"]}, [1]),
        ({"qc_not_pass": ["GUIDGOOD"]}, [1, 2]),
        ({"qc_not_fail": ["GUIDGOOD"]}, [0, 2, 3]),
        ({"sources": "Star", "not_junk": True}, [0]),
    ]:
        assert list(query(["CCFRV"], **filters)["ObsID"]) == [ids[row] for row in rows], filters


def test_a_frame_keeps_types_nulls_and_units_across_pages(ids, monkeypatch):
    monkeypatch.setattr(selection, "_PAGE_CELLS", 10)
    frame = query(["ccfrv", "NOTJUNK", "DATE-MID", "kpfmet.ECHELLE_*", "CCFRV"])
    assert frame.attrs["units"] == {
        **{"ObsID": "", "CCFRV": "km/s", "NOTJUNK": "", "DATE-MID": ""},
        **{"kpfmet.ECHELLE_BOTTOM": "C", "kpfmet.ECHELLE_TOP": "C"},
    }
    assert list(frame["CCFRV"].fillna(99)) == [-16.5, 2.0, 99, 0.25]
    assert frame["NOTJUNK"].equals(pd.Series([True, False, None, True], dtype="boolean"))
    assert frame["DATE-MID"][0] == datetime(2024, 4, 22, 0, 10, 15)


def test_mistakes_are_named_with_suggestions(tsdb):
    for keywords, filters, message in [
        (["CCFRVV"], {}, "'CCFRVV' is not a keyword: did you mean CCFRV,"),
        (["BENCH_TOP_DCUT"], {}, "did you mean kpfmet.BENCH_TOP_DCUT"),
        (['x"; DROP TABLE tsdb_l0; --'], {}, "is not a keyword: see"),
        (["*"], {}, "a query may have 1,600"),
        (["CCFRV"], {"sources": "Stars"}, "is not a source: did you mean Star"),
        (["CCFRV"], {"qc_pass": "CCFRV"}, "is not a flag"),
        (["CCFRV"], {"start": NIGHT, "end": NIGHT - 1}, "is before the first"),
    ]:
        with pytest.raises(UsageError, match=message):
            query(keywords, **filters)


def test_the_command_writes_a_table_csv_and_parquet(ids, tmp_path):
    table = run("tsdb", "query", "object,ccfrv", "--source", "star,sun", "--not-junk", "--end", NIGHT)
    assert table.stdout == f"ObsID                 OBJECT  CCFRV [km/s]\n{ids[0]}  10700   -16.5\n"

    request = ["tsdb", "query", "OBJECT", "DEC", "CCFRV", "--qc-not-pass", "GUIDGOOD"]
    for name in ("found.csv", "found.parquet"):
        assert run(*request, "--out", tmp_path / name).returncode == 0
    assert (text := (tmp_path / "found.csv").read_text()) == run(*request, "--csv").stdout
    assert list(csv.reader(io.StringIO(text))) == [
        ["ObsID", "OBJECT", "DEC", "CCFRV"],
        [ids[1], f"'{ODD_NAME}", "-15:56:14.9", "2.0"],
        [ids[2], "autocal-etalon", "-15:56:14.9", ""],
    ]
    stored = pq.read_table(tmp_path / "found.parquet")
    assert stored.select(["OBJECT", "CCFRV"]).to_pydict() == {
        "OBJECT": [ODD_NAME, "autocal-etalon"],
        "CCFRV": [2.0, None],
    }
    assert stored.field("CCFRV").metadata == {b"unit": b"km/s"}


def test_a_reader_that_stops_early_is_no_error(ids):
    pipeline = f"{shlex.quote(COMMAND)} tsdb query '?????' '???????' '????????' | head -c 5"
    result = subprocess.run(pipeline, shell=True, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("ObsID", "")


def test_a_plot_has_a_panel_for_each_unit(tsdb, ids):
    figure = plotting.draw(tsdb.connection, ["CCFRV", "kpfmet.ECHELLE_*"], Filters(sources=["Star"]))
    velocity, temperature = figure.axes
    assert (velocity.get_ylabel(), temperature.get_ylabel(), len(temperature.lines)) == (
        "CCFRV [km/s]",
        "[C]",
        2,
    )
    assert list(velocity.lines[0].get_ydata()) == [-16.5, 2.0]
    assert velocity.lines[0].get_xdata()[1] == datetime(2024, 4, 22, 0, 11, 15)
    assert plotting.draw(tsdb.connection, ["CCFRV"], Filters(sources=["Etalon"])) is None
    with pytest.raises(UsageError, match="OBJECT is not a number"):
        plotting.draw(tsdb.connection, ["OBJECT"], Filters())


def test_the_command_draws_a_file_and_a_failure_leaves_it(ids, tmp_path):
    out = tmp_path / "plot.png"
    assert run("tsdb", "plot", "CCFRV", "NOTJUNK", "--out", out).returncode == 0
    assert (picture := out.read_bytes()).startswith(b"\x89PNG")
    empty = run("tsdb", "plot", "CCFRV", "--object", "nobody", "--out", out)
    assert (empty.returncode, "nothing to draw" in empty.stderr, out.read_bytes()) == (1, True, picture)
