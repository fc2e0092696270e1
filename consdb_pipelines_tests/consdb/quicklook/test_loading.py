import math
import shutil

import numpy as np
import pyarrow as pa
import pytest
from astropy.table import MaskedColumn, Table
from pyarrow import parquet

from consdb_pipelines.consdb.ingestion import ingest_night
from consdb_pipelines.consdb.instruments import LSSTCAM
from consdb_pipelines.consdb.tables import CCDVISIT1_QUICKLOOK, Layout
from consdb_pipelines.settings import ConsDbRoots
from consdb_pipelines.staging import Changes
from consdb_pipelines_tests.support.nights import (
    DAY,
    both_layouts,
    causes,
    load,
    night_of_headers,
    row_versions,
    select,
    select_dicts,
)

VISITS = "SELECT seq_num, psf_sigma_median, n_inputs FROM cdb_lsstcam.visit1_quicklook ORDER BY 1"
DETECTORS = (
    "SELECT c.seq_num, c.detector, psf_sigma FROM cdb_lsstcam.ccdvisit1_quicklook"
    " JOIN cdb_lsstcam.ccdexposure c ON ccdexposure_id = ccdvisit_id ORDER BY 1, 2"
)
NAMES = "seq_num,psf_sigma_median,n_inputs"


@pytest.fixture
def night(tmp_path):
    return night_of_headers(tmp_path)


def write(night, name, content):
    path = night.quicklook_folder / name
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif path.suffix == ".parquet":
        parquet.write_table(pa.table(content), path)
    else:
        masked = {
            column: MaskedColumn([value or 0 for value in values], mask=[value is None for value in values])
            for column, values in content.items()
        }
        Table(masked).write(path)
    return path


@both_layouts
@pytest.mark.parametrize("extension", ["parquet", "ecsv", "csv"])
def test_a_row_gives_its_id_or_its_natural_key(connection, night, extension):
    load(connection, night)
    # An id that float64 cannot hold, in a column that also has blanks.
    huge = 2**62 + 1
    connection.execute("DELETE FROM cdb_lsstcam.ccdexposure_camera")
    connection.execute(
        f"UPDATE cdb_lsstcam.ccdexposure SET ccdexposure_id = {huge} WHERE (seq_num, detector) = (1, 5)"
    )
    columns = {
        "ccdvisit_id": [huge, None, night.name(3).first_ccdexposure_id + 7, None],
        "day_obs": [None, DAY, DAY, None],
        "seq_num": [None, 2, 3, 3],
        "detector": [None, 0, 7, 8],
        "psf_sigma": [0.1 + 0.2, math.nan, -math.inf, None],
    }
    write(night, f"ccdvisit1_quicklook.{extension}", columns)
    assert not load(connection, night).problems
    assert select(connection, DETECTORS) == [(1, 5, 0.1 + 0.2), (2, 0, None), (3, 7, -math.inf), (3, 8, None)]


@both_layouts
def test_each_bad_row_is_named_and_the_rest_load(connection, night):
    first = night.name(1).first_ccdexposure_id
    rows = [
        "ccdvisit_id,day_obs,seq_num,detector,psf_sigma,n_psf_star,psf_sgima",
        ",,1,0,2.5,7.0,1",
        ",,9,0,2.5,,",
        "12345,,,,2.5,,",
        f"{first + 1},,1,2,2.5,,",
        f",{DAY + 1},1,3,2.5,,",
        ",,1,,2.5,,",
        ",,1,4,wide,,",
        ",,1,5,2.5,7.5,",
        "5.018E+10,,,,2.5,,",
        ",,1,6",
        ',,1,7,"2.5,,',
        "#,,1,8,2.5,,",
        ",,2,0,1,,",
        ",,2,0,1.0,,",
        f"{first + 9},,,,1,,",
        ",,1,9,2,,",
        ",,3,0,2.1",
    ]
    write(night, "ccdvisit1_quicklook.csv", "\n".join(rows))
    assert {cause.removeprefix("1 row not loaded, ") for cause in causes(load(connection, night))} == {
        "2 rows not loaded, without a parent in this night's ccdexposure: "
        "seq_num=9 detector=0; ccdvisit_id=12345",
        f"whose id and natural key name different parents: ccdvisit_id={first + 1} seq_num=1 detector=2",
        f"from another night than {DAY}: day_obs={DAY + 1} seq_num=1 detector=3",
        "with neither ccdvisit_id nor seq_num and detector: seq_num=1",
        "whose psf_sigma is not a number: seq_num=1 detector=4 psf_sigma=wide",
        "whose n_psf_star is not an integer of 32 bits in plain digits: seq_num=1 detector=5 n_psf_star=7.5",
        "whose ccdvisit_id is not an exact id in plain digits: ccdvisit_id=5.018E+10",
        "with a quote that is not closed: ',,1,7,\"2.5,,'",
        "truncated or malformed, without the 7 fields of the column names: ',,1,6'",
        f"given more than once with different values: ccdvisit_id={first + 9}",
        "may be truncated, as the last line has no line ending (add one if it is whole): ',,3,0,2.1'",
        "unknown column not loaded, as ccdvisit1_quicklook has none such: psf_sgima",
    }
    assert select(connection, DETECTORS) == [(1, 0, 2.5), (2, 0, 1)]


def test_writers_share_a_row_and_overwrite_touches_only_supplied_columns(connection, night):
    write(night, "visit1_quicklook.a.csv", "seq_num,psf_sigma_median\n1,1.5\n2,2.5\n3,\n")
    write(night, "visit1_quicklook.b.csv", "seq_num,n_inputs\n1,189\n")
    load(connection, night)
    shutil.rmtree(night.quicklook_folder)
    night.quicklook_folder.mkdir()
    write(night, "visit1_quicklook.csv", "seq_num,psf_sigma_median\n1,9\n2,nan\n3,9\n")
    load(connection, night)
    assert select(connection, VISITS) == [(1, 1.5, 189), (2, 2.5, None), (3, 9, None)]
    load(connection, night, overwrite=True)
    assert select(connection, VISITS) == [(1, 9, 189), (2, None, None), (3, 9, None)]


def test_overwriting_keeps_what_another_part_supplies(connection, night):
    write(night, "visit1_quicklook.a.csv", f"{NAMES}\n1,1.5,\n")
    write(night, "visit1_quicklook.b.csv", f"{NAMES}\n1,,189\n")
    write(night, "visit1_quicklook.0.csv", f"{NAMES}\n1,9,9\n2,,\n")
    load(connection, night)
    connection.execute("UPDATE cdb_lsstcam.visit1_quicklook SET n_inputs = 7")
    load(connection, night, overwrite=True)
    assert select(connection, VISITS) == [(1, 1.5, 189), (2, None, None)]
    # With nothing written in between, no interruption can leave a blank.
    before = row_versions(connection)
    assert load(connection, night, overwrite=True).changes["visit1_quicklook"] == Changes()
    assert row_versions(connection) == before


def test_aligned_ecsv_loads_and_a_dataset_folder_is_reported(connection, night):
    write(
        night, "visit1_quicklook.ecsv", '# %ECSV 1.0\nseq_num  psf_sigma_median n_inputs\n  1      2.5  "" \n'
    )
    (night.quicklook_folder / "exposure_quicklook.parquet").mkdir()
    [cause] = causes(load(connection, night))
    assert cause.startswith("is a folder")
    assert select(connection, VISITS) == [(1, 2.5, None)]


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeff{NAMES}\r\n1,1.5,189\r\n2,1.234,\r\n",
        f"{NAMES}\r1,1.5,189\r2,1.234,\r",
        "seq_num;psf_sigma_median;n_inputs\n1;1,5;189\n2;1,234;\n",
        "Seq Num\tPSF_Sigma_Median \t N_INPUTS\n1\t1.5\t189\n2\t1.234\tNULL\n",
        f"Visits by seq_num,,\n\n# a note\n{NAMES}\n\n1,1.5,189\n,,\n2,1.234,--\n  \n# the end\n,,",
        '"seq_num", "psf_sigma_median", "n_inputs"\n"1", 1.5 ,189.0\n2.0,+1234e-3,N/A\n',
        f"day_obs,{DAY}\n{NAMES}\n1,1.5,189\n# cloudy, dome, closed\n{NAMES}\n2,1.234,\n",
        f",{NAMES},\n0,1,1.5,189,\n#9,3,9,9,\n1,2,1.234,,\n",
    ],
)
def test_a_csv_as_people_save_it(connection, night, content):
    write(night, "Visit1_Quicklook.CSV", content)
    assert not load(connection, night).problems
    assert select(connection, VISITS) == [(1, 1.5, 189), (2, 1.234, None)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("visit1_quicklook.csv", "", "truncated: the file is empty"),
        ("visit1_quicklook.csv", "seq_num,psf_sigma_med", "ends within its column names"),
        ("visit1_quicklook.ecsv", "# %ECSV 1.0\n# ---\n", "is truncated"),
        ("visit1_quicklook.csv", f"{NAMES}\n1,2,3\n".encode("utf-16"), "not UTF-8"),
        ("visit1_quicklook.csv", "psf_sigma_median\n1\n", "visit_id or seq_num: it lacks a key"),
        ("ccdvisit1_quicklook.csv", "seq_num\n1\n", "it needs ccdvisit_id, or seq_num and detector"),
        ("visit1_quicklook.csv", f"seq_num,n_inputs\n1,2\n{NAMES}\n2,2,3\n", "a second, different row"),
        (
            "visit1_quicklook.csv",
            f"{NAMES}\n1,2,3\nseq_num,n_inputs,psf_sigma_median\n2,2,3\n",
            "a second, different",
        ),
        ("visit1_quicklook.csv", "seq_num;psf_sigma_median;n_inputs\n1;2,5;12.000\n", "n_inputs=12.000"),
        ("visit1_quicklook.csv", "seq_num,n_inputs,N_INPUTS\n1,2,3\n", "n_inputs more than once"),
        ("visit1_quicklook.csv", "seq_num;psf_sigma_median\n1;1,234\n", "psf_sigma_median is not a number"),
        ("visit1_quicklook.csv", f"{NAMES}\n1,{'9' * 3_000_000},3\n", "a line of more than"),
        ("visit1_quicklook.ecsv", "seq_num n_inputs n_inputs.mask\n1 0 True\n", "keeps the mask of n_inputs"),
        ("visit1_quicklook.parquet", b"PAR1 cut short", "truncated or not valid parquet"),
        ("visit1_quicklook.parquet", {"seq_num": [1], "n_inputs": [[1]]}, "column n_inputs holds list"),
        ("visit1_quicklook.parquet", {"visit_id": np.float32([DAY * 1e5 + 1])}, "not an exact id"),
        ("visit_quicklook.csv", f"{NAMES}\n1,2,3\n", "its name is not <table>"),
        ("visit1_quicklook.xlsx", "x", "its name is not <table>"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_loads_nothing_and_spares_its_neighbours(connection, night, name, content, cause):
    write(night, name, content)
    write(night, "visit1_quicklook.good.csv", f"{NAMES}\n3,1.5,189\n")
    write(night, "README.txt", "notes")
    [problem] = load(connection, night).problems
    assert problem.file == f"lsstcam/{DAY}/{name}"
    assert cause in problem.cause
    assert select(connection, VISITS) == [(3, 1.5, 189)]


def test_a_wide_parquet_file_of_many_batches_keeps_every_cell_in_its_row(connection, tmp_path):
    night = night_of_headers(tmp_path, img_types=["science"] * 30)
    rng = np.random.default_rng(0)
    keys = rng.permutation(sorted(night.rows[CCDVISIT1_QUICKLOOK]))
    measurements = {
        name: pa.array(rng.normal(size=len(keys)), mask=rng.random(len(keys)) < 0.2)
        for name, kind in Layout(connection, LSSTCAM).table(CCDVISIT1_QUICKLOOK).columns.items()
        if kind.type == "float8"
    }
    table = pa.table(
        {"seq_num": keys[:, 0], "__index_level_0__": keys[:, 0], **measurements, "detector": keys[:, 1]}
    )
    parquet.write_table(table, night.quicklook_folder / "ccdvisit1_quicklook.parquet", row_group_size=1700)
    assert not load(connection, night).problems
    expected = table.drop_columns("__index_level_0__").sort_by(
        [("seq_num", "ascending"), ("detector", "ascending")]
    )
    query = (
        f"SELECT {', '.join(expected.column_names)}"
        " FROM cdb_lsstcam.ccdvisit1_quicklook ORDER BY seq_num, detector"
    )
    assert select_dicts(connection, query) == expected.to_pylist()


def test_real_exports_load_as_astropy_reads_them(connection, reference_data, tmp_path):
    day, exposure_id = 20240403, 7024040300451
    connection.execute(
        f"""
        INSERT INTO cdb_lsstcam.exposure (exposure_id, exposure_name, controller, day_obs, seq_num)
        VALUES ({exposure_id}, 'CC_S_20240403_000451', 'S', {day}, 451);
        INSERT INTO cdb_lsstcam.ccdexposure (ccdexposure_id, exposure_id, day_obs, seq_num, detector)
        SELECT 730865976064 + n, {exposure_id}, {day}, 451, n FROM generate_series(0, 8) AS n
        """
    )
    (folder := tmp_path / "lsstcam" / str(day)).mkdir(parents=True)
    paths = [
        shutil.copy(path, folder) for path in (reference_data / "consdb_exports").glob("*_quicklook.ecsv")
    ]
    outcome = ingest_night(connection, LSSTCAM, day, ConsDbRoots(quicklook=str(tmp_path)))
    assert causes(outcome) == []
    assert len(paths) == 2
    for path in folder.iterdir():
        exported = Table.read(path)
        query = f"SELECT {', '.join(exported.colnames)} FROM cdb_lsstcam.{path.stem} ORDER BY 1"
        assert select(connection, query) == list(exported.iterrows())
