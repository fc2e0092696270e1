"""What a watcher has noticed, and noticing it by polling."""

import time
from contextlib import suppress
from dataclasses import dataclass, field

from consdb_pipelines.kpf import folders
from consdb_pipelines.kpf.levels import Level
from consdb_pipelines.kpf.settings import Roots

# Files of these nights are rewritten in place, which leaves their folder's mtime as it was.
RECENT_NIGHTS = 3
FULL_POLL_SECONDS = 3600


@dataclass
class Changes:
    obs_ids: set[str] = field(default_factory=set)
    nights: set[int] = field(default_factory=set)  # to be compared with the database
    everything: str | None = None  # the reason for which every night is to be compared


class Poller:
    """For network mounts, which send no events about what other machines write."""

    def __init__(self, roots: Roots, seconds: float) -> None:
        self.mode = f"polling every {seconds:g} s"
        self._roots, self._seconds = roots, seconds
        self._folder_times = self._look()
        self._polled_at = self._swept_at = time.monotonic()

    def wait(self, seconds: float) -> Changes:
        time.sleep(seconds)
        now, changes = time.monotonic(), Changes()
        if now - self._polled_at >= self._seconds:
            before, self._folder_times, self._polled_at = self._folder_times, self._look(), now
            changes.nights = {night for (_, night), _ in before.items() ^ self._folder_times.items()}
            changes.nights.update(sorted({night for _, night in self._folder_times})[-RECENT_NIGHTS:])
        if now - self._swept_at >= FULL_POLL_SECONDS:
            changes.everything, self._swept_at = "an hour of polling has passed", now
        return changes

    def close(self) -> None:
        self._folder_times.clear()

    def _look(self) -> dict[tuple[Level, int], int]:
        times = {}
        for level, root in self._roots.items():
            for night in folders.list_root(root)[0]:
                with suppress(OSError):
                    times[level, night] = (root / str(night)).stat().st_mtime_ns
        return times
