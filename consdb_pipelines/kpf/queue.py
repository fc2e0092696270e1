"""The durable queue between the watcher and the live batches, and the watcher's heartbeat."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from consdb_pipelines import postgres

# A file that has not changed for this long is taken to be whole.
QUIET_SECONDS = 3
# A dozen missed heartbeats, and twenty missed batches.
MAX_HEARTBEAT_AGE_SECONDS = 60
MAX_WAIT_SECONDS = 600

_IS_QUIET = f"changed_at <= now() - interval '{QUIET_SECONDS} seconds'"


@dataclass(frozen=True)
class Heartbeat:
    age_seconds: float
    mode: str
    trouble: str | None

    @property
    def is_fresh(self) -> bool:
        return self.age_seconds <= MAX_HEARTBEAT_AGE_SECONDS


@dataclass(frozen=True)
class Backlog:
    waiting: int
    quiet: int
    longest_wait_seconds: float


def add(connection: postgres.Connection, obs_ids: Collection[str], *, just_changed: bool = True) -> None:
    """A sweep cannot tell when a file changed, and by finding it again must not keep it waiting."""
    if obs_ids:
        connection.execute(
            """
            INSERT INTO consdb_pipelines.tsdb_queue AS queued (obs_id) SELECT unnest(%s::text[])
            ON CONFLICT (obs_id) DO UPDATE SET
                revision = queued.revision + 1,
                changed_at = CASE WHEN %s THEN now() ELSE queued.changed_at END
            """,
            [sorted(obs_ids), just_changed],
        )


def quiet_nights(connection: postgres.Connection) -> list[int]:
    """Newest first, so that tonight's files never wait behind a backlog."""
    rows = connection.execute(
        f"SELECT DISTINCT datecode FROM consdb_pipelines.tsdb_queue WHERE {_IS_QUIET} ORDER BY 1 DESC"
    )
    return [datecode for (datecode,) in rows]


def quiet_entries(connection: postgres.Connection, datecode: int) -> dict[str, int]:
    """The revision of each ObsID."""
    statement = (
        f"SELECT obs_id, revision FROM consdb_pipelines.tsdb_queue WHERE datecode = %s AND {_IS_QUIET}"
    )
    return dict(connection.execute(statement, [datecode]).fetchall())


def remove(connection: postgres.Connection, entries: Mapping[str, int]) -> None:
    """An ObsID that has changed again since it was taken stays. One that is being added to is passed over."""
    connection.execute(
        """
        DELETE FROM consdb_pipelines.tsdb_queue WHERE obs_id IN (
            SELECT obs_id FROM consdb_pipelines.tsdb_queue
            JOIN unnest(%s::text[], %s::bigint[]) AS taken (obs_id, revision) USING (obs_id, revision)
            FOR UPDATE OF tsdb_queue SKIP LOCKED
        )
        """,
        [list(entries), list(entries.values())],
    )


def backlog(connection: postgres.Connection) -> Backlog:
    [row] = connection.execute(
        f"""
        SELECT count(*), count(*) FILTER (WHERE {_IS_QUIET}),
               coalesce(extract(epoch FROM now() - min(queued_at)), 0)::float8
        FROM consdb_pipelines.tsdb_queue
        """
    )
    return Backlog(*row)


def beat(connection: postgres.Connection, mode: str, trouble: str | None) -> None:
    connection.execute(
        """
        INSERT INTO consdb_pipelines.tsdb_watcher (beat_at, mode, trouble) VALUES (now(), %s, %s)
        ON CONFLICT (sole) DO UPDATE SET beat_at = now(), mode = excluded.mode, trouble = excluded.trouble
        """,
        [mode, trouble],
    )


def heartbeat(connection: postgres.Connection) -> Heartbeat | None:
    row = connection.execute(
        "SELECT extract(epoch FROM now() - beat_at)::float8, mode, trouble FROM consdb_pipelines.tsdb_watcher"
    ).fetchone()
    return Heartbeat(*row) if row else None
