"""What the suites on values add to a run, with their imports, on nights whose every column is filled."""

import statistics
import sys
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from benchmarks import history
from benchmarks.measuring import new_consdb, report_dagster_run, run
from benchmarks.prompt_setup import DUSK, NIGHT, multiply, new_ppdb
from benchmarks.tsdb import OBSERVATIONS, new_tsdb
from consdb_pipelines import day_obs, postgres, settings
from consdb_pipelines.consdb.tables import CCDEXPOSURE, EXPOSURE, QUICKLOOK_TABLES
from consdb_pipelines.kpf import catalogue
from consdb_pipelines.kpf import settings as kpf_settings
from consdb_pipelines.kpf.ingestion import Tsdb
from consdb_pipelines.local.prompt_databases import write_logins
from consdb_pipelines.local.simulated_kpf import SimulatedObservation, roots_under
from consdb_pipelines.prompt_products.chunks import to_mjd
from consdb_pipelines.prompt_products.tables import DIA_TABLES
from consdb_pipelines.quality.kpf_keywords import EARLIER_NIGHTS
from consdb_pipelines.settings import Database

TARGET_SECONDS, ROUNDS = 10, 3
VISITS, ROWS_PER_VISIT = 800, 500
LATISS_EXPOSURES = 300

# A fresh process that has imported what a run has by the time that it reaches the suites.
_SCRIPT = """
import time
import consdb_pipelines.definitions
from consdb_pipelines.defs import quality
{preparation}
start, start_cpu = time.perf_counter(), time.process_time()
results = {results}
print(time.perf_counter() - start, time.process_time() - start_cpu)
print(sum(not result.passed for result in results), len(results))
"""


def measure(server: Database, dagster: Mapping[str, str], directory: Path) -> None:
    print("\nSuites on values", flush=True)
    directory.mkdir()
    _measure_consdb(server, dagster)
    _measure_ppdb(server, directory)
    _measure_kpf(server, directory)


def _report(label: str, preparation: str, results: str, environment: Mapping[str, str]) -> None:
    script = _SCRIPT.format(preparation=preparation, results=results)
    rounds = [run([sys.executable, "-c", script], environment).split() for _ in range(ROUNDS)]
    added, cpu, warned, checks = (
        statistics.median(map(float, column)) for column in zip(*rounds, strict=True)
    )
    verdict = f"[target at most {TARGET_SECONDS} s: {'met' if added <= TARGET_SECONDS else 'MISSED'}]"
    print(
        f"{label}: adds {added:.1f} s ({cpu:.1f} s of its own CPU), {warned:g} of {checks:g} warn  {verdict}"
    )


def _measure_consdb(server: Database, dagster: Mapping[str, str]) -> None:
    """The values are random, so tens of thousands of rows fail, which is the slower case."""
    database = new_consdb(server, "quality")
    with postgres.connect(database) as connection:
        history.fill_history(connection, NIGHT, 1)
        ours, theirs = (postgres.describe_tables(connection, name) for name in ("cdb_latiss", "cdb_lsstcam"))
        floats = [name for name, column in theirs["exposure"].columns.items() if column.type == "float8"]
        connection.execute(f"UPDATE cdb_lsstcam.exposure SET {', '.join(f'{name} = 45' for name in floats)}")
        for spec in (EXPOSURE, CCDEXPOSURE, *QUICKLOOK_TABLES):
            columns = ours[spec.name].columns
            cells = (name if name in theirs[spec.name].columns else "'20'" for name in columns)
            connection.execute(
                f"INSERT INTO cdb_latiss.{spec.name} ({', '.join(columns)}) SELECT {', '.join(cells)}"
                f" FROM cdb_lsstcam.{spec.name} WHERE seq_num <= {LATISS_EXPOSURES}"
                + (" AND detector = 0" if "detector" in columns else "")
            )
        connection.execute("ANALYZE")
    environment = settings.consdb_environment(database)
    _report(
        f"ConsDB, {history.EXPOSURES} LSSTCam and {LATISS_EXPOSURES} LATISS exposures",
        "from consdb_pipelines.consdb.instruments import INSTRUMENTS",
        f"[r for i in INSTRUMENTS.values() for r in quality.ConsDbValues(i).results({NIGHT}, 1, 'bench')]",
        environment,
    )
    report_dagster_run("  the whole Dagster run", "consdb_night", NIGHT, {**dagster, **environment})


def _measure_ppdb(server: Database, directory: Path) -> None:
    moment = f"{to_mjd(DUSK)} + v * 40 / 86400.0"
    given = dict.fromkeys(("midpointMjdTai", "validityStartMjdTai", "timeProcessedMjdTai"), moment)
    given |= dict.fromkeys(("validityEndMjdTai", "timeWithdrawnMjdTai"), "NULL")
    given |= dict.fromkeys(("diaObjectId", "diaSourceId"), f"v * {ROWS_PER_VISIT} + n")
    given |= {"visit": f"{NIGHT}00000 + v", "detector": f"n * 188 / {ROWS_PER_VISIT}"}
    given |= {"ra": "random() * 360", "dec": "random() * -90"}
    with postgres.connect(new_ppdb(server, directory, "quality_ppdb")) as connection:
        tables = postgres.describe_tables(connection, "ppdb")
        for table in DIA_TABLES:
            cells = (given.get(name, "'1'") for name in tables[table.name].columns)
            connection.execute(
                f'INSERT INTO ppdb."{table.name}" SELECT {", ".join(cells)}'
                f" FROM generate_series(1, {VISITS}) AS v,"
                f" generate_series(1, {ROWS_PER_VISIT}) AS n ORDER BY v, n"
            )
        connection.execute("ANALYZE")
    rows = VISITS * ROWS_PER_VISIT
    for label, limit in (("the default sample", ""), ("every row", str(rows))):
        _report(
            f"PPDB, {rows:,} rows in each table, {label}",
            "from consdb_pipelines.prompt_products.config import open_ppdb\n"
            "ppdb = (opened := open_ppdb()).__enter__()",
            f"quality.PpdbValues('night').results(ppdb, {NIGHT})",
            {"QUALITY_PPDB_MAX_ROWS": limit} | write_logins(directory / "db-auth.yaml", [server]),
        )


def _measure_kpf(server: Database, directory: Path) -> None:
    database, roots = new_tsdb(server, "quality_tsdb"), roots_under(directory / "kpf")
    first = day_obs.shift(NIGHT, -EARLIER_NIGHTS)
    SimulatedObservation(roots, datetime.strptime(str(first), "%Y%m%d")).write()
    datecode = f"({first} + n / {OBSERVATIONS})::text"
    changes = {"datecode": datecode, "ObsID": f"'KP.' || {datecode} || '.' || lpad(n::text, 5, '0') || '.00'"}
    with postgres.connect(database) as connection:
        Tsdb(connection, roots).ingest(first)
        tables = postgres.describe_tables(connection, "public")
        for spec in catalogue.tables():
            multiply(
                connection, tables[spec.name], (EARLIER_NIGHTS + 1) * OBSERVATIONS - 1, changes, spec.name
            )
        connection.execute("ANALYZE")
    _report(
        f"KPF, {OBSERVATIONS} observations after {EARLIER_NIGHTS} such nights",
        "from consdb_pipelines.kpf.ingestion import open_tsdb\ntsdb = (opened := open_tsdb()).__enter__()",
        f"quality.KpfValues('night').results(tsdb.connection, {NIGHT})",
        kpf_settings.environment(database, directory / "kpf"),
    )
