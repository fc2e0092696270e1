"""Loading one night's headers and quicklook files."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml
from pyarrow import csv, parquet

from benchmarks import history
from benchmarks.measuring import (
    COMMAND,
    new_consdb,
    report_cost,
    report_dagster_run,
    report_process,
    report_speed_up,
    seconds,
)
from consdb_pipelines import postgres
from consdb_pipelines.consdb.headers.cards import Cards
from consdb_pipelines.consdb.headers.mapping import map_exposure
from consdb_pipelines.consdb.identifiers import ExposureName
from consdb_pipelines.consdb.instruments import LSSTCAM
from consdb_pipelines.consdb.tables import (
    CCDEXPOSURE_QUICKLOOK,
    CCDVISIT1_QUICKLOOK,
    QUICKLOOK_TABLES,
    Layout,
    count_rows,
)
from consdb_pipelines.local.simulated_night import SimulatedNight
from consdb_pipelines.settings import Database, consdb_environment

DAY = 20260615
BASELINE_FILES = 100
_INGEST = [COMMAND, "consdb", "ingest", str(DAY)]
_CHECK = [COMMAND, "consdb", "check", str(DAY)]
_CHUNK_ROWS = 200_000


def measure(server: Database, dagster: Mapping[str, str], directory: Path, exposures: int, seed: int) -> None:
    types = [history.IMG_TYPES[seq_num % 100] for seq_num in range(1, exposures + 1)]
    night = SimulatedNight(directory, LSSTCAM, DAY, types)
    headers = [night.write_header(seq_num) for seq_num in night.img_types]
    print(f"{exposures} headers of {headers[0].stat().st_size // 1000} kB", flush=True)

    with postgres.connect(new_consdb(server, "loading")) as connection:
        baseline = seconds(
            lambda: [_insert_row_by_row(connection, path) for path in headers[:BASELINE_FILES]]
        )
    database = new_consdb(server, "loading")
    environment = consdb_environment(database) | {"CONSDB_HEADER_ROOT": str(night.header_root)}
    ours = report_process("consdb ingest, headers", _INGEST, environment)
    report_speed_up(
        "  per header, start-up included", ours / exposures, baseline / BASELINE_FILES, at_least=10
    )
    report_process("consdb ingest, the same headers again", _INGEST, environment)

    with postgres.connect(database) as connection:
        assert count_rows(connection, LSSTCAM, DAY)["ccdexposure_camera"] == exposures * 205
        _measure_quicklook(connection, consdb_environment(database), night, seed)

    roots = {
        "CONSDB_HEADER_ROOT": str(night.header_root),
        "CONSDB_QUICKLOOK_ROOT": str(directory / "parquet"),
    }
    database = new_consdb(server, "loading")
    environment = consdb_environment(database) | roots
    report_dagster_run(
        "Dagster run that loads and checks the night", "consdb_night", DAY, {**dagster, **environment}
    )
    report_process("consdb check of that night", [*_CHECK, "--strict"], environment)
    environment["CONSDB_QUICKLOOK_ROOT"] = str(directory / "csv")
    report_dagster_run(
        "Dagster run again, with the CSV files", "consdb_night", DAY, {**dagster, **environment}
    )
    _measure_patchy_night(database, dagster, environment, seed)
    shutil.rmtree(directory)


def _measure_patchy_night(
    database: Database, dagster: Mapping[str, str], environment: Mapping[str, str], seed: int
) -> None:
    """The longest report: each exposure lacks detectors of its own. Only the files of visits are left."""
    with postgres.connect(database) as connection:
        for spec in (CCDEXPOSURE_QUICKLOOK, CCDVISIT1_QUICKLOOK):
            Path(environment["CONSDB_QUICKLOOK_ROOT"], LSSTCAM.name, str(DAY), f"{spec.name}.csv").unlink()
            connection.execute(
                f"DELETE FROM {LSSTCAM.schema}.{spec.name}"
                f" WHERE hashint8extended({spec.id_column}, {seed}) % 3 = 0"
            )
    report_process("consdb check, a third of the detector rows missing", [*_CHECK, "--json"], environment)
    report_dagster_run("Dagster run of that night", "consdb_night", DAY, {**dagster, **environment})


def _insert_row_by_row(connection: postgres.Connection, path: Path) -> None:
    """The baseline: PyYAML's C loader, then an INSERT per row in one transaction. The mapping is ours."""

    def insert(table: str, row: Mapping[str, object]) -> None:
        places = ", ".join(["%s"] * len(row))
        connection.execute(
            f"INSERT INTO cdb_lsstcam.{table} ({', '.join(row)}) VALUES ({places})", [*row.values()]
        )

    document = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    sections = {name: {card["keyword"]: card["value"] for card in cards} for name, cards in document.items()}
    name = ExposureName.parse(sections["PRIMARY"]["OBSID"])
    first_id, exposure_id = name.first_ccdexposure_id, name.exposure_id
    with connection.transaction():
        insert("exposure", map_exposure(Cards(sections["PRIMARY"]), name, LSSTCAM).complete)
        for detector, sensor in enumerate(LSSTCAM.sensors):
            cards = sections[f"{sensor.replace('_', '')}_PRIMARY"]
            keys = {
                "day_obs": DAY,
                "seq_num": name.seq_num,
                "detector": detector,
                "ccdexposure_id": first_id + detector,
            }
            insert("ccdexposure", keys | {"exposure_id": exposure_id})
            insert("ccdexposure_camera", keys | {"temp_set": cards["TEMP_SET"], "ccd_temp": cards["CCDTEMP"]})


def _measure_quicklook(
    connection: postgres.Connection, environment: dict[str, str], night: SimulatedNight, seed: int
) -> None:
    directory = night.header_root.parent
    _write_filled_files(Layout(connection, LSSTCAM), night, directory, seed)
    tables = {spec.name: f"{LSSTCAM.schema}.{spec.name}" for spec in QUICKLOOK_TABLES}

    def empty_tables() -> None:
        connection.execute(f"TRUNCATE {', '.join(tables.values())}")
        connection.execute("CHECKPOINT")

    def bare_copy(options: str, extension: str) -> None:
        for name, table in tables.items():
            path = directory / extension / LSSTCAM.name / str(DAY) / f"{name}.{extension}"
            with (
                connection.cursor().copy(f"COPY {table} FROM STDIN ({options})") as copy,
                path.open("rb") as file,
            ):
                while block := file.read(1 << 20):
                    copy.write(block)

    empty_tables()
    reference = seconds(lambda: bare_copy("FORMAT csv, HEADER", "csv"))
    expected = count_rows(connection, LSSTCAM, DAY)
    print(f"{sum(expected[name] for name in tables):,} quicklook rows, every column filled", flush=True)
    for extension in ("csv", "parquet"):
        empty_tables()
        environment |= {"CONSDB_QUICKLOOK_ROOT": str(directory / extension)}
        ours = report_process(f"consdb ingest, quicklook {extension}", _INGEST, environment)
        assert count_rows(connection, LSSTCAM, DAY) == expected
        report_cost("  against a bare COPY of the CSV into the same tables", ours, reference)
    report_process("consdb ingest, the same quicklook files again", _INGEST, environment)


def _write_filled_files(layout: Layout, night: SimulatedNight, directory: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    first = night.name(0)
    for spec in QUICKLOOK_TABLES:
        columns = layout.table(spec).columns
        schema = pa.schema(
            {name: pa.int64() if "int" in kind.type else pa.float64() for name, kind in columns.items()}
        )
        paths = [
            directory / end / LSSTCAM.name / str(DAY) / f"{spec.name}.{end}" for end in ("parquet", "csv")
        ]
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        all_keys = np.array(sorted(night.rows[spec]))
        with parquet.ParquetWriter(paths[0], schema) as packed, csv.CSVWriter(paths[1], schema) as text:
            for start in range(0, len(all_keys), _CHUNK_ROWS):
                keys = all_keys[start : start + _CHUNK_ROWS].T
                size = keys.shape[1]
                values = {
                    name: rng.integers(0, 500, size) if "int" in kind.type else rng.normal(10, 3, size)
                    for name, kind in columns.items()
                }
                ids = first.exposure_id + keys[0]
                if len(keys) == 2:
                    ids = first.first_ccdexposure_id + keys[0] * 256 + keys[1]
                values |= dict(zip(spec.natural_key, [np.full(size, DAY), *keys], strict=True))
                chunk = pa.table(values | {spec.id_column: ids}, schema)
                packed.write_table(chunk)
                text.write_table(chunk)
