"""Replacing the Solar System catalogues, beside a staged COPY of ready CSV and a plain upsert."""

import os
import shutil
from pathlib import Path

from pyarrow import parquet

from benchmarks.measuring import COMMAND, report_cost, report_dagster_run, report_process, seconds
from benchmarks.prompt_setup import DAYTIME_MB, NIGHT, new_ppdb, new_sql_apdb
from consdb_pipelines import postgres
from consdb_pipelines.local.simulated_catalogues import SimulatedCatalogues, finish_drop
from consdb_pipelines.prompt_products.config import open_both, open_ppdb
from consdb_pipelines.prompt_products.solar_system import applying
from consdb_pipelines.prompt_products.solar_system.drop import OBJECTS, ORBITS, read_drop
from consdb_pipelines.settings import Database
from consdb_pipelines.tabular.readers import as_csv

_GROUP_ROWS = 50_000


def measure(server: Database, dagster: dict[str, str], directory: Path, rows: int, seed: int) -> None:
    new_sql_apdb(server, directory)
    plain, _ = new_ppdb(server, directory, "plain"), new_ppdb(server, directory, "catalogues")
    os.environ["SSP_DROP_ROOT"] = str(directory)

    def deliver(day: int, changing: int) -> Path:
        """Of each ten groups of rows, `changing` differ from the last day's."""
        shutil.rmtree(directory / str(NIGHT + day - 1), ignore_errors=True)
        return _write(directory / str(NIGHT + day), rows, lambda n: seed + (day if n % 10 < changing else 1))

    def apply(drop: Path) -> None:
        with open_both() as (apdb, ppdb):
            applying.apply(apdb, ppdb, read_drop(drop))

    for day, (label, changing) in enumerate([("all new", 10), ("all changed", 10), ("a tenth changed", 1)]):
        drop = deliver(day, changing)
        baseline = _stage_and_upsert(plain, drop)
        _settle(server)
        elapsed = seconds(lambda drop=drop: apply(drop))
        report_cost(f"two catalogues of {rows:,} rows, {label}", elapsed, baseline, 2)
    report_process("  ssp apply", [COMMAND, "ssp", "apply", str(deliver(3, 1))], {}, DAYTIME_MB)
    deliver(4, 1)
    report_dagster_run("  Dagster run", "ssp_update", NIGHT + 4, dagster, DAYTIME_MB)


def _write(directory: Path, rows: int, seed_of_group) -> Path:
    directory.mkdir()
    with open_ppdb() as ppdb:
        for part, make in ((ORBITS, SimulatedCatalogues.orbits), (OBJECTS, SimulatedCatalogues.objects)):
            schema = make(SimulatedCatalogues(ppdb), [0]).schema
            with parquet.ParquetWriter(directory / f"{part.name}.parquet", schema) as writer:
                for number, first in enumerate(range(0, rows, _GROUP_ROWS)):
                    simulated = SimulatedCatalogues(ppdb, seed_of_group(number) * 1000 + number)
                    writer.write_table(make(simulated, range(first, min(first + _GROUP_ROWS, rows))))
    return finish_drop(directory, int(directory.name))


def _stage_and_upsert(database: Database, drop: Path) -> float:
    """Making the CSV is not timed."""
    elapsed, text = 0.0, drop.with_name("ready.csv")
    with postgres.connect(database) as connection:
        tables = postgres.describe_tables(connection, "ppdb")

        def load(name: str, key: str) -> None:
            cells = ", ".join(f'"{column}" = excluded."{column}"' for column in tables[name].columns)
            with connection.transaction(), text.open("rb") as stream:
                connection.execute(f'CREATE TEMP TABLE stage (LIKE ppdb."{name}") ON COMMIT DROP')
                with connection.cursor().copy("COPY stage FROM STDIN (FORMAT csv)") as copy:
                    shutil.copyfileobj(stream, copy)
                connection.execute(
                    f'INSERT INTO ppdb."{name}" TABLE stage ON CONFLICT ("{key}") DO UPDATE SET {cells}'
                )

        for part in (ORBITS, OBJECTS):
            with text.open("wb") as stream:
                stream.writelines(as_csv(parquet.ParquetFile(drop / f"{part.name}.parquet").iter_batches()))
            _settle(database)
            elapsed += seconds(lambda part=part: load(part.table, part.key[0]))
        connection.execute("VACUUM ANALYZE")
    text.unlink()
    return elapsed


def _settle(server: Database) -> None:
    """Neither contender pays for the other's writes."""
    with postgres.connect(server) as connection:
        connection.execute("CHECKPOINT")
