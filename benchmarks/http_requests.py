"""`serve` on nights of 1,000 exposures, and `status` when no server answers."""

import os
import socket
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.checking import CLEAN, FAULTY, VIOLATIONS, with_history
from benchmarks.measuring import COMMAND, medians, report_cost, seconds, verdict_on
from consdb_pipelines import postgres
from consdb_pipelines.consdb.checking import check_night
from consdb_pipelines.consdb.instruments import LSSTCAM
from consdb_pipelines.kpf import settings as kpf_settings
from consdb_pipelines.local import dagster_services, prompt_databases
from consdb_pipelines.processes import LOOPBACK
from consdb_pipelines.settings import Database, consdb_environment
from consdb_pipelines_tests.support.site import Site, serving

NIGHTS, CLIENTS, REQUESTS = 7, 20, 400
_API = "/consdb/table_consistency/lsstcam"


def measure(server: Database, scratch: Path, seed: int) -> None:
    database = with_history(server, NIGHTS, seed)
    with serving(scratch, **consdb_environment(database)) as site, postgres.connect(database) as connection:
        for label, day in (("clean night", CLEAN), (f"{VIOLATIONS} violations", FAULTY)):
            rules = partial(check_night, connection, LSSTCAM, day)
            assert len(site.get(f"{_API}/{day}").json()) == len(rules().violations)
            timings = medians(partial(_fetch, site, f"{_API}/{day}"), rules, rounds=41)
            report_cost(f"one request against the rules alone, {label}", *timings, at_most=1.2)
        _many_clients(site)
        pages = {f"calendar of {NIGHTS} nights": "", "night": f"/{FAULTY}", "exposure": f"/{FAULTY}/1"}
        for label, path in pages.items():
            [elapsed] = medians(partial(_fetch, site, f"/nights/lsstcam{path}"), rounds=5)
            print(f"page, {label}: {elapsed * 1000:,.0f} ms", flush=True)
    _status_without_answers(server, scratch)


def _fetch(site: Site, path: str) -> None:
    answer = site.get(path)
    assert answer.status == 200, answer


def _many_clients(site: Site) -> None:
    def timed(_: int) -> tuple[float, bool]:
        start, answer = time.perf_counter(), site.get(f"{_API}/{FAULTY}")
        return time.perf_counter() - start, answer.status == 200 and len(answer.json()) == VIOLATIONS

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        waits, right = zip(*clients.map(timed, range(REQUESTS)), strict=True)
    print(
        f"{CLIENTS} clients: {sum(right)} of {REQUESTS} requests answered, "
        f"{REQUESTS / (time.perf_counter() - start):.1f} a second, "
        f"median {statistics.median(waits):.2f} s, slowest {max(waits):.2f} s",
        flush=True,
    )


def _status_without_answers(server: Database, scratch: Path) -> None:
    """The worst case: every domain is configured, and its server accepts connections but says nothing."""
    with socket.create_server((LOOPBACK, 0)) as listener:
        silent, config = replace(server, port=listener.getsockname()[1]), scratch / "silent.yaml"
        prompt_databases.write_ppdb_config(config, silent)
        environment = {
            **os.environ,
            **consdb_environment(silent),
            **kpf_settings.environment(silent, scratch),
            **dict.fromkeys(("APDB_CONFIG", "PPDB_CONFIG"), str(config)),
            "DAGSTER_POSTGRES_URL": dagster_services.storage_url(silent).revealed,
        }

        def status() -> None:
            result = subprocess.run([COMMAND, "status"], env=environment, capture_output=True, text=True)
            assert (result.returncode, result.stdout.count("did not answer")) == (3, 4), result

        slowest = max(seconds(status) for _ in range(3))
    verdict = verdict_on("within 5 s", slowest <= 5)
    print(f"status, four silent servers: at most {slowest:.2f} s in 3 runs{verdict}", flush=True)
