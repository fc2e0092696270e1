"""PostgreSQL for every domain: connections, advisory locks, and what tables a server has."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.settings import Database
from consdb_pipelines.wording import one_line

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]
Cursor: TypeAlias = psycopg.Cursor[tuple[Any, ...]]

CONNECT_TIMEOUT_SECONDS = 10
# For a read that should take under a second, or for somebody else's lock.
PATIENCE = "5min"
# Probes notice a peer that has vanished within two minutes, where the system default is two hours.
_TIMEOUTS = {
    "connect_timeout": CONNECT_TIMEOUT_SECONDS,
    "keepalives_idle": 60,
    "keepalives_interval": 10,
    "keepalives_count": 6,
    "tcp_user_timeout": 120_000,
}
# The same from the server's side, which would otherwise keep a vanished client's lock.
_SERVER_PROBES = (
    "SET tcp_keepalives_idle = {keepalives_idle}; SET tcp_keepalives_interval = {keepalives_interval};"
    "SET tcp_keepalives_count = {keepalives_count}; SET tcp_user_timeout = {tcp_user_timeout}"
).format(**_TIMEOUTS)

# What a server says of one row's contents, as opposed to the connection, the role or the query.
REFUSED_DATA = (psycopg.DataError, psycopg.IntegrityError)


@dataclass(frozen=True)
class Column:
    type: str
    max_length: int | None
    nullable: bool


@dataclass(frozen=True)
class Table:
    """A table as the server has it now."""

    schema: str
    name: str
    columns: Mapping[str, Column]

    @property
    def identifier(self) -> sql.Identifier:
        return sql.Identifier(self.schema, self.name)


def connect(database: Database, *, label: str = "consdb-pipelines") -> Connection:
    """Open a connection in autocommit mode. `label` names it in pg_stat_activity."""
    parameters: dict[str, Any] = {
        "host": database.host,
        "port": database.port,
        "user": database.user,
        "password": database.password.revealed if database.password else None,
        "dbname": database.name,
        **_TIMEOUTS,
        **database.options,
        "application_name": label,
        "client_encoding": "utf8",
    }
    try:
        # A statement prepared on one backend is missing on the next behind a connection pooler.
        return psycopg.connect(make_conninfo(**parameters), autocommit=True, prepare_threshold=None)
    except (psycopg.OperationalError, psycopg.ProgrammingError) as error:
        raise CannotRunError(
            f"cannot connect to database {database.name} on {database.host}: {explain(error)}. "
            "Check the settings, and that the server is up"
        ) from None


def explain(error: Exception) -> str:
    """An error in one line, without the SQL that caused it."""
    if not isinstance(error, psycopg.Error):
        return one_line(error)
    primary, detail = error.diag.message_primary, error.diag.message_detail
    return one_line(f"{primary}: {detail}" if primary and detail else primary or str(error).split("\n")[0])


def prefer_indexes(connection: Connection) -> None:
    """Look rows up by key for the rest of this transaction, whatever the planner's statistics say.

    Statistics never cover the night that has just been written, and compiling such statements takes
    longer than running them. Joins are planned badly after this: use correlated subqueries.
    """
    connection.execute(
        "SET LOCAL jit = off; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off"
    )


@contextmanager
def quick_reads(connection: Connection) -> Iterator[None]:
    """A transaction of look-ups by key. One that is stuck behind a lock ends in an error, not in silence."""
    with connection.transaction():
        prefer_indexes(connection)
        # A shorter limit that is already set stands.
        connection.execute(
            f"SELECT set_config('statement_timeout', '{PATIENCE}', true)"
            f" WHERE current_setting('statement_timeout')::interval NOT BETWEEN '1ms' AND '{PATIENCE}'"
        )
        yield


@contextmanager
def read_only(connection: Connection, timeout_seconds: float) -> Iterator[None]:
    """A transaction that cannot write, whatever its role may do, and whose statements have a time limit."""
    with connection.transaction():
        milliseconds = round(timeout_seconds * 1000)
        connection.execute(f"SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = {milliseconds}")
        yield


@contextmanager
def advisory_lock(connection: Connection, name: str) -> Iterator[None]:
    """Wait until no other writer holds this name. The server frees it if this process dies.

    While it is held, waiting long for any other lock is an error.
    """
    key = [f"consdb-pipelines:{name}"]
    connection.execute(_SERVER_PROBES)
    connection.execute("SELECT pg_advisory_lock(hashtextextended(%s, 0))", key)
    try:
        connection.execute(f"SET lock_timeout = '{PATIENCE}'")
        yield
    finally:
        if connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
            connection.execute("RESET lock_timeout")
            connection.execute("SELECT pg_advisory_unlock(hashtextextended(%s, 0))", key)


def ensure_schema(connection: Connection, schema: str) -> None:
    # IF NOT EXISTS would need the right to create schemas even when an administrator has made this one.
    if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [schema]).fetchone():
        connection.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(schema)))


def describe_tables(connection: Connection, schema: str) -> dict[str, Table]:
    """The schema's tables by name, none if it does not exist."""
    rows = connection.execute(
        """
        SELECT relname, attname, typname, NOT attnotnull,
               CASE WHEN typname IN ('varchar', 'bpchar') THEN nullif(atttypmod, -1) - 4 END
        FROM pg_namespace
        JOIN pg_class ON relnamespace = pg_namespace.oid AND relkind IN ('r', 'p')
        JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
        JOIN pg_type ON pg_type.oid = atttypid
        WHERE nspname = %s
        ORDER BY attnum
        """,
        [schema],
    )
    columns: dict[str, dict[str, Column]] = {}
    for table, name, type_name, nullable, max_length in rows:
        columns.setdefault(table, {})[name] = Column(type_name, max_length, nullable)
    return {name: Table(schema, name, found) for name, found in columns.items()}
