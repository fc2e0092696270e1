"""Drops that arrive below a root, in a folder for each night: which need attention, and how each stands."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from consdb_pipelines import day_obs, settings
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.prompt_products.apdb.source import Apdb
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.solar_system import applying, updates
from consdb_pipelines.prompt_products.solar_system.changes import Agreement
from consdb_pipelines.prompt_products.solar_system.drop import MANIFEST, Drop, RefusedDropError, read_drop

# A drop for an earlier night is applied only by hand.
WATCHED_NIGHTS = 28
RETRY_SECONDS = 1800


@dataclass(frozen=True)
class Standing:
    night: int
    update: updates.Update | None
    faults: tuple[str, ...]  # of the drop that is there now
    agreement: Agreement | None
    landed_at: datetime | None

    @property
    def deadline(self) -> datetime:
        return updates.deadline(self.night)


def drop_root() -> Path:
    if not (root := settings.ssp_drop_root()) or not Path(root).is_dir():
        raise CannotRunError("set SSP_DROP_ROOT to the folder that drops arrive in, and check any mount")
    return Path(root)


def apply_night(apdb: Apdb, ppdb: Ppdb, night: int, *, repair: bool) -> Standing:
    """A night that was applied is only examined once its manifest has gone."""
    directory, faults = drop_root() / str(night), tuple[str, ...]()
    last = applying.finish_interrupted(apdb, ppdb)
    try:
        if (directory / MANIFEST).exists() or not updates.latest(ppdb, night):
            drop = _read_night(directory, night)
            fingerprint = drop.fingerprint()
            # A later night or a correction by hand has replaced it, and must not be undone.
            is_replaced = last and (last.day_obs, last.fingerprint) != (night, fingerprint)
            if not (is_replaced and updates.was_applied(ppdb, night, fingerprint)):
                applying.apply(apdb, ppdb, drop, repair=repair)
    except RefusedDropError as refusal:
        faults = refusal.faults
    update = updates.latest(ppdb, night)
    agreement = applying.agreement(apdb, ppdb, update) if update else None
    return Standing(night, update, faults, agreement, updates.landed_at(ppdb, night))


def _read_night(directory: Path, night: int) -> Drop:
    if not directory.is_dir():
        raise RefusedDropError(f"{directory} has not arrived")
    if (drop := read_drop(directory)).day_obs != night:
        raise RefusedDropError(f"{MANIFEST}: is for {drop.day_obs}, but lies in the folder of {night}")
    return drop


def states(ppdb: Ppdb, now: datetime) -> Iterator[tuple[int, str]]:
    """Oldest first, each night that has a finished drop or is overdue, with a name for how it stands.

    The name changes whenever a run would have something new to do or to say.
    """
    root, tonight, under_way = drop_root(), day_obs.containing(now), updates.under_way(ppdb)
    last = updates.latest(ppdb)
    for night in day_obs.span(day_obs.shift(tonight, -WATCHED_NIGHTS), tonight):
        update, directory = updates.latest(ppdb, night), root / str(night)
        if (directory / MANIFEST).exists():
            files = sorted(
                (path.name, path.stat().st_size, path.stat().st_mtime_ns)
                for path in directory.iterdir()
                if path.exists()
            )
            state = f"files {xxh3_64_hexdigest(ascii(files).encode())}"
            # It may have been refused for rows that replication had yet to bring.
            if not update and not (last and last.day_obs > night):
                age = now.timestamp() - (directory / MANIFEST).stat().st_mtime
                state += f", retry {age // RETRY_SECONDS:.0f}" if age >= RETRY_SECONDS else ""
        elif update:
            state = "applied"
        elif night == day_obs.last_finished(now) and now.astimezone(UTC) > updates.deadline(night):
            state = "overdue"
        else:
            continue
        if update and not update.finished_at:
            state += f", {update.time_ns} unfinished"
        elif update and update.time_ns not in under_way:
            state += f", {update.time_ns} replicated"
        yield night, state
