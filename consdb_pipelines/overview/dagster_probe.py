"""What only Dagster's history knows: whether its daemon lives, and when each pipeline last ran.

Its tables are read directly, because importing Dagster would take a good part of the time allowed.
"""

import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from consdb_pipelines import day_obs, postgres, settings
from consdb_pipelines.consdb.instruments import selected_instruments
from consdb_pipelines.overview import links
from consdb_pipelines.overview.standing import COMMAND, Standing, reading, span, when
from consdb_pipelines.settings import Secret
from consdb_pipelines.wording import counted, one_line

# Ten missed heartbeats.
MAX_DAEMON_SILENCE_SECONDS = 300
# From the end of a night until its check is overdue.
CHECK_ALLOWANCE = timedelta(hours=2)
FAILURES_SHOWN_FOR = timedelta(days=2)

# Comparisons of the APDB with the PPDB, which take too long for a probe to repeat.
PROOFS = {
    "matches_apdb": ("ppdb", "verified_night"),
    "apdb_and_ppdb_agree": ("ssp", "daily_update"),
    "old_chunks_are_proven": ("apdb", "pruned_chunks"),
    "old_rows_are_in_ppdb": ("apdb", "retention_window"),
}
_TSDB_ASSETS = (("kpf", "live_observations"), ("kpf", "tsdb_observations"))


def probe(standing: Standing) -> None:
    with reading(settings.dagster_storage(settings.dagster_storage_url() or Secret(""))) as connection:
        _note_daemon(standing, connection)
        _note_failed_jobs(standing, connection)
        _note_failed_ticks(standing, connection)
        _note_failed_proofs(standing, connection)
        successes = {"tsdb": [_materialized(connection, key) for key in _TSDB_ASSETS]}
        if settings.consdb_is_configured():
            successes["consdb"] = _note_checks(standing, connection)
        standing.successes_of_others = _latest(successes)


def _note_daemon(standing: Standing, connection: postgres.Connection) -> None:
    # Unlike an event's time, a heartbeat's is stored in the server's zone.
    [(age,)] = connection.execute(
        "SELECT extract(epoch FROM now() - max(timestamp)::timestamptz)::float8 FROM daemon_heartbeats"
    )
    standing.measure("dagster_daemon_heartbeat_age_seconds", math.inf if age is None else age)
    if age is None or age > MAX_DAEMON_SILENCE_SECONDS:
        silence = "has never run" if age is None else f"silent for {span(age)}"
        standing.note("daemon", f"{silence}, so nothing is scheduled", f"{COMMAND} up")
    else:
        standing.note("daemon", f"heard {span(age)} ago")


def _note_failed_jobs(standing: Standing, connection: postgres.Connection) -> None:
    """A run started from an asset's page belongs to no job of ours. Unless in a backfill, it was watched."""
    failed = connection.execute(
        """
        SELECT DISTINCT ON (pipeline_name)
               pipeline_name, run_id, partition, count(*) OVER (PARTITION BY pipeline_name) - 1
        FROM (
            SELECT DISTINCT ON (pipeline_name, partition) id, pipeline_name, partition, status, run_id
            FROM runs WHERE status IN ('SUCCESS', 'FAILURE') AND update_timestamp > now() - %s
              AND (NOT starts_with(pipeline_name, '__') OR backfill_id IS NOT NULL)
            ORDER BY pipeline_name, partition, id DESC
        ) AS latest WHERE status = 'FAILURE' ORDER BY pipeline_name, id DESC
        """,
        [FAILURES_SHOWN_FOR],
    )
    for job, run_id, night, others in failed:
        run = one_line(f"{settings.dagster_url() or ''}/runs/{run_id}")
        name = "backfill" if job.startswith("__") else one_line(job)
        text = f"its last run of {one_line(night)} failed" if night else "its last run failed"
        text += f", as did that of {counted(others, 'other night')}" if others else ""
        standing.note(name, text, f"read the log at {run}, then re-execute it")


def _note_failed_ticks(standing: Standing, connection: postgres.Connection) -> None:
    """A schedule or sensor that crashes starts no run, so no run fails."""
    failed = connection.execute(
        """
        SELECT tick_body::json ->> 'job_name' FROM (SELECT DISTINCT selector_id FROM job_ticks) AS each,
        LATERAL (
            SELECT status, timestamp, tick_body FROM job_ticks
            WHERE selector_id = each.selector_id AND status <> 'STARTED' ORDER BY timestamp DESC LIMIT 1
        ) AS latest
        WHERE status = 'FAILURE' AND timestamp > now() - %s ORDER BY 1
        """,
        [FAILURES_SHOWN_FOR],
    )
    for (name,) in failed:
        place = f"{settings.dagster_url() or ''}/automation"
        standing.note(one_line(name), "its last tick failed", f"read the tick's error under {place}")


def _note_failed_proofs(standing: Standing, connection: postgres.Connection) -> None:
    """Their runs succeed. A mere warning, such as for a night with no chunks, is left to the UI."""
    for check, key in PROOFS.items():
        failed = connection.execute(
            """
            SELECT partition FROM (
                SELECT DISTINCT ON (partition) partition, execution_status, evaluation_event
                FROM asset_check_executions
                WHERE asset_key = %s AND check_name = %s AND execution_status <> 'PLANNED'
                ORDER BY partition DESC, id DESC
            ) AS latest
            WHERE execution_status = 'FAILED' AND strpos(evaluation_event, '"AssetCheckSeverity.ERROR"') > 0
            ORDER BY partition DESC
            """,
            [json.dumps(key), check],
        ).fetchall()
        if failed:
            (night,), *others = failed
            text = f"fails for {one_line(night)}" if night else "fails"
            text += f", and for {counted(len(others), 'other night')}" if others else ""
            standing.note(
                check, text, f"follow this check's advice in Dagster, and materialize {'/'.join(key)}"
            )


def _note_checks(standing: Standing, connection: postgres.Connection) -> list[datetime | None]:
    due = day_obs.last_finished(datetime.now(UTC) - CHECK_ALLOWANCE)
    times = []
    for instrument in selected_instruments():
        key = (instrument.name, "exposure")
        times.append(last := _materialized(connection, key))
        standing.measure(
            "last_check_timestamp_seconds", last.timestamp() if last else 0, instrument=instrument.name
        )
        checked = _materialized(connection, key, due)
        if not checked or day_obs.last_finished(checked) < due:
            place = links.dagster_night(instrument, due) or f"{'/'.join(key)} in Dagster"
            since = f"; the last check was {when(last)}" if last else ""
            standing.note(
                instrument.name, f"{due} has not been checked since it ended{since}", f"materialize {place}"
            )
    return times


def _materialized(
    connection: postgres.Connection, key: tuple[str, ...], partition: int | None = None
) -> datetime | None:
    row = connection.execute(
        "SELECT timestamp AT TIME ZONE 'UTC' FROM event_logs"
        " WHERE asset_key = %(key)s AND dagster_event_type = 'ASSET_MATERIALIZATION'"
        f" {'AND partition = %(partition)s' if partition else ''} ORDER BY id DESC LIMIT 1",
        {"key": json.dumps(key), "partition": str(partition)},
    ).fetchone()
    return row[0] if row else None


def _latest(times: Mapping[str, list[datetime | None]]) -> dict[str, datetime]:
    return {name: max(known) for name, listed in times.items() if (known := list(filter(None, listed)))}
