"""Keck's tables, made or extended to fit the catalogue, and our bookkeeping beside them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import psycopg
from psycopg import sql

from consdb_pipelines import bookkeeping, postgres
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf import catalogue
from consdb_pipelines.kpf.catalogue import BASE, KEY, POSTGRES_TYPES, Keyword, Origin, TableSpec

SCHEMA = "public"
METADATA = "tsdb_metadata"

FORMAT = bookkeeping.Format(
    "tsdb",
    1,
    """
    CREATE TABLE consdb_pipelines.tsdb_files (
        obs_id text PRIMARY KEY, l0 text, d2 text, l1 text, l2 text, with_table text[] NOT NULL
    );
    CREATE TABLE consdb_pipelines.tsdb_problems (
        datecode integer NOT NULL, obs_id text NOT NULL, level text NOT NULL,
        kind text NOT NULL, cause text NOT NULL
    );
    CREATE INDEX ON consdb_pipelines.tsdb_problems (datecode, obs_id);
    CREATE TABLE consdb_pipelines.tsdb_queue (
        obs_id text PRIMARY KEY,
        datecode integer NOT NULL GENERATED ALWAYS AS (substr(obs_id, 4, 8)::integer) STORED,
        queued_at timestamptz NOT NULL DEFAULT now(),
        changed_at timestamptz NOT NULL DEFAULT now(),
        revision bigint NOT NULL DEFAULT 1
    );
    CREATE INDEX ON consdb_pipelines.tsdb_queue (datecode);
    CREATE TABLE consdb_pipelines.tsdb_watcher (
        sole boolean PRIMARY KEY DEFAULT true CHECK (sole),
        beat_at timestamptz NOT NULL, mode text NOT NULL, trouble text
    );
    CREATE TABLE consdb_pipelines.tsdb_scan (
        datecode integer PRIMARY KEY, due_at timestamptz NOT NULL,
        attempts integer NOT NULL DEFAULT 0, done boolean NOT NULL DEFAULT false
    );
    CREATE TABLE consdb_pipelines.tsdb_reprocessing (
        request text, datecode integer, steps_done integer NOT NULL,
        done_at timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (request, datecode)
    )
    """,
)

_OWNER = "kpfadminrole"
_RIGHTS = {_OWNER: "ALL", "kpfporole": "SELECT, INSERT, UPDATE, DELETE, REFERENCES", "kpfreadrole": "SELECT"}
_KEY_KEYWORD = Keyword(KEY, "string", "", "Identifier of the observation", True, KEY)
_INIT = "run `consdb-pipelines tsdb init` as the owner of the tables"


@dataclass
class Additions:
    tables: int = 0
    columns: int = 0
    indexes: int = 0


def initialise(connection: postgres.Connection) -> Additions:
    """Add whatever is lacking, all or nothing. What exists is left as it is."""
    added = Additions()
    with postgres.advisory_lock(connection, "tsdb init"), connection.transaction():
        existing = postgres.describe_tables(connection, SCHEMA)
        found = connection.execute("SELECT rolname FROM pg_roles WHERE rolname = ANY(%s)", [list(_RIGHTS)])
        roles = [role for (role,) in found]
        if METADATA not in existing:
            columns = (
                "source text, datatype text, units text, description text, table_name text, indexed bool"
            )
            _create_table(connection, METADATA, sql.SQL(f"keyword text PRIMARY KEY, {columns}"), roles)
            added.tables += 1
        _describe_keywords(connection)
        for spec in catalogue.tables():
            _fit_table(connection, spec, existing.get(spec.name), roles, added)
        _add_indexes(connection, added)
        if not FORMAT.is_present(connection):
            FORMAT.ensure(connection)
            _share_bookkeeping(connection, roles)
    return added


def require_bookkeeping(connection: postgres.Connection) -> None:
    if not FORMAT.is_present(connection):
        raise CannotRunError(f"the TSDB is not set up, or this role may not read it: {_INIT}")


def fitting_tables(connection: postgres.Connection) -> Mapping[str, postgres.Table]:
    """The server's tables, which must have a column for every keyword."""
    existing = postgres.describe_tables(connection, SCHEMA)
    for spec in catalogue.tables():
        if lacking := next(_lacking(spec, existing.get(spec.name)), None):
            raise CannotRunError(f"{spec.name} has no column {lacking.name}: {_INIT}")
    return existing


def identifier(table: str) -> sql.Identifier:
    return sql.Identifier(SCHEMA, table)


def _lacking(spec: TableSpec, table: postgres.Table | None) -> Iterator[Keyword]:
    for keyword in spec.keywords:
        wanted = POSTGRES_TYPES[keyword.datatype]
        if not (column := table and table.columns.get(keyword.name)):
            yield keyword
        elif column.type != wanted:
            raise CannotRunError(
                f"{keyword.name} in {spec.name} is {column.type}, and the catalogue says {wanted}: "
                "change the type of one or the other"
            )


def _fit_table(
    connection: postgres.Connection,
    spec: TableSpec,
    table: postgres.Table | None,
    roles: list[str],
    added: Additions,
) -> None:
    columns = [
        sql.SQL("{} {}").format(sql.Identifier(keyword.name), sql.SQL(POSTGRES_TYPES[keyword.datatype]))
        for keyword in _lacking(spec, table)
    ]
    if not table:
        key = sql.SQL("{} text PRIMARY KEY").format(sql.Identifier(KEY))
        _create_table(connection, spec.name, sql.SQL(", ").join([key, *columns]), roles)
        added.tables += 1
    elif columns:
        additions = sql.SQL(", ADD ").join(columns)
        connection.execute(sql.SQL("ALTER TABLE {} ADD {}").format(identifier(spec.name), additions))
        added.columns += len(columns)


def _create_table(
    connection: postgres.Connection, name: str, columns: sql.Composable, roles: list[str]
) -> None:
    connection.execute(sql.SQL("CREATE TABLE {} ({})").format(identifier(name), columns))
    _grant(connection, identifier(name), roles)
    if _OWNER in roles:
        connection.execute(sql.SQL("ALTER TABLE {} OWNER TO {}").format(identifier(name), sql.SQL(_OWNER)))


def _grant(connection: postgres.Connection, table: sql.Identifier, roles: list[str]) -> None:
    for role in roles:
        connection.execute(
            sql.SQL("GRANT {} ON {} TO {}").format(sql.SQL(_RIGHTS[role]), table, sql.SQL(role))
        )


def _share_bookkeeping(connection: postgres.Connection, roles: list[str]) -> None:
    for role in roles:
        connection.execute(f"GRANT USAGE ON SCHEMA {FORMAT.schema} TO {role}")
    for name in postgres.describe_tables(connection, FORMAT.schema):
        if name.startswith("tsdb_") or name == FORMAT.versions_table:
            _grant(connection, sql.Identifier(FORMAT.schema, name), roles)


def _add_indexes(connection: postgres.Connection, added: Additions) -> None:
    found = connection.execute("SELECT indexname FROM pg_indexes WHERE schemaname = %s", [SCHEMA])
    existing = {name for (name,) in found}
    for spec in catalogue.tables():
        for keyword in spec.keywords:
            if keyword.indexed and (name := f"{spec.name}_{keyword.name}_idx") not in existing:
                connection.execute(
                    sql.SQL("CREATE INDEX {} ON {} ({})").format(
                        sql.Identifier(name), identifier(spec.name), sql.Identifier(keyword.name)
                    )
                )
                added.indexes += 1


def _describe_keywords(connection: postgres.Connection) -> None:
    """Keck's queries find a keyword's table here."""
    homes: dict[str, str] = dict(connection.execute(f"SELECT keyword, table_name FROM {SCHEMA}.{METADATA}"))
    rows = []
    for spec in catalogue.tables():
        for keyword in [_KEY_KEYWORD, *spec.keywords] if spec.name == BASE else spec.keywords:
            if keyword.name not in homes:
                described = (keyword.datatype, keyword.unit, keyword.description, spec.name, keyword.indexed)
                rows.append((keyword.name, source_label(spec), *described))
            elif homes[keyword.name] != spec.name and keyword.name != KEY:
                raise CannotRunError(
                    f"{METADATA} has {keyword.name} in {homes[keyword.name]}, and the catalogue in "
                    f"{spec.name}: move it in the catalogue, or delete its row from {METADATA}"
                )
    if rows:
        columns = "keyword, source, datatype, units, description, table_name, indexed"
        cursor: psycopg.Cursor[object] = connection.cursor()
        with cursor.copy(f"COPY {SCHEMA}.{METADATA} ({columns}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def source_label(spec: TableSpec) -> str:
    """Where the values come from, as Keck's tsdb_metadata spells it."""
    if spec.origin is Origin.COMPUTED:
        return "Base Keywords"
    part = "Header" if spec.origin is Origin.CARDS else "Extension"
    return f"{spec.level} {spec.extension.removeprefix('GREEN_')} {part}"
