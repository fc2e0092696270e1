"""Replication from each kind of APDB, beside lsst-dax-ppdb on the same chunks."""

import os
import random
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median
from unittest import mock

from astropy.time import Time
from lsst.dax.apdb import Apdb

from benchmarks import peer, replication_at_scale
from benchmarks.measuring import report_cost, report_speed_up, run, seconds
from benchmarks.prompt_setup import DUSK, copy_of_ppdb, new_ppdb, new_sql_apdb, replicate_timed
from consdb_pipelines import postgres
from consdb_pipelines.copying import copy_binary
from consdb_pipelines.local import cassandra_server, prompt_databases
from consdb_pipelines.local.simulated_survey import SimulatedSurvey, Visit
from consdb_pipelines.prompt_products.backlog import survey
from consdb_pipelines.prompt_products.config import open_both
from consdb_pipelines.prompt_products.replication import shared_columns
from consdb_pipelines.prompt_products.tables import DIA_TABLES
from consdb_pipelines.prompt_products.verification import verify
from consdb_pipelines.settings import Database, Waits

CHUNKS, VISITS_PER_CHUNK = 3, 10
DETECTIONS, FORCED = 2000, 8000
ROUNDS = 3


def measure(server: Database, dagster: dict[str, str], directory: Path, seed: int) -> None:
    writer, database = new_sql_apdb(server, directory), replace(server, name="apdb")
    config = Path(os.environ["APDB_CONFIG"])
    visits = _observe(writer, seed)
    with postgres.connect(database) as connection:
        connection.execute("VACUUM ANALYZE")
    replication_at_scale.measure_history(server, directory)
    _compare("SQL", server, directory, writer, visits, at_least=12)
    replication_at_scale.measure_idle_tick(database)
    replication_at_scale.measure_full_chunk(server, database, directory, dagster)

    with cassandra_server.running(directory / "cassandra", heap="4G") as port:
        writer = prompt_databases.create_cassandra_apdb(config, port, "apdb", (DUSK, DUSK + 31 * 86_400))
        _compare("Cassandra", server, directory, writer, _observe(writer, seed), at_least=5)


def _observe(writer: Apdb, seed: int) -> list[Visit]:
    """After the first visit, half of the detections are of new objects."""
    sky, rng, visits, known = SimulatedSurvey(writer, seed), random.Random(seed), [], 0
    for number in range(CHUNKS * VISITS_PER_CHUNK):
        again = rng.sample(range(known), DETECTIONS // 2 if known else 0)
        new = range(known, known := known + DETECTIONS - len(again))
        forced = rng.sample(range(known), min(known, FORCED))
        visits.append(sky.visit(DUSK + 1 + 600 * number / VISITS_PER_CHUNK, [*again, *new], forced))
    # Upstream moves a source only to an object beside it.
    for frame in (visits[-1].objects, visits[-1].sources):
        frame.loc[1000:, ["ra", "dec"]] = frame.loc[:999, ["ra", "dec"]].to_numpy()
    return list(map(sky.store, visits))


def _update(writer: Apdb, visits: list[Visit]) -> None:
    """10,000 records of five kinds, in a chunk of their own."""
    later, last = Time(DUSK + 600 * CHUNKS + 1, format="unix_tai"), visits[-1]
    with mock.patch.object(Time, "now", return_value=later):
        moves = {last.source_id(row): last.object_id(row + 1000).diaObjectId for row in range(1000)}
        writer.reassignDiaSourcesToDiaObjects(moves)
        writer.withdrawDiaSources([visits[1].source_id(row) for row in range(2000)])
        writer.withdrawDiaForcedSources([last.forced_source_id(row) for row in range(3000)])
        writer.setValidityEnd([visits[0].object_id(row) for row in range(2000)], later)


def _compare(
    kind: str, server: Database, directory: Path, writer: Apdb, visits: list[Visit], at_least: float
) -> None:
    new_ppdb(server, directory, "parts")
    reading, writing = _time_the_parts()
    _vacuum_ppdb()
    elapsed, baseline, rows = _race(server, lambda name: new_ppdb(server, directory, name))
    label = f"{rows:,} rows from {kind}, {rows / elapsed:,.0f} a second"
    report_speed_up(label, elapsed, baseline, at_least)
    report_cost("  against a bare COPY of the same bytes from memory, with no validity", elapsed, writing)
    report_speed_up("  that bare COPY against the peer", writing, baseline)
    print(f"  reading alone: {reading * 1000:,.0f} ms", flush=True)

    ours, theirs = (replace(server, name=f"{name}_updated") for name in ("ours", "theirs"))
    _let_the_night_pass()
    _update(writer, visits)
    elapsed, baseline, rows = _race(
        server, lambda name: copy_of_ppdb(server, directory, name, f"{name}_updated")
    )
    report_speed_up(f"{rows:,} update records from {kind}", elapsed, baseline, 10)
    assert _checksums(ours) == _checksums(theirs), "the two PPDBs differ"
    with open_both() as (apdb, ppdb):
        start = time.perf_counter()
        verdicts = list(verify(apdb, ppdb, Waits()))
    assert all(verdict.is_proven for verdict in verdicts)
    rate = sum(verdict.rows for verdict in verdicts) / (time.perf_counter() - start)
    print(f"  the two PPDBs are identical; verification compares {rate:,.0f} rows a second", flush=True)


def _race(server: Database, prepare_ppdb: Callable[[str], object]) -> tuple[float, float, int]:
    """Our median seconds, the peer's, and the rows. They take turns, so that a busy moment slows both."""
    script = [str(peer.programs() / "python"), str(Path(__file__).with_name("todays_replication.py"))]
    ours, theirs = [], []
    for _ in range(ROUNDS):
        prepare_ppdb("theirs")
        command = [*script, os.environ["APDB_CONFIG"], os.environ["PPDB_CONFIG"]]
        theirs.append(float(run(command, {"PGPASSWORD": server.password.revealed})))
        _vacuum_ppdb()
        prepare_ppdb("ours")
        elapsed, rows = replicate_timed()
        ours.append(elapsed)
        _vacuum_ppdb()
    return median(ours), median(theirs), rows


def _vacuum_ppdb() -> None:
    """Or autovacuum would clear up after one contender during the other's turn."""
    with open_both() as (_, ppdb):
        ppdb.connection.execute("VACUUM ANALYZE")


def _let_the_night_pass() -> None:
    """Updates come by day. Until then a fresh Cassandra chunk is counted again and again, for late rows."""
    with open_both() as (apdb, ppdb):
        start = time.perf_counter()
        for minute in range(1, 61):
            ppdb.connection.execute(
                "UPDATE pipelines_ledger"
                " SET read_at = read_at - interval '1 minute', counted_at = counted_at - interval '1 minute'"
            )
            # Each new chunk brings a run.
            assert not survey(apdb, ppdb, Waits(), is_tick=minute % 10 != 0).ready
        print(f"  the next hour's ticks and runs, with nothing to copy: {time.perf_counter() - start:.1f} s")
        ppdb.connection.execute("UPDATE pipelines_ledger SET read_at = read_at - interval '12 hours'")


def _time_the_parts() -> tuple[float, float]:
    with open_both() as (apdb, ppdb):
        columns = shared_columns(apdb, ppdb)
        parts = [(chunk, table, columns[table]) for chunk in apdb.chunks() for table in DIA_TABLES]
        # Also warms the source's caches, for both contenders.
        pages = [list(apdb.rows(*part)) for part in parts]
        reading = sum(seconds(lambda part=part: deque(apdb.rows(*part), 0)) for part in parts)
        start = time.perf_counter()
        for (_, table, names), read in zip(parts, pages, strict=True):
            copy_binary(ppdb.connection, ppdb.table(table).identifier, names, read)
        return reading, time.perf_counter() - start


def _checksums(database: Database) -> list[object]:
    statement = 'SELECT count(*), sum(hashtextextended(r::text, 0)) FROM ppdb."{}" AS r'
    with postgres.connect(database) as connection:
        return [connection.execute(statement.format(table.name)).fetchone() for table in DIA_TABLES]
