"""How the TSDB stands: its watcher, its queue, its scan, and the files that it could not read."""

import math
from datetime import UTC, datetime

from consdb_pipelines import postgres
from consdb_pipelines.kpf import queue, scan, schema, settings
from consdb_pipelines.kpf.problems import LOSSES
from consdb_pipelines.overview.standing import COMMAND, Standing, reading, span, when
from consdb_pipelines.wording import counted, one_line


def probe(standing: Standing) -> None:
    with reading(settings.database()) as connection:
        schema.require_bookkeeping(connection)
        _note_watcher(standing, queue.heartbeat(connection))
        _note_queue(standing, connection)
        _note_files(standing, connection)
        _note_scan(standing, scan.progress(connection))


def _note_scan(standing: Standing, progress: scan.Progress) -> None:
    if not progress.due_at:
        return
    remedy = None
    if datetime.now(UTC) - progress.due_at > 2 * scan.PERIOD:
        remedy = "start the sensor kpf_periodic_scan, or look for what holds up its runs"
    done = f"{progress.done} of {counted(progress.nights, 'night')} done"
    standing.note("scan", f"{done}, due {when(progress.due_at)}", remedy)


def _note_watcher(standing: Standing, beat: queue.Heartbeat | None) -> None:
    standing.measure("tsdb_watcher_heartbeat_age_seconds", beat.age_seconds if beat else math.inf)
    if not (beat and beat.is_fresh):
        silence = f"silent for {span(beat.age_seconds)}" if beat else "has never run"
        standing.note("watcher", silence, f"{COMMAND} tsdb watch")
    elif beat.trouble:
        standing.note("watcher", one_line(beat.trouble), "mount the data, or correct KPF_DATA_ROOT")
    else:
        standing.note("watcher", f"{one_line(beat.mode)}, heard {span(beat.age_seconds)} ago")


def _note_queue(standing: Standing, connection: postgres.Connection) -> None:
    backlog = queue.backlog(connection)
    standing.backlog, standing.lag_seconds = backlog.waiting, backlog.longest_wait_seconds
    standing.measure("tsdb_queue_length", backlog.waiting)
    standing.measure("tsdb_queue_age_seconds", backlog.longest_wait_seconds)
    wait = f"{span(backlog.longest_wait_seconds)}, where the limit is {span(queue.MAX_WAIT_SECONDS)}"
    standing.note(
        "lag",
        wait if backlog.waiting else "none",
        f"{COMMAND} up  # its job kpf_live drains the queue"
        if backlog.longest_wait_seconds > queue.MAX_WAIT_SECONDS
        else None,
    )
    standing.note("backlog", f"{counted(backlog.waiting, 'observation')} queued")


def _note_files(standing: Standing, connection: postgres.Connection) -> None:
    rows = connection.execute(
        "SELECT kind = ANY(%s), count(DISTINCT (datecode, obs_id, level)), count(DISTINCT datecode),"
        " max(datecode) FROM consdb_pipelines.tsdb_problems GROUP BY 1 ORDER BY 1",
        [list(map(str, LOSSES))],
    ).fetchall()
    standing.rejected = sum(files for _, files, _, _ in rows)
    if not rows:
        standing.note("rejected files", "none")
    for are_lost, files, nights, latest in rows:
        standing.note(
            "lost files" if are_lost else "rejected files",
            f"{files} in {counted(nights, 'night')}, the latest {latest}",
            f"{COMMAND} tsdb forget {latest}  # unless they can be restored"
            if are_lost
            else f"{COMMAND} tsdb ingest {latest}  # names them; mend each, and repeat",
        )
