"""Noticing changes through Linux's inotify.

watchdog is not used because it hides an overflow of the kernel's queue, and does not watch a folder
that is renamed into place.
"""

import errno
from pathlib import Path

from inotify_simple import INotify, flags

from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf import folders, levels
from consdb_pipelines.kpf.changes import Changes
from consdb_pipelines.kpf.levels import Level
from consdb_pipelines.kpf.settings import Roots

_NAMES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.ATTRIB | flags.ONLYDIR
# A file that is being written then costs the queue ten writes a second at most.
_GATHER_MILLISECONDS = 100


class Listener:
    mode = "listening for events"

    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self._inotify = INotify()
        self._watched: dict[int, set[tuple[Level, int | None]]] = {}
        self._identities = self._watch_everything()

    def wait(self, seconds: float) -> Changes:
        changes = Changes()
        for event in self._inotify.read(seconds * 1000, _GATHER_MILLISECONDS):
            if event.mask & flags.Q_OVERFLOW:
                changes.everything = "the kernel's event queue overflowed"
            for level, night in list(self._watched.get(event.wd, ())):
                if night is None and (named := levels.datecode_of_folder(event.name)):
                    # Files may have come before the watch, so the night is also compared.
                    self._watch(level, named)
                    changes.nights.add(named)
                elif night and (obs_id := levels.obs_id_of(event.name, level, str(night))):
                    changes.obs_ids.add(obs_id)
                elif night and not event.name:
                    changes.nights.add(night)
                elif night is None and event.mask & flags.IGNORED:
                    changes.everything = "a root has come or gone"
            if event.mask & flags.IGNORED:
                self._watched.pop(event.wd, None)
        # Mounting over a folder sends no event.
        if self._identities != [_identity(root) for root in self._roots.values()]:
            changes.everything = "a root has come or gone"
        if changes.everything:
            self._identities = self._watch_everything()
        return changes

    def close(self) -> None:
        self._inotify.close()

    def _watch_everything(self) -> list[tuple[int, int] | None]:
        identities = [_identity(root) for root in self._roots.values()]
        for level, root in self._roots.items():
            self._watch(level, None)
            for night in folders.list_root(root)[0]:
                self._watch(level, night)
        return identities

    def _watch(self, level: Level, night: int | None) -> None:
        path = self._roots[level] / str(night or "")
        try:
            watch = self._inotify.add_watch(
                path, _NAMES | flags.MODIFY | flags.CLOSE_WRITE if night else _NAMES
            )
        except OSError as error:
            # Any other folder is gone or closed to us, which the comparison of its night will report.
            if error.errno == errno.ENOSPC:
                raise CannotRunError(
                    "there are more folders than may be watched: raise fs.inotify.max_user_watches, or poll"
                ) from None
            return
        # Levels may share a root.
        self._watched.setdefault(watch, set()).add((level, night))


def _identity(root: Path) -> tuple[int, int] | None:
    try:
        status = root.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
