"""From a file's last write to its row, through `tsdb watch` and the real Dagster daemon."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from benchmarks.measuring import COMMAND
from consdb_pipelines import postgres
from consdb_pipelines.kpf import queue, settings
from consdb_pipelines.kpf.levels import LEVELS, Level
from consdb_pipelines.local.simulated_kpf import SimulatedObservation, roots_under
from consdb_pipelines.processes import supervised

TARGET_SECONDS = 45
BURST_FILES = 2000
# One file a second for more than two batches, so that some file comes at the worst moment.
STEADY_FILES = 70
_GIVE_UP_SECONDS = 180
_WORKSPACE = Path(__file__).parents[1] / "consdb_pipelines/workspace.yaml"


class Stopwatch:
    def __init__(self, connection: postgres.Connection) -> None:
        self._connection = connection
        self._waiting: dict[tuple[str, Level], float] = {}
        self._latencies: list[float] = []

    def start(self, observation: SimulatedObservation, level: Level) -> None:
        self._waiting[observation.obs_id, level] = time.monotonic()

    def look(self) -> None:
        for level in {level for _, level in self._waiting}:
            rows = self._connection.execute(f'SELECT "ObsID" FROM tsdb_{level.lower()}').fetchall()
            started = [self._waiting.pop((obs_id, level), None) for (obs_id,) in rows]
            self._latencies += [time.monotonic() - moment for moment in started if moment]

    def finish(self) -> list[float]:
        deadline = time.monotonic() + _GIVE_UP_SECONDS
        while self._waiting:
            assert time.monotonic() < deadline, f"{len(self._waiting)} files were never ingested"
            time.sleep(0.2)
            self.look()
        latencies, self._latencies = sorted(self._latencies), []
        return latencies


def measure(environment: Mapping[str, str], data_root: Path, seed: int) -> None:
    roots, rng = roots_under(data_root), random.Random(seed)
    for root in roots.values():
        root.mkdir(parents=True)
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
    starts = (midnight + timedelta(seconds=second) for second in rng.sample(range(86_400), 5000))

    def prepare(count: int) -> list[SimulatedObservation]:
        """Written aside, to be renamed into place at once."""
        aside = roots_under(data_root / "aside")
        return [SimulatedObservation(aside, next(starts), full_size=True).write() for _ in range(count)]

    def deliver(observation: SimulatedObservation, level: Level) -> None:
        path = observation.path(level)
        folder = roots[level] / path.parent.name
        folder.mkdir(exist_ok=True)
        path.touch()
        path.rename(folder / path.name)
        stopwatch.start(observation, level)

    [first], steady, burst = prepare(1), prepare(STEADY_FILES), prepare(BURST_FILES // len(LEVELS))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": environment["DAGSTER_HOME"]}
    daemon = [Path(sys.executable).with_name("dagster-daemon"), "run", "--workspace", _WORKSPACE]
    with mock.patch.dict(os.environ, environment), ExitStack() as stack:
        connection = stack.enter_context(postgres.connect(settings.database()))
        stopwatch = Stopwatch(connection)
        stack.enter_context(supervised([COMMAND, "tsdb", "watch"], **quiet))
        stack.enter_context(supervised(daemon, **quiet))
        # This one also waits for the daemon to start, so it is not reported.
        deliver(first, Level.L0)
        stopwatch.finish()
        # The periodic scan may have brought that row, before the batch that must also come.
        deadline = time.monotonic() + _GIVE_UP_SECONDS
        while queue.backlog(connection).waiting:
            assert time.monotonic() < deadline, "no live batch ran"
            time.sleep(0.1)
        # A batch has just ended, so this is close to the longest wait for the next.
        for observation in burst:
            for level in LEVELS:
                deliver(observation, level)
        _report(f"a burst of {BURST_FILES:,} files", stopwatch.finish())
        for observation in steady:
            deliver(observation, Level.L0)
            for _ in range(4):
                time.sleep(0.25)
                stopwatch.look()
        _report(f"{STEADY_FILES} files, one a second", stopwatch.finish())


def _report(label: str, latencies: list[float]) -> None:
    verdict = "met" if latencies[-1] <= TARGET_SECONDS else "MISSED"
    print(
        f"last write to row, {label}: median {latencies[len(latencies) // 2]:.1f} s, "
        f"longest {latencies[-1]:.1f} s  [target at most {TARGET_SECONDS} s: {verdict}]",
        flush=True,
    )
