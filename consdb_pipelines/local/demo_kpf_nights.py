"""The demo's KPF nights, the faults planted in them, and the files that keep arriving."""

import itertools
import os
import shlex
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

from consdb_pipelines import day_obs, postgres
from consdb_pipelines.kpf import levels, schema, settings
from consdb_pipelines.kpf.ingestion import Tsdb
from consdb_pipelines.kpf.levels import Level
from consdb_pipelines.local import postgres_server
from consdb_pipelines.local.simulated_kpf import SimulatedObservation, roots_under
from consdb_pipelines.settings import Database

NIGHTS = 3
ARRIVAL_SECONDS = 5.0
# About 100 MB, should the demo be left running.
MAX_ARRIVALS = 200

# A UT day in Hawaii: afternoon calibrations, the night, morning calibrations, the Sun.
_CALIBRATIONS = ["Bias", "Dark", "Flat", "ThAr", "LFC", "Etalon"]
_SOURCES = _CALIBRATIONS + ["Star", "Star", "Star", "Etalon"] * 4 + _CALIBRATIONS + ["Sun"] * 4


def prepare(directory: Path, server: Database) -> dict[str, str]:
    """Set up the TSDB, write the nights unless they are there, and return the variables that name both."""
    data_root, database = directory / "kpf", postgres_server.ensure_database(server, "tsdb")
    with postgres.connect(database) as connection:
        schema.initialise(connection)
        if not (data_root / "nights").exists():
            shutil.rmtree(data_root, ignore_errors=True)
            _write_nights(Tsdb(connection, roots_under(data_root)), data_root / "nights")
    recipe = shlex.join([sys.executable, "-m", "consdb_pipelines.local.simulated_kpf_recipe", str(data_root)])
    return settings.environment(database, data_root) | {
        "KPF_FIRST_DATECODE": str(nights(directory)[0]),
        "KPF_MAIN_RECIPE": f"{recipe} main {{datecode}}",
        "KPF_DRIFT_RECIPE": f"{recipe} drift {{datecode}}",
        "KPF_RECIPE_DIR": str(data_root),
        "KPF_POLL_SECONDS": "",
    }


def nights(directory: Path) -> list[int]:
    """The datecodes that `prepare` wrote."""
    return [int(night) for night in (directory / "kpf" / "nights").read_text().split()]


@contextmanager
def files_arriving(directory: Path) -> Iterator[None]:
    """For the length of the block, a file of a new observation every few seconds, level after level."""
    roots, stop = roots_under(directory / "kpf"), threading.Event()

    def arrive() -> None:
        for source in itertools.islice(itertools.cycle(["Star", "Star", "Etalon"]), MAX_ARRIVALS):
            observation = SimulatedObservation(roots, datetime.now(UTC).replace(tzinfo=None), source)
            for level in observation.levels:
                observation.write([level])
                # Once stopped this no longer waits, so that the observation is left whole.
                stop.wait(ARRIVAL_SECONDS)
            if stop.is_set():
                return

    writer = threading.Thread(target=arrive)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()


def _write_nights(tsdb: Tsdb, record: Path) -> None:
    last = day_obs.shift(levels.datecode_at(), -1)
    datecodes = day_obs.span(day_obs.shift(last, 1 - NIGHTS), last)
    clean, shrunk, damaged = (_night(tsdb.roots, datecode) for datecode in datecodes)
    damaged[7].primary(Level.L0)["AIRMASS"] = "high"
    damaged[8].sensors["kpfmet.TEMP"] = -999
    for observation in damaged[20:]:
        observation.sensors["kpfmet.CAL_BENCH"] = -273.15
    for observation in damaged[14:17]:
        observation.primary(Level.D2)["GUIDGOOD"] = False
    for observation in (*clean, *shrunk, *damaged):
        observation.write()

    # A file can only be lost once it has been seen.
    tsdb.ingest(datecodes[1])
    shrunk[6].path(Level.L0).unlink()
    shutil.rmtree(clean[0].path(Level.D2).parent)
    cut = damaged[10].path(Level.L1)
    os.truncate(cut, cut.stat().st_size // 2)
    damaged[11].path(Level.L2).unlink()
    damaged[0].path(Level.L0).with_name("test.fits").touch()
    record.write_text(" ".join(map(str, datecodes)))


def _night(roots: settings.Roots, datecode: int) -> list[SimulatedObservation]:
    first = datetime.combine(day_obs.to_date(datecode), time(0, 30))
    return [
        SimulatedObservation(roots, first + timedelta(minutes=44 * number), source)
        for number, source in enumerate(_SOURCES)
    ]
