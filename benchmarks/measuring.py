"""Timing, peak memory, and the lines of the report."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from consdb_pipelines import postgres
from consdb_pipelines.consdb import problems
from consdb_pipelines.consdb.instruments import INSTRUMENTS
from consdb_pipelines.consdb.schemas import create_schema
from consdb_pipelines.local.postgres_server import ensure_database
from consdb_pipelines.settings import Database

COMMAND = str(Path(sys.executable).with_name("consdb-pipelines"))

# A child's peak starts at its parent's size, so a small process starts the one that is measured.
_REPORT_PEAK = (
    "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
)


def new_consdb(server: Database, name: str) -> Database:
    with postgres.connect(server) as connection:
        connection.execute(f"DROP DATABASE IF EXISTS {name}")
        connection.execute("CHECKPOINT")
    database = ensure_database(server, name)
    with postgres.connect(database) as connection:
        for instrument in INSTRUMENTS.values():
            create_schema(connection, instrument)
        problems.FORMAT.ensure(connection)
    return database


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(*contenders: Callable[[], object], rounds: int = 9) -> list[float]:
    """They take turns, so that a busy moment slows all alike. The first round only warms up."""
    timings = [[seconds(work) for work in contenders] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*timings[1:], strict=True)]


def run(command: list[str], environment: Mapping[str, str]) -> str:
    result = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def report_process(
    label: str, command: list[str], environment: Mapping[str, str], target_mb: int = 400
) -> float:
    """Run it once, and report its time and peak memory."""
    start = time.perf_counter()
    peak = int(run([sys.executable, "-c", _REPORT_PEAK, *command], environment))
    elapsed = time.perf_counter() - start
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    verdict = verdict_on(f"under {target_mb} MB", megabytes < target_mb)
    print(f"{label}: {elapsed:.2f} s, peak {megabytes:.0f} MB{verdict}", flush=True)
    return elapsed


def report_dagster_run(
    label: str, job: str, day: int | None, environment: Mapping[str, str], target_mb: int = 400
) -> None:
    command = [sys.executable, "-m", "dagster", "job", "execute", "-m", "consdb_pipelines.definitions"]
    command += ["-j", job, "--tags", json.dumps({"dagster/partition": str(day)} if day else {})]
    report_process(label, command, environment, target_mb)


def report_speed_up(label: str, ours: float, baseline: float, at_least: float | None = None) -> None:
    verdict = verdict_on(f"at least {at_least}x", baseline / ours >= at_least) if at_least else ""
    print(f"{label}: {_pair(ours, baseline)}, {baseline / ours:.1f}x as fast{verdict}", flush=True)


def report_cost(label: str, ours: float, reference: float, at_most: float | None = None) -> None:
    verdict = verdict_on(f"at most {at_most}x", ours / reference <= at_most) if at_most else ""
    print(f"{label}: {_pair(ours, reference)}, {ours / reference:.2f}x the time{verdict}", flush=True)


def _pair(ours: float, other: float) -> str:
    return f"{ours * 1000:,.1f} ms against {other * 1000:,.1f} ms"


def verdict_on(target: str, met: bool) -> str:
    return f"  [target {target}: {'met' if met else 'MISSED'}]"
