"""Our record of each drop that was applied, committed with its catalogues."""

from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID, uuid4

from psycopg.types.json import Jsonb

from consdb_pipelines import day_obs
from consdb_pipelines.prompt_products.chunks import tai_now
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.solar_system.drop import PARTS

# On Cerro Pachon the sun sets no earlier than about this hour, in June.
DUSK_HOUR_UTC = 22


@dataclass(frozen=True)
class Update:
    time_ns: int  # TAI. It dates every change of the update, also when they are sent again.
    unique_id: UUID
    day_obs: int
    fingerprint: str
    counts: dict[str, dict[str, int]]
    finished_at: datetime | None = None  # when the APDB had all its changes

    def summaries(self) -> dict[str, str]:
        """By the name of each file."""
        return {
            part.name: ", ".join(f"{count} {what}" for what, count in sorted(self.counts[part.name].items()))
            for part in PARTS
        }


def deadline(night: int) -> datetime:
    """The start of the next night."""
    morrow = day_obs.to_date(day_obs.shift(night, 1))
    return datetime(morrow.year, morrow.month, morrow.day, DUSK_HOUR_UTC, tzinfo=UTC)


def latest(ppdb: Ppdb, night: int | None = None) -> Update | None:
    row = ppdb.connection.execute(
        "SELECT * FROM pipelines_ssp_updates WHERE day_obs = coalesce(%s, day_obs)"
        " ORDER BY time_ns DESC LIMIT 1",
        [night],
    ).fetchone()
    return Update(*row) if row else None


def was_applied(ppdb: Ppdb, night: int, fingerprint: str) -> bool:
    statement = "SELECT FROM pipelines_ssp_updates WHERE (day_obs, fingerprint) = (%s, %s)"
    return ppdb.connection.execute(statement, [night, fingerprint]).rowcount > 0


def landed_at(ppdb: Ppdb, night: int) -> datetime | None:
    """A correction does not make a night late."""
    statement = "SELECT min(finished_at) FROM pipelines_ssp_updates WHERE day_obs = %s"
    [(moment,)] = ppdb.connection.execute(statement, [night])
    return moment if isinstance(moment, datetime) else None


def under_way(ppdb: Ppdb) -> list[int]:
    """The time_ns of each update whose last change replication has yet to bring to the PPDB."""
    rows = ppdb.connection.execute(
        """
        SELECT d.time_ns FROM pipelines_ssp_updates AS d, LATERAL (
            SELECT * FROM pipelines_ssp_changes WHERE time_ns = d.time_ns ORDER BY position DESC LIMIT 1
        ) AS c
        WHERE (
            SELECT true FROM pipelines_updates AS u
            WHERE (u.target_id, u.time_ns, u.position, u.unique_id)
                = (c.target_id, d.time_ns, c.position, d.unique_id)
        ) IS NULL
        """
    )
    return [time_ns for (time_ns,) in rows]


def begin(last: Update | None, night: int, fingerprint: str) -> Update:
    now_ns = round(tai_now().timestamp() * 1e6) * 1000
    return Update(max(now_ns, last.time_ns + 1_000_000 if last else 0), uuid4(), night, fingerprint, {})


def record(ppdb: Ppdb, update: Update) -> None:
    ppdb.connection.execute(
        "INSERT INTO pipelines_ssp_updates VALUES (%s, %s, %s, %s, %s, %s)"
        " ON CONFLICT (time_ns) DO UPDATE SET finished_at = excluded.finished_at",
        [
            update.time_ns,
            update.unique_id,
            update.day_obs,
            update.fingerprint,
            Jsonb(update.counts),
            update.finished_at,
        ],
    )
