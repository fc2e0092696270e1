"""The watcher: it puts the ObsIDs of changed files in the queue, and opens none of them."""

import sys
import time
from collections import deque
from contextlib import closing
from typing import NoReturn, Protocol

import psycopg

from consdb_pipelines import postgres
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf import folders, queue, settings
from consdb_pipelines.kpf.changes import Changes, Poller
from consdb_pipelines.kpf.ingestion import Tsdb
from consdb_pipelines.kpf.survey import changed_ids, known_nights
from consdb_pipelines.logs import stderr_logger
from consdb_pipelines.settings import Database

HEARTBEAT_SECONDS = 5
RECONNECT_SECONDS = 2
POLL_SECONDS_WITHOUT_INOTIFY = 5
# Events and the heartbeat wait no longer than about this for a sweep.
_TURN_SECONDS = 0.25

_log = stderr_logger(__name__)


class Source(Protocol):
    mode: str

    def wait(self, seconds: float) -> Changes: ...

    def close(self) -> None: ...


class Watcher:
    def __init__(self, tsdb: Tsdb, source: Source) -> None:
        self._tsdb, self._source = tsdb, source
        self._unswept: deque[int] = deque()
        self._next_beat = 0.0
        self._catch_up("the watcher has just connected")

    @property
    def is_caught_up(self) -> bool:
        return not self._unswept

    def turn(self) -> None:
        connection = self._tsdb.connection
        changes = self._source.wait(_TURN_SECONDS if self.is_caught_up else 0)
        queue.add(connection, changes.obs_ids)
        if changes.everything:
            self._catch_up(changes.everything)
        if changes.nights:
            others = [night for night in self._unswept if night not in changes.nights]
            self._unswept = deque([*sorted(changes.nights, reverse=True), *others])
        deadline = time.monotonic() + _TURN_SECONDS
        while self._unswept and time.monotonic() < deadline:
            survey = self._tsdb.survey(self._unswept.popleft())
            queue.add(connection, changed_ids(survey.observations), just_changed=False)
        if time.monotonic() >= self._next_beat:
            queue.beat(connection, self._source.mode, self._trouble())
            self._next_beat = time.monotonic() + HEARTBEAT_SECONDS

    def _catch_up(self, reason: str) -> None:
        self._unswept = deque(known_nights(self._tsdb.connection, self._tsdb.roots))
        _log.info("Comparing every night with the database, because %s.", reason)

    def _trouble(self) -> str | None:
        try:
            folders.require_l0_root(self._tsdb.roots)
        except CannotRunError as error:
            return str(error)
        return None


def open_source(roots: settings.Roots, poll_seconds: float) -> Source:
    if poll_seconds or sys.platform != "linux":
        return Poller(roots, poll_seconds or POLL_SECONDS_WITHOUT_INOTIFY)
    from consdb_pipelines.kpf.events import Listener

    return Listener(roots)


def watch(poll_seconds: float) -> NoReturn:
    """Run until interrupted. A database that cannot be reached is waited for."""
    database, roots = settings.database(), settings.roots()
    with closing(open_source(roots, poll_seconds)) as source:
        _log.info("Watching %s, by %s.", ", ".join(map(str, roots.values())), source.mode)
        while True:
            with _connect(database) as connection:
                try:
                    watcher = Watcher(Tsdb(connection, roots), source)
                    while True:
                        watcher.turn()
                except psycopg.OperationalError as error:
                    _log.warning("Lost the database: %s. Trying again.", postgres.explain(error))
            time.sleep(RECONNECT_SECONDS)


def _connect(database: Database) -> postgres.Connection:
    said = ""
    while True:
        try:
            return postgres.connect(database, label="tsdb watch")
        except CannotRunError as error:
            if str(error) != said:
                _log.warning("Waiting: %s.", said := str(error))
            time.sleep(RECONNECT_SECONDS)
