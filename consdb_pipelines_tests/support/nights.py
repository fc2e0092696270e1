"""Small nights, and ways to load and read them."""

import pytest
from psycopg.rows import dict_row

from consdb_pipelines.consdb.ingestion import ingest_night
from consdb_pipelines.consdb.instruments import LSSTCAM
from consdb_pipelines.consdb.tables import TABLES
from consdb_pipelines.local.simulated_night import SimulatedNight
from consdb_pipelines.settings import ConsDbRoots

DAY = 20260519

both_layouts = pytest.mark.parametrize("layout", ["current", "old"])


def night_of_headers(directory, instrument=LSSTCAM, img_types=("science",) * 3):
    night = SimulatedNight(directory, instrument, DAY, img_types)
    for seq_num in night.img_types:
        night.write_header(seq_num)
    night.quicklook_folder.mkdir(parents=True, exist_ok=True)
    return night


def roots_of(night):
    return ConsDbRoots(str(night.header_root), str(night.quicklook_root))


def set_roots(monkeypatch, night):
    monkeypatch.setenv("CONSDB_HEADER_ROOT", str(night.header_root))
    monkeypatch.setenv("CONSDB_QUICKLOOK_ROOT", str(night.quicklook_root))


def load(connection, night, **options):
    return ingest_night(connection, night.instrument, night.day_obs, roots_of(night), **options)


def causes(outcome):
    return [problem.cause for problem in outcome.problems]


def select(connection, query):
    return connection.execute(query).fetchall()


def select_dicts(connection, query):
    return connection.cursor(row_factory=dict_row).execute(query).fetchall()


def row_versions(connection, schema="cdb_lsstcam"):
    """Differs after any write, even one of equal values."""
    return {
        spec.name: select(connection, f"SELECT ctid, xmin FROM {schema}.{spec.name} ORDER BY 1")
        for spec in TABLES
    }
