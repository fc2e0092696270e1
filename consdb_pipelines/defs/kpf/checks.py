"""The state of the files, of the watcher and of its queue, as asset checks."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from consdb_pipelines import postgres
from consdb_pipelines.defs.common import text_table
from consdb_pipelines.kpf import problems, queue
from consdb_pipelines.kpf.ingestion import Outcome
from consdb_pipelines.kpf.queue import MAX_WAIT_SECONDS
from consdb_pipelines.wording import counted

FILE_CHECKS = {
    "files_read_in_full": "Every file could be read, and every value fitted its column.",
    "no_files_lost": "No L0 file, night folder, or TELEMETRY or RV table of a file has vanished.",
}
WATCHER_CHECKS = {
    "watcher_alive": "The watcher has a recent heartbeat, and can see the L0 root.",
    "queue_draining": f"No observation has been queued for more than {MAX_WAIT_SECONDS // 60} minutes.",
}


def check_specs(
    checks: dict[str, str], asset: dg.AssetKey, partitions: dg.DailyPartitionsDefinition | None = None
) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=asset, description=text, partitions_def=partitions)
        for name, text in checks.items()
    ]


def file_results(outcomes: Sequence[Outcome]) -> list[dg.AssetCheckResult]:
    found = [problem for outcome in outcomes for problem in outcome.problems]
    lost = [problem for problem in found if problem.is_loss]
    bad = [problem for problem in found if not problem.is_loss]
    return [
        _file_result(
            "files_read_in_full",
            outcomes,
            bad,
            "did not load in full",
            "Mend each file. A bad value is NULL, and a bad file keeps its earlier rows.",
        ),
        _file_result(
            "no_files_lost",
            outcomes,
            lost,
            "went missing, in whole or in part",
            "Nothing was deleted. Bring the files back, or confirm the loss with "
            "`consdb-pipelines tsdb forget`.",
        ),
    ]


def empty_night_results(datecode: int) -> list[dg.AssetCheckResult]:
    """Green only if there was something to check."""
    text = f"{datecode}: The night has no observations, so nothing was checked."
    severity = dg.AssetCheckSeverity.WARN
    return [
        dg.AssetCheckResult(check_name=name, passed=False, severity=severity, description=text)
        for name in FILE_CHECKS
    ]


def _file_result(
    name: str, outcomes: Sequence[Outcome], found: list[problems.Problem], fault: str, remedy: str
) -> dg.AssetCheckResult:
    nights = ", ".join(str(outcome.datecode) for outcome in outcomes[:10]) or "Nothing was queued"
    files = len({problem.place for problem in found})
    metadata: dict[str, Any] = {"num_problems": len(found)}
    if found:
        rows = [[f"{place}: {cause}"] for place, cause in problems.listing(found)]
        metadata["problems"] = text_table(["file_and_cause"], rows)
        metadata["what_to_do"] = f"{remedy} Then materialize the night again."
        metadata["full_list"] = f"consdb-pipelines tsdb ingest {found[0].datecode}"
    summary = f"{counted(files, 'file') if files else 'No file'} {fault}."
    return dg.AssetCheckResult(
        check_name=name, passed=not found, description=f"{nights}: {summary}", metadata=metadata
    )


def unreachable_result(cause: Exception) -> dg.AssetCheckResult:
    text = f"The watcher's heartbeat cannot be read: {cause}."
    return dg.AssetCheckResult(check_name="watcher_alive", passed=False, description=text)


def watcher_results(connection: postgres.Connection, backlog: queue.Backlog) -> list[dg.AssetCheckResult]:
    beat = queue.heartbeat(connection)
    if beat and beat.is_fresh:
        state = f"The watcher {beat.trouble}." if beat.trouble else f"The watcher is {beat.mode}."
    else:
        silence = f"has been silent for {beat.age_seconds:,.0f} s" if beat else "has never run"
        state = f"The watcher {silence}. Start `consdb-pipelines tsdb watch`: it catches up by itself."
    draining = backlog.longest_wait_seconds <= MAX_WAIT_SECONDS
    waiting = (
        f"{counted(backlog.waiting, 'observation')} queued, for up to {backlog.longest_wait_seconds:,.0f} s."
    )
    advice = "" if draining else " Look for failed runs of kpf_live, or a file that never stops changing."
    return [
        dg.AssetCheckResult(
            check_name="watcher_alive",
            passed=bool(beat and beat.is_fresh and not beat.trouble),
            description=state,
        ),
        dg.AssetCheckResult(check_name="queue_draining", passed=draining, description=waiting + advice),
    ]
