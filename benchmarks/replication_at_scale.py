"""Replication with a long history, a long ledger, and a chunk of full size."""

import os
from pathlib import Path
from statistics import median

from benchmarks.measuring import COMMAND, medians, report_cost, report_dagster_run, report_process
from benchmarks.prompt_setup import DUSK, NIGHT, copy_of_ppdb, multiply, new_ppdb, replicate_timed
from consdb_pipelines import postgres
from consdb_pipelines.prompt_products import quarantine
from consdb_pipelines.prompt_products.backlog import survey
from consdb_pipelines.prompt_products.config import open_both
from consdb_pipelines.prompt_products.replication import copy_chunk, shared_columns
from consdb_pipelines.prompt_products.tables import DIA_TABLES, END, START
from consdb_pipelines.settings import Database, Waits

CHUNKS_A_YEAR = 52_560
_EARLIER = {
    START: "{} - n",
    END: f'"{START}" - n',
    "diaSourceId": "{} - n * 10000000",
    "visit": "{} - n * 1000",
}


def measure_history(server: Database, directory: Path) -> None:
    """The same objects have ten times the versions, sources and forced sources."""

    def prepare(copies: int) -> None:
        new_ppdb(server, directory, f"history_{copies}_copies")
        with open_both() as (apdb, ppdb):
            columns, chunks = shared_columns(apdb, ppdb), apdb.chunks()
            for chunk in chunks[:-1]:
                copy_chunk(apdb, ppdb, chunk, columns)
            for table in DIA_TABLES:
                multiply(ppdb.connection, ppdb.table(table), copies, _EARLIER, f'"{table.name}"')
            ppdb.connection.execute("VACUUM ANALYZE")

    def time_last_chunk(copies: int) -> float:
        copy_of_ppdb(server, directory, f"history_{copies}_copies", "history")
        return replicate_timed()[0]

    prepare(9)
    prepare(0)
    turns = [(time_last_chunk(9), time_last_chunk(0)) for _ in range(5)]
    report_cost("a chunk into ten times the history", *map(median, zip(*turns, strict=True)))


def measure_idle_tick(apdb_database: Database) -> None:
    def tick() -> None:
        with open_both() as (apdb, ppdb):
            assert not survey(apdb, ppdb, Waits(), is_tick=True).ready
            quarantine.count(ppdb, quarantine.Selection())

    [short] = medians(tick)
    with open_both() as (_, ppdb), postgres.connect(apdb_database) as source:
        for name, key in (("pipelines_ledger", "chunk"), ("PpdbReplicaChunk", "apdb_replica_chunk")):
            ppdb.connection.execute(f'CREATE TABLE one AS SELECT * FROM "{name}" WHERE {key} = {DUSK}')
            table = postgres.describe_tables(ppdb.connection, "ppdb")["one"]
            multiply(
                ppdb.connection,
                table,
                CHUNKS_A_YEAR,
                {key: "{} - 600 * n", "row_hashes": "NULL"},
                f'"{name}"',
            )
            ppdb.connection.execute(f'DROP TABLE one; ANALYZE "{name}"')
        report_cost("an idle tick with a year of chunks in the ledger", *medians(tick), short)
        source.execute(
            f'INSERT INTO apdb."ApdbReplicaChunks" SELECT {DUSK} - 600 * n, last_update_time, unique_id'
            f' FROM apdb."ApdbReplicaChunks", generate_series(1, {CHUNKS_A_YEAR}) AS n'
            f" WHERE apdb_replica_chunk = {DUSK}"
        )
        report_cost("  and none of them pruned from the APDB", *medians(tick), short)
        source.execute(f'DELETE FROM apdb."ApdbReplicaChunks" WHERE apdb_replica_chunk < {DUSK}')


def measure_full_chunk(
    server: Database, apdb_database: Database, directory: Path, dagster: dict[str, str]
) -> None:
    """Every row of the APDB, five times over, in one chunk."""
    others = dict.fromkeys(("diaObjectId", "diaSourceId"), "{} + n * 10000000")
    with postgres.connect(apdb_database) as connection:
        tables = postgres.describe_tables(connection, "apdb")
        for table in DIA_TABLES:
            connection.execute(f'UPDATE apdb."{table.name}Chunks" SET apdb_replica_chunk = {DUSK}')
            for name in (table.name, f"{table.name}Chunks"):
                multiply(connection, tables[name], 4, others, f'apdb."{name}"')
        connection.execute(f'DELETE FROM apdb."ApdbReplicaChunks" WHERE apdb_replica_chunk > {DUSK}')
        connection.execute("VACUUM ANALYZE")
    with open_both() as (apdb, _):
        [rows] = map(apdb.count, apdb.chunks())
    new_ppdb(server, directory, "full_size")
    report_process(f"ppdb replicate, one chunk of {rows:,} rows", [COMMAND, "ppdb", "replicate"], os.environ)
    _report_disk()
    report_process("ppdb verify of it", [COMMAND, "ppdb", "verify"], os.environ)
    new_ppdb(server, directory, "full_size")
    report_dagster_run("Dagster run that copies it", "ppdb_replication", None, dagster)
    report_dagster_run("Dagster run that verifies it", "ppdb_verification", NIGHT, dagster)


def _report_disk() -> None:
    with open_both() as (_, ppdb):
        for table in DIA_TABLES:
            name = f'"{table.name}"'
            statement = f"SELECT pg_total_relation_size('{name}') / count(*) FROM {name}"
            [size] = ppdb.connection.execute(statement).fetchone()
            print(f"  {table.name} takes {size} bytes a row, with its indexes", flush=True)
