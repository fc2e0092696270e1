"""ConsDB for requests: a pool of connections that only read, and never keep a client waiting for good."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import psycopg
import sqlalchemy

from consdb_pipelines import postgres, settings
from consdb_pipelines.consdb.checking import Report, check_night
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.logs import stderr_logger
from consdb_pipelines.settings import Database

POOL_SIZE = 8
# Beyond the statement timeout: for a turn at a connection, or for a server that has frozen.
QUEUE_SECONDS = 20
READINESS_SECONDS = 2
_LABEL = "consdb-pipelines serve"
# Without this, a query sent to a host that has vanished holds its connection for a quarter of an hour.
_OPTIONS = {"tcp_user_timeout": "20000"}

_Result = TypeVar("_Result")
_log = stderr_logger("consdb_pipelines.web")


class UnavailableError(Exception):
    """Its message is for clients, so it names no host, role or SQL. The cause goes to the log."""


class ConsDb:
    def __init__(self, database: Database | None) -> None:
        self.is_configured = database is not None
        self._timeout = settings.query_timeout_seconds()
        # One thread for each connection, so requests wait here, in the order of their arrival.
        self._workers = ThreadPoolExecutor(POOL_SIZE)
        # Readiness must not wait behind them.
        self._pinger = ThreadPoolExecutor(1)
        # This pool connects in the caller's thread, so both an outage and its end show at once.
        self._engine = database and sqlalchemy.create_engine(
            "postgresql+psycopg://",
            creator=partial(postgres.connect, replace(database, options=_OPTIONS), label=_LABEL),
            isolation_level="AUTOCOMMIT",
            pool_size=POOL_SIZE + 1,
            max_overflow=0,
            pool_pre_ping=True,
            pool_use_lifo=True,
            use_native_hstore=False,
        )

    async def read(self, work: Callable[[postgres.Connection], _Result]) -> _Result:
        return await self._run(self._workers, work, self._timeout + QUEUE_SECONDS)

    async def check(self, instrument: Instrument, day_obs: int) -> Report:
        return await self.read(lambda connection: check_night(connection, instrument, day_obs))

    async def ping(self) -> None:
        await self._run(self._pinger, lambda connection: None, READINESS_SECONDS)

    async def _run(
        self, threads: ThreadPoolExecutor, work: Callable[[postgres.Connection], _Result], seconds: float
    ) -> _Result:
        try:
            return await asyncio.wait_for(asyncio.wrap_future(threads.submit(self._pooled, work)), seconds)
        except (TimeoutError, psycopg.errors.QueryCanceled) as error:
            _log.error("ConsDB did not answer in time: %s", postgres.explain(error) or "no reply")
            raise UnavailableError("The database did not answer in time") from None
        except (CannotRunError, psycopg.Error, sqlalchemy.exc.SQLAlchemyError) as error:
            _log.error("ConsDB is unavailable: %s", postgres.explain(error))
            raise UnavailableError("The database is unavailable; the server's log has the cause") from None

    def _pooled(self, work: Callable[[postgres.Connection], _Result]) -> _Result:
        if not self._engine:
            raise UnavailableError("ConsDB is not configured on this server")
        with closing(self._engine.raw_connection()) as pooled:
            connection = cast(postgres.Connection, pooled.driver_connection)
            try:
                with postgres.read_only(connection, self._timeout):
                    return work(connection)
            finally:
                if connection.closed:
                    pooled.invalidate()
