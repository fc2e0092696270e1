"""An APDB's Cassandra keyspace. Every request is at QUORUM, and every read is paged."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cassandra import ConsistencyLevel, DriverException, RequestValidationException
from cassandra.cluster import NoHostAvailable, Session
from cassandra.concurrent import execute_concurrent, execute_concurrent_with_args
from cassandra.metadata import protect_name
from cassandra.protocol import ErrorMessage
from cassandra.query import BatchStatement, BatchType, SimpleStatement
from lsst.dax.apdb.apdbConfigFreezer import ApdbConfigFreezer
from lsst.dax.apdb.cassandra import ApdbCassandraConfig
from lsst.dax.apdb.cassandra.connectionContext import ConnectionContext
from lsst.dax.apdb.cassandra.sessionFactory import SessionContext

from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.prompt_products.apdb.cql_rows import UndecodedPages
from consdb_pipelines.prompt_products.apdb.source import CHUNKS_TABLE
from consdb_pipelines.wording import one_line

# About 3 MB of the widest table.
PAGE_ROWS = 4000
_BATCH_ROWS = 200


@contextmanager
def open_keyspace(config: ApdbCassandraConfig) -> Iterator["Keyspace"]:
    # The driver logs each failed attempt with a traceback before it raises.
    logging.getLogger("cassandra").setLevel(logging.CRITICAL)
    try:
        with SessionContext(config) as session:
            yield Keyspace(session, config)
    except (DriverException, NoHostAvailable, ErrorMessage, RequestValidationException) as error:
        raise CannotRunError(
            f"cannot use Cassandra at {', '.join(config.contact_points)}: {one_line(error)}. "
            "Check the login in db-auth.yaml, and that a quorum of nodes is up"
        ) from None


def full_name(table: Any) -> str:
    return f"{protect_name(table.keyspace_name)}.{protect_name(table.name)}"


class Keyspace:
    def __init__(self, session: Session, config: ApdbCassandraConfig) -> None:
        self._session, self.config = session, config
        self._undecoded = session.cluster.connect()
        self._undecoded.client_protocol_handler = UndecodedPages
        self.refresh_tables()
        if CHUNKS_TABLE not in self.tables:
            raise CannotRunError(
                f"the APDB has no table {config.keyspace}.{config.prefix}{CHUNKS_TABLE}: "
                "is replication enabled?"
            )
        # What the keyspace says of itself overrides the file.
        if frozen := self.metadata().get(ConnectionContext.metadataConfigKey):
            freezer = ApdbConfigFreezer[ApdbCassandraConfig](ConnectionContext.frozen_parameters)
            self.config = freezer.update(config, frozen)

    def refresh_tables(self) -> None:
        """The driver's descriptions, by name without the prefix."""
        found = self._session.cluster.metadata.keyspaces.get(self.config.keyspace)
        self.tables: dict[str, Any] = {
            name.removeprefix(self.config.prefix): table
            for name, table in (found.tables if found else {}).items()
            if name.startswith(self.config.prefix)
        }

    def metadata(self) -> dict[str, str]:
        return dict(self.select(f"SELECT name, value FROM {full_name(self.tables['metadata'])}"))

    def select(self, query: str) -> Iterator[Any]:
        return _paged(self._session, query)

    def undecoded_pages(self, *queries: str) -> Iterator[tuple[int, bytes]]:
        return _paged(self._undecoded, *queries)

    def execute(self, statement: str) -> None:
        self._session.execute(_simple(statement), execution_profile="write")

    def for_each(self, statement: str, parameters: Iterable[Sequence[object]]) -> list[list[Any]]:
        """Many at a time. Returns the rows of each, in order."""
        results = execute_concurrent_with_args(
            self._session, self._prepared(statement), parameters, execution_profile="read_tuples"
        )
        return [list(rows) for _, rows in results]

    def write_to_one_partition(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        prepared, batches = self._prepared(statement), []
        for start in range(0, len(rows), _BATCH_ROWS):
            batch = BatchStatement(BatchType.UNLOGGED, consistency_level=ConsistencyLevel.QUORUM)
            for row in rows[start : start + _BATCH_ROWS]:
                batch.add(prepared, row)
            batches.append((batch, ()))
        execute_concurrent(self._session, batches, concurrency=4, execution_profile="write")

    def _prepared(self, statement: str) -> Any:
        prepared = self._session.prepare(statement)
        prepared.consistency_level, prepared.fetch_size = ConsistencyLevel.QUORUM, PAGE_ROWS
        return prepared


def _paged(session: Session, *queries: str) -> Iterator[Any]:
    """The queries take turns. The servers prepare the next page of each while the caller uses this one."""

    def request(query: str, position: bytes | None = None) -> tuple[str, Any]:
        statement = _simple(query)
        return query, session.execute_async(statement, paging_state=position, execution_profile="read_tuples")

    pending = deque(map(request, queries))
    while pending:
        query, future = pending.popleft()
        if (page := future.result()).has_more_pages:
            pending.append(request(query, page.paging_state))
        yield from page.current_rows


def _simple(statement: str) -> SimpleStatement:
    return SimpleStatement(statement, consistency_level=ConsistencyLevel.QUORUM, fetch_size=PAGE_ROWS)
