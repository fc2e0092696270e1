"""The demo's KPF TSDB."""

from collections.abc import Callable
from pathlib import Path

from consdb_pipelines.cli.tsdb_output import print_problems
from consdb_pipelines.defs.kpf.jobs import NIGHT_JOB
from consdb_pipelines.kpf import problems
from consdb_pipelines.kpf.ingestion import open_tsdb
from consdb_pipelines.kpf.summary import summarise
from consdb_pipelines.local.demo_kpf_nights import nights
from consdb_pipelines.wording import counted


def ingest_nights(directory: Path, run_job: Callable[[str, int], None]) -> None:
    for night in nights(directory):
        run_job(NIGHT_JOB, night)


def print_findings(directory: Path) -> None:
    print("\nKeck Planet Finder nights, with planted faults:")
    with open_tsdb() as tsdb:
        for night in nights(directory):
            summary = summarise(tsdb.connection, night)
            sources = ", ".join(f"{count} {source}" for source, count in summary.by_source.most_common())
            print(f"kpf {night}: {counted(summary.by_source.total(), 'observation')} ({sources})")
            for level, obs_ids in summary.missing.items():
                print(f"  no {level} file for {counted(len(obs_ids), 'observation')}")
            for flag, obs_ids in summary.qc_failures.items():
                print(f"  {flag.name} failed for {counted(len(obs_ids), 'observation')}")
            print_problems(problems.recorded(tsdb.connection, night))


def exercise(directory: Path) -> str:
    return (
        "New KPF files keep arriving, and kpf/live_observations takes them every 30 s.\n"
        f"To mend the truncated L1 file, materialize {nights(directory)[-1]} of kpf/reprocessed_night."
    )
