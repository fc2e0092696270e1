"""The place that the periodic scan has reached. It is in the database, so a restart loses nothing."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from consdb_pipelines import postgres
from consdb_pipelines.kpf import levels
from consdb_pipelines.kpf.ingestion import Tsdb

PERIOD = timedelta(hours=48)
# A night whose run failed is tried once more, after all the others.
MAX_ATTEMPTS = 2

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PENDING = f"NOT done AND attempts < {MAX_ATTEMPTS}"


class Progress(NamedTuple):
    due_at: datetime | None
    nights: int
    done: int
    pending: int


def period_start(moment: datetime) -> datetime:
    """Counted from the epoch, since cron's every second day starts afresh each month."""
    return moment - (moment - _EPOCH) % PERIOD


def progress(connection: postgres.Connection) -> Progress:
    [row] = connection.execute(
        f"SELECT max(due_at), count(*), count(*) FILTER (WHERE done), count(*) FILTER (WHERE {_PENDING})"
        " FROM consdb_pipelines.tsdb_scan"
    )
    return Progress(*row)


def take_night(tsdb: Tsdb, first_datecode: int, now: datetime) -> int | None:
    """The next night to scan, if any. A new scan waits for the last one to reach the oldest night."""
    connection = tsdb.connection
    with postgres.advisory_lock(connection, "tsdb scan"), connection.transaction():
        last = progress(connection)
        if not last.pending and (last.due_at is None or last.due_at < period_start(now)):
            connection.execute("DELETE FROM consdb_pipelines.tsdb_scan")
            connection.execute(
                "INSERT INTO consdb_pipelines.tsdb_scan (datecode, due_at) SELECT unnest(%s::integer[]), %s",
                [tsdb.nights(first_datecode, levels.datecode_at(now)), period_start(now)],
            )
        taken = connection.execute(
            f"""
            UPDATE consdb_pipelines.tsdb_scan SET attempts = attempts + 1 WHERE datecode = (
                SELECT datecode FROM consdb_pipelines.tsdb_scan WHERE {_PENDING}
                ORDER BY attempts, datecode DESC LIMIT 1
            ) RETURNING datecode
            """
        ).fetchone()
    return taken[0] if taken else None


def mark_done(connection: postgres.Connection, datecode: int) -> None:
    connection.execute("UPDATE consdb_pipelines.tsdb_scan SET done = true WHERE datecode = %s", [datecode])
