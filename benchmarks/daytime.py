"""The export beside a bare COPY, and a drop's changes to DIA records beside lsst-dax-apdb's calls."""

import os
from functools import partial
from pathlib import Path

import pyarrow as pa
from astropy.time import Time
from lsst.dax.apdb import Apdb

from benchmarks.measuring import (
    COMMAND,
    medians,
    report_cost,
    report_dagster_run,
    report_process,
    report_speed_up,
    seconds,
)
from benchmarks.prompt_setup import DAYTIME_MB, DUSK, NIGHT, multiply, new_ppdb, new_sql_apdb, replicate_timed
from consdb_pipelines import postgres
from consdb_pipelines.local import cassandra_server, prompt_databases
from consdb_pipelines.local.simulated_catalogues import FIRST_SS_OBJECT_ID, SimulatedCatalogues, write_drop
from consdb_pipelines.local.simulated_survey import SimulatedSurvey, Visit
from consdb_pipelines.prompt_products.config import open_both
from consdb_pipelines.prompt_products.solar_system import applying
from consdb_pipelines.prompt_products.solar_system.drop import read_drop
from consdb_pipelines.prompt_products.solar_system.export import Window, export
from consdb_pipelines.prompt_products.tables import DIA_SOURCE, MIDPOINT
from consdb_pipelines.settings import Database

DETECTIONS = 2778


def measure(server: Database, dagster: dict[str, str], directory: Path, scale: int, seed: int) -> None:
    _measure_export(server, dagster, directory, scale, seed)
    _measure_changes("SQL", new_sql_apdb(server, directory), server, directory, scale, seed)
    with cassandra_server.running(directory / "cassandra", heap="4G") as port:
        config, span = Path(os.environ["APDB_CONFIG"]), (DUSK, DUSK + 31 * 86_400)
        writer = prompt_databases.create_cassandra_apdb(config, port, "apdb", span)
        _measure_changes("Cassandra", writer, server, directory, scale, seed)


def _measure_export(
    server: Database, dagster: dict[str, str], directory: Path, scale: int, seed: int
) -> None:
    """Half of the window's sources are their object's only one."""
    survey = SimulatedSurvey(new_sql_apdb(server, directory), seed)
    new_ppdb(server, directory, "export")
    survey.observe(DUSK + 1, range(15_000), [])
    survey.observe(DUSK + 41, range(5000), [])
    replicate_timed()
    window, path = Window.ending_with(NIGHT, 14), directory / "sources.parquet"
    with open_both() as (apdb, ppdb):

        def add(copies: int, step: int, days_back: str) -> None:
            changes = dict.fromkeys(("diaSourceId", "diaObjectId"), f"{{}} - n::int8 * {step}")
            multiply(
                ppdb.connection,
                ppdb.table(DIA_SOURCE),
                copies,
                changes | {MIDPOINT: f"{{}} - {days_back}"},
                '"DiaSource"',
            )
            ppdb.connection.execute('VACUUM ANALYZE "DiaSource"')

        def bare_copy() -> None:
            cursor = ppdb.connection.cursor()
            with path.with_suffix(".txt").open("wb") as stream, cursor.copy("COPY wanted TO STDOUT") as copy:
                stream.writelines(copy)

        add(14 * scale - 1, 10**6, f"n / {scale}.0 * 0.9")
        rows = ppdb.connection.execute(f"CREATE TABLE wanted AS {window.query().as_string()}").rowcount
        ours, bare = medians(lambda: export(apdb, ppdb, window, path), bare_copy, rounds=3)
        report_cost(f"export of {rows:,} sources, against a COPY of a table of just those", ours, bare, 2)
        command = [COMMAND, "ssp", "export", str(NIGHT), "--out", str(path)]
        report_process("  ssp export", command, {}, DAYTIME_MB)
        environment = dagster | {"SSP_EXPORT_ROOT": str(directory)}
        report_dagster_run("  Dagster run", "ssp_export", NIGHT, environment, DAYTIME_MB)
        if scale == 1:
            add(9, 10**9, "n * 14")
            [longer] = medians(lambda: export(apdb, ppdb, window, path), rounds=3)
            report_cost("  with ten times the history", longer, ours)


def _measure_changes(
    kind: str, writer: Apdb, server: Database, directory: Path, scale: int, seed: int
) -> None:
    """Each source of some visits becomes an asteroid's, and loses its object and its forced source."""
    database, survey = new_ppdb(server, directory, "changes"), SimulatedSurvey(writer, seed)
    visits = [
        survey.observe(DUSK + 40 * number, range(number * DETECTIONS, (number + 1) * DETECTIONS))
        for number in range(24 * scale)
    ]
    replicate_timed()
    with postgres.connect(database) as connection:
        connection.execute("VACUUM ANALYZE")
    baseline = sum(_upstreams_calls(writer, visit) for visit in visits[::2])
    sources = pa.concat_tables(pa.Table.from_pandas(visit.sources) for visit in visits[1::2])
    with open_both() as (apdb, ppdb):
        simulated, asteroid = SimulatedCatalogues(ppdb, seed), pa.repeat(FIRST_SS_OBJECT_ID, len(sources))
        tables = {
            "mpc_orbits": simulated.orbits([0]),
            "SSObject": simulated.objects([0]),
            "reassociations": sources.select(["diaSourceId"]).append_column("ssObjectId", asteroid),
            "removed_objects": sources.select(["diaObjectId"]),
            "withdrawn_forced_sources": sources.select(["diaObjectId", "visit", "detector"]),
        }
        drop = write_drop(directory / kind, NIGHT, tables)
        elapsed = seconds(lambda: applying.apply(apdb, ppdb, read_drop(drop)))
    report_speed_up(f"{3 * len(sources):,} DIA updates on {kind}, validation included", elapsed, baseline, 1)
    command = [COMMAND, "ssp", "apply", "--repair", str(drop)]
    report_process("  ssp apply, sending them again", command, {}, DAYTIME_MB)


def _upstreams_calls(writer: Apdb, visit: Visit) -> float:
    """500 rows a call. With 10,000, the server runs out of stack for its query."""
    elapsed = 0.0
    for first in range(0, DETECTIONS, 500):
        rows = range(first, min(first + 500, DETECTIONS))
        asteroids = {visit.source_id(row).diaSourceId: FIRST_SS_OBJECT_ID for row in rows}
        objects, forced = list(map(visit.object_id, rows)), list(map(visit.forced_source_id, rows))
        elapsed += seconds(partial(writer.reassignDiaSources, asteroids))
        elapsed += seconds(partial(writer.setValidityEnd, objects, Time.now()))
        elapsed += seconds(partial(writer.withdrawDiaForcedSources, forced))
    return elapsed
