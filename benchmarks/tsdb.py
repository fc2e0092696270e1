"""The TSDB: ingest against plain astropy, the idle scan, memory, and the time from file to row."""

import os
import random
import shutil
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks import tsdb_baseline, tsdb_latency
from benchmarks.measuring import COMMAND, medians, report_process, report_speed_up
from consdb_pipelines import day_obs, postgres
from consdb_pipelines.kpf import catalogue, schema, settings
from consdb_pipelines.kpf.ingestion import Tsdb
from consdb_pipelines.local.postgres_server import ensure_database
from consdb_pipelines.local.simulated_kpf import SimulatedObservation, roots_under
from consdb_pipelines.settings import Database

NIGHT = 20240422
# Keck's average night, and its archive in March 2026.
OBSERVATIONS, KECK_OBSERVATIONS = 460, 519_216
MANY_NIGHTS = 10
# These make about as many files for each observation as Keck has.
_SOURCES = ["Star", "Sun", "Etalon", "LFC", "ThAr", "Flat"] * 3 + ["Bias", "Dark"]


def measure(
    server: Database, dagster_environment: Mapping[str, str], scratch_directory: Path, seed: int
) -> None:
    print(f"\nKPF TSDB: a night of {OBSERVATIONS} observations, in full-size sparse files", flush=True)
    data_root = scratch_directory / "kpf"
    night = write_night(data_root, seed)
    measure_ingest(server, data_root)
    measure_memory(server, data_root, night)
    live_root = scratch_directory / "kpf_live"
    live = settings.environment(new_tsdb(server, "tsdb_live"), live_root)
    tsdb_latency.measure({**dagster_environment, **live}, live_root, seed)
    for root in (data_root, live_root):
        shutil.rmtree(root)


def new_tsdb(server: Database, name: str) -> Database:
    with postgres.connect(server) as connection:
        connection.execute(f"DROP DATABASE IF EXISTS {name}")
    database = ensure_database(server, name)
    with postgres.connect(database) as connection:
        schema.initialise(connection)
    return database


def write_night(data_root: Path, seed: int) -> list[SimulatedObservation]:
    rng, midnight = random.Random(seed), datetime.strptime(str(NIGHT), "%Y%m%d")
    starts = [midnight + timedelta(seconds=second) for second in rng.sample(range(86_400), OBSERVATIONS)]
    roots = roots_under(data_root)
    return [
        SimulatedObservation(roots, start, rng.choice(_SOURCES), full_size=True).write() for start in starts
    ]


def measure_ingest(server: Database, data_root: Path) -> None:
    roots = roots_under(data_root)
    with (
        postgres.connect(new_tsdb(server, "tsdb")) as connection,
        postgres.connect(new_tsdb(server, "tsdb_baseline")) as other,
    ):
        tsdb = Tsdb(connection, roots)

        def into_empty_tables() -> None:
            for spec in catalogue.tables():
                connection.execute(f"DELETE FROM {spec.name}")

        def forced() -> None:
            assert tsdb.ingest(NIGHT, force=True).read == OBSERVATIONS

        def unforced() -> None:
            assert tsdb.ingest(NIGHT).read == 0

        _, first, again, idle, baseline = medians(
            into_empty_tables,
            forced,
            forced,
            unforced,
            lambda: tsdb_baseline.ingest(other, roots, NIGHT),
            rounds=3,
        )
        for spec in catalogue.tables():
            cells = ", ".join(f'"{name}"' for name in spec.columns if not name.endswith("_read_time"))
            select = f"SELECT {cells} FROM {spec.name} ORDER BY 1"
            assert connection.execute(select).fetchall() == other.execute(select).fetchall(), spec.name
    report_speed_up("forced ingest of new rows, against the baseline", first, baseline, at_least=8)
    report_speed_up("forced ingest of stored rows, against the baseline", again, baseline, at_least=8)
    report_speed_up("unforced scan with nothing new, against the baseline", idle, baseline, at_least=500)
    scale = KECK_OBSERVATIONS / OBSERVATIONS
    print(
        f"projected for {KECK_OBSERVATIONS:,} observations with their headers in the page cache: "
        f"{first * scale / 60:.0f} min forced, {idle * scale:.0f} s unforced, "
        f"{baseline * scale / 3600:.1f} h for the baseline",
        flush=True,
    )


def measure_memory(server: Database, data_root: Path, night: list[SimulatedObservation]) -> None:
    """Further observations are hard links to the first night's files."""
    earlier = day_obs.span(day_obs.shift(NIGHT, 1 - MANY_NIGHTS), day_obs.shift(NIGHT, -1))
    crowded = day_obs.shift(NIGHT, 1)
    copies = [(datecode, 0) for datecode in earlier] + [(crowded, copy) for copy in range(10)]
    for datecode, copy in copies:
        for observation in night:
            obs_id = f"KP.{datecode}.{observation.obs_id[12:17]}.{copy:02d}"
            for level in observation.levels:
                link = data_root / level / str(datecode) / level.file_name(obs_id)
                link.parent.mkdir(exist_ok=True)
                os.link(observation.path(level), link)
    environment = settings.environment(new_tsdb(server, "tsdb"), data_root)
    for label, arguments in {
        "tsdb ingest --force, one night": [NIGHT, "--force"],
        f"tsdb ingest --force, {MANY_NIGHTS} nights": [earlier[0], NIGHT, "--force"],
        f"tsdb ingest --force, a night of {10 * OBSERVATIONS:,}": [crowded, "--force"],
        "tsdb ingest, all of those with nothing new": [earlier[0], crowded],
    }.items():
        report_process(label, [COMMAND, "tsdb", "ingest", *map(str, arguments)], environment)
