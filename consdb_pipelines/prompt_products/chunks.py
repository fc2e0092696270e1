"""Replica chunks, and their clock. Upstream stores TAI labelled as UTC, and so do we."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import UUID

from erfa import ufunc

from consdb_pipelines import day_obs

# An MJD resolves a microsecond, and upstream's two conversions of one instant differ by a few.
SAME_INSTANT_SECONDS = 1e-5


@dataclass(frozen=True)
class Chunk:
    id: int  # the start of its window, in TAI seconds since 1970
    last_update: datetime
    unique_id: UUID  # drawn anew by every write

    @property
    def day_obs(self) -> int:
        return night_of(self.id)

    def age(self) -> float:
        """Seconds since its last write."""
        return (tai_now() - self.last_update).total_seconds()


def tai_now() -> datetime:
    return _as_tai(datetime.now(UTC))


def tai_of_noon(day: int) -> float:
    """The TAI second at which a night begins."""
    return _as_tai(datetime.fromtimestamp(ids_of_night(day).start, UTC)).timestamp()


def _as_tai(moment: datetime) -> datetime:
    leap_seconds, _ = ufunc.dat(moment.year, moment.month, moment.day, 0.0)
    return moment + timedelta(seconds=float(leap_seconds))


def night_of(chunk_id: int) -> int:
    return day_obs.containing(datetime.fromtimestamp(chunk_id, UTC))


def ids_of_night(day: int) -> range:
    noon = datetime.strptime(str(day), "%Y%m%d").replace(hour=day_obs.ROLLOVER_HOUR_UTC, tzinfo=UTC)
    return range(int(noon.timestamp()), int(noon.timestamp()) + 86_400)


def to_mjd(tai_seconds: float) -> float:
    return 40_587 + tai_seconds / 86_400
