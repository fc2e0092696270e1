"""Drills on Cassandra: nodes that go down, and a crowd of writers."""

import os
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from consdb_pipelines.local import cassandra_server
from consdb_pipelines.processes import free_port
from consdb_pipelines.prompt_products.chunks import tai_now
from consdb_pipelines.prompt_products.config import open_apdb
from consdb_pipelines_tests.support.command import COMMAND
from drills.site import Site

WRITERS, VISITS, TRIES = 189, 4, 10


def nodes_down(directory: Path, seed: int) -> Iterator[str]:
    ports, nodes = (free_port(), free_port()), {number: ExitStack() for number in (1, 2, 3)}

    def start(number: int) -> None:
        member = cassandra_server.Member(f"127.0.0.{number}", *ports)
        nodes[number].enter_context(cassandra_server.running(directory / f"node{number}", member=member))

    with nodes[1], nodes[2], nodes[3], Site(directory, seed, cassandra=(ports[0], 3)) as site:
        for number in nodes:
            start(number)
        site.start()
        site.carry_on(10)
        nodes[3].close()
        site.carry_on(20)
        yield f"one node of three down: {site.settle()}"
        failures = "SELECT count(*) FROM runs WHERE status = 'FAILURE'", "first"
        assert site.query(*failures) == [(0,)], "a run failed"

        before = _contents()
        nodes[2].close()
        for command in (["ppdb", "replicate"], ["apdb", "prune-chunks", "--yes"]):
            environment = os.environ | {"APDB_PRUNE_AFTER_DAYS": "0"}
            result = subprocess.run([COMMAND, *command], env=environment, capture_output=True, text=True)
            said = (result.returncode, result.stderr.count("\n"), "quorum" in result.stderr)
            assert said == (1, 1, True), result
        site.wait_for(lambda: site.query(*failures) != [(0,)], "a run to fail", every=1)
        start(2)
        written = len(site.survey.sources)
        site.wait_for(lambda: len(site.survey.sources) > written + 1000, "alert production to go on")
        after = _contents()
        assert all(after[chunk] >= rows for chunk, rows in before.items()), "rows were deleted"
        yield f"two down fail in one line and delete nothing; one returns: {site.settle()}"


def _contents() -> dict[int, int]:
    with open_apdb() as apdb:
        return {chunk.id: apdb.count(chunk) for chunk in apdb.chunks()}


def crowd(directory: Path, seed: int) -> Iterator[str]:
    """Each detector's writer stores two visits before a chunk's end and two after, at its own pace."""
    with (
        cassandra_server.running(directory / "node") as port,
        Site(directory, seed, cassandra=(port, 1)) as site,
    ):
        site.start()
        # lsst-dax-apdb connects at its first write, which is not safe from many threads at once.
        site.wait_for(lambda: site.survey.sources, "a first visit")
        boundary, survey = (tai_now().timestamp() // 600 - 1) * 600, site.survey.survey
        work = [
            [
                survey.visit(boundary + 10 * (number - 1.5), range(5000 + 40 * writer, 5040 + 40 * writer))
                for number in range(VISITS)
            ]
            for writer in range(WRITERS)
        ]
        together, copies, timeouts = threading.Barrier(WRITERS), set(), 0
        readings = f"SELECT chunk, read_at FROM ppdb.pipelines_ledger WHERE chunk <= {boundary}", "ppdb"

        def write(visits: list) -> None:
            together.wait()
            for visit in visits:
                assert any(site.survey.try_to_store(visit) for _ in range(TRIES)), "a writer gave up"

        with ThreadPoolExecutor(WRITERS) as pool:
            writers = [pool.submit(write, visits) for visits in work]
            while not all(writer.done() for writer in writers):
                # In a process of its own, since the writers leave a thread no time.
                result = subprocess.run([COMMAND, "ppdb", "replicate"], capture_output=True, text=True)
                # The crowd can swamp the one node. The next run must make up for that.
                assert result.returncode == 0 or "timed out" in result.stderr, result
                timeouts += result.returncode != 0
                copies.update(site.query(*readings))
        for writer, visits in zip(writers, work, strict=True):
            writer.result()
            for visit in visits:
                site.survey.note(visit)
        assert len(copies) > 2, "no chunk was copied again while it was being written"
        yield (
            f"{WRITERS} writers cross a boundary while its chunks get {len(copies)} copies,"
            f" and {timeouts} runs time out: {site.settle()}"
        )
