import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from consdb_pipelines import postgres
from consdb_pipelines.consdb import problems
from consdb_pipelines.consdb.headers.document import MAX_BYTES
from consdb_pipelines.consdb.headers.loading import BATCH_SIZE
from consdb_pipelines.consdb.headers.locating import folder_of, path_of
from consdb_pipelines.consdb.identifiers import ExposureName
from consdb_pipelines.consdb.ingestion import ingest_night
from consdb_pipelines.consdb.instruments import LATISS, LSSTCAM
from consdb_pipelines.consdb.tables import count_rows
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.local.simulated_headers import header_text, primary_cards
from consdb_pipelines.local.simulated_night import SimulatedNight
from consdb_pipelines.staging import Changes
from consdb_pipelines_tests.support.nights import (
    DAY,
    both_layouts,
    causes,
    load,
    night_of_headers,
    roots_of,
    row_versions,
    select,
)


@both_layouts
def test_a_night_loads_and_a_second_load_writes_nothing(connection, tmp_path):
    night = SimulatedNight(tmp_path, LSSTCAM, DAY, ["bias", "cwfs", "science"])
    night.write()
    expected = {
        "exposure": 3,
        "ccdexposure": 615,
        "ccdexposure_camera": 615,
        "exposure_quicklook": 2,
        "visit1_quicklook": 3,
        "ccdexposure_quicklook": 197 + 189 + 197,
        "ccdvisit1_quicklook": 193,
    }
    outcome = load(connection, night)
    assert not outcome.problems
    assert outcome.changes == {table: Changes(added=count) for table, count in expected.items()}
    assert count_rows(connection, LSSTCAM, DAY) == expected
    query = "SELECT count(*) FROM cdb_lsstcam.ccdexposure_camera WHERE abs(ccd_temp - temp_set) < 2"
    assert select(connection, query) == [(615,)]

    before = row_versions(connection)
    for overwrite in (False, True):
        assert set(load(connection, night, overwrite=overwrite).changes.values()) == {Changes()}
    assert row_versions(connection) == before


def test_stored_values_stay_until_overwritten_and_regions_always(connection, tmp_path):
    night = night_of_headers(tmp_path, img_types=["science"])
    night.write_header(1, HUMIDITY=20.0, AIRTEMP=5.0, SEEING=None, FOCUSZ=None, PROGRAM=None)
    load(connection, night)
    connection.execute(
        """
        ALTER TABLE cdb_lsstcam.exposure ADD pgs_region text;
        UPDATE cdb_lsstcam.exposure SET humidity = 99, air_temp = NULL, dimm_seeing = 0.7, focus_z = -1.9,
            science_program = NULL, s_region = 'exact', pgs_region = 'exact';
        UPDATE cdb_lsstcam.ccdexposure SET s_region = 'exact'
        """
    )
    query = (
        "SELECT humidity, air_temp, dimm_seeing, focus_z, science_program, s_region, pgs_region"
        " FROM cdb_lsstcam.exposure"
    )

    assert load(connection, night).changes["exposure"] == Changes(updated=1)
    assert select(connection, query) == [(99, 5, 0.7, -1.9, "unknown", "exact", "exact")]
    load(connection, night, overwrite=True)
    assert select(connection, query) == [(20, 5, 0.7, -1.9, "unknown", "exact", "exact")]
    assert select(connection, "SELECT DISTINCT s_region FROM cdb_lsstcam.ccdexposure") == [("exact",)]


def test_half_a_latiss_filter_does_not_overwrite_a_whole_one(connection, tmp_path):
    night = night_of_headers(tmp_path, LATISS, ["science"])
    load(connection, night)
    night.write_header(1, FILTER=None, RADESYS="ALTAZ")
    assert causes(load(connection, night, overwrite=True)) == [
        "RADESYS is 'ALTAZ', not a known frame, and was left out"
    ]
    assert select(connection, "SELECT physical_filter FROM cdb_latiss.exposure") == [("SDSSr_65mm~empty",)]


def test_a_truncated_file_is_recorded_until_it_is_mended(connection, tmp_path):
    night = night_of_headers(tmp_path)
    path = night.write_header(2)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:5001]))
    [problem] = load(connection, night).problems
    assert problem.file == str(path.relative_to(night.header_root))
    assert problem.cause.startswith("truncated")
    assert select(connection, "SELECT seq_num FROM cdb_lsstcam.exposure ORDER BY 1") == [(1,), (3,)]

    first_record = select(connection, "SELECT * FROM consdb_pipelines.consdb_load_problems")
    load(connection, night)
    ingest_night(connection, LSSTCAM, DAY, replace(roots_of(night), headers=None))
    assert select(connection, "SELECT * FROM consdb_pipelines.consdb_load_problems") == first_record
    assert problems.recorded(connection, LSSTCAM, DAY) == [problem]

    night.write_header(2)
    assert load(connection, night).changes["exposure"] == Changes(added=1)
    assert problems.recorded(connection, LSSTCAM, DAY) == []


def test_a_bad_value_costs_only_its_cell(connection, tmp_path):
    night = night_of_headers(tmp_path, LATISS, ["science"])
    hostile = "'); DROP TABLE cdb_latiss.exposure; --\t\\N é"
    night.write_header(1, AIRTEMP="warm\x1b[2J", OBJECT="x" * 65, OBSANNOT=hostile, HUMIDITY="12.5")
    assert causes(load(connection, night)) == [
        "AIRTEMP is 'warm\\x1b[2J', not a finite number, and was left out",
        "target_name has 65 characters, over its 64, and was left out",
    ]
    query = "SELECT air_temp, target_name, scheduler_note, humidity FROM cdb_latiss.exposure"
    assert select(connection, query) == [(None, None, hostile, 12.5)]


def test_a_file_that_the_server_refuses_does_not_cost_its_batch(connection, tmp_path):
    night = night_of_headers(tmp_path, LATISS, ["science"] * (2 * BATCH_SIZE + 3))
    connection.execute("ALTER TABLE cdb_latiss.ccdexposure ADD CONSTRAINT unlucky CHECK (seq_num <> 13)")
    [problem] = load(connection, night).problems
    assert "_000013.yaml" in problem.file
    assert "unlucky" in problem.cause
    counts = count_rows(connection, LATISS, DAY)
    assert counts["exposure"] == counts["ccdexposure_camera"] == 2 * BATCH_SIZE + 2


def test_two_controllers_never_share_a_row(connection, tmp_path):
    night = night_of_headers(tmp_path, LATISS, ["science"])
    rival = ExposureName("AT", "C", DAY, 1)
    (night.header_root / path_of(LATISS, rival)).write_text(
        header_text(LATISS, primary_cards(LATISS, rival, "bias"))
    )
    [problem] = load(connection, night, overwrite=True).problems
    assert str(rival) in problem.file
    assert f"already stored as AT_O_{DAY}_000001" in problem.cause
    assert select(connection, "SELECT controller, img_type FROM cdb_latiss.exposure") == [("O", "science")]


@both_layouts
def test_detector_rows_keep_the_ids_that_another_writer_gave_them(connection, tmp_path):
    night = night_of_headers(tmp_path, LATISS, ["science"])
    load(connection, night)
    connection.execute(
        "DELETE FROM cdb_latiss.ccdexposure_camera; UPDATE cdb_latiss.ccdexposure SET ccdexposure_id = 5"
    )
    assert not load(connection, night, overwrite=True).problems
    assert select(connection, "SELECT ccdexposure_id, temp_set FROM cdb_latiss.ccdexposure_camera") == [
        (5, -104)
    ]


def test_files_are_found_across_noon_and_strays_are_reported(connection, tmp_path):
    night = night_of_headers(tmp_path, LATISS)
    folder, next_folder = (night.header_root / folder_of(LATISS, day) for day in (DAY, DAY + 1))
    next_folder.mkdir()
    shutil.move(night.write_header(3), next_folder)
    shutil.copy(night.write_header(2), next_folder)
    for name in (
        "notes.txt",
        ".partial.yaml",
        "copy.yaml",
        "ATHeaderService_header_AT_O_20250101_000001.yaml",
    ):
        (folder / name).write_text("x")
    (folder / f"ATHeaderService_header_AT_O_{DAY}_000004.yaml").write_bytes(b"#" * (MAX_BYTES + 1))

    assert causes(load(connection, night)) == [
        "not loaded: it belongs in ATHeaderService/header/2025/01/01",
        "has 4,000,001 bytes, over the limit of 4,000,000",
        "not loaded: its name is not like ATHeaderService_header_AT_O_20250415_000060.yaml",
    ]
    assert count_rows(connection, LATISS, DAY)["exposure"] == 3
    assert ingest_night(connection, LATISS, DAY + 1, roots_of(night)).files == 0


def test_loaders_that_start_together_add_each_row_once(database, tmp_path):
    night = SimulatedNight(tmp_path, LSSTCAM, DAY, ["science"] * 4)
    night.write()

    def load_alone(_):
        with postgres.connect(database) as connection:
            return load(connection, night)

    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(load_alone, range(3)))
    assert not any(outcome.problems for outcome in outcomes)
    assert sorted(outcome.changes["ccdexposure"].added for outcome in outcomes) == [0, 0, 820]


def test_bookkeeping_from_a_later_release_is_left_alone(connection, tmp_path):
    problems.FORMAT.ensure(connection)
    connection.execute("UPDATE consdb_pipelines.format_versions SET version = 2")
    with pytest.raises(CannotRunError, match="have format 2"):
        load(connection, night_of_headers(tmp_path, LATISS))
