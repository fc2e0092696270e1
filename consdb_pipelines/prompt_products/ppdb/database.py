"""An open PPDB, and the tables that we keep in its schema, so that they share its fate."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.bookkeeping import Format
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.prompt_products.tables import DIA_TABLES, END, DiaTable

FORMAT_VERSION = 1
_OUR_TABLES = """
CREATE TABLE pipelines_ledger (
    chunk bigint NOT NULL,
    unique_id uuid NOT NULL,
    contents jsonb NOT NULL,  -- rows and checksum, by table
    row_hashes bytea,  -- kept until the chunk is proved
    read_at timestamptz NOT NULL,
    counted_at timestamptz NOT NULL,
    verified_at timestamptz,
    proved boolean NOT NULL DEFAULT false,  -- verified for deletion; a re-created chunk gets a new row
    PRIMARY KEY (chunk, unique_id)
);
ALTER TABLE pipelines_ledger ALTER row_hashes SET STORAGE EXTERNAL;

CREATE SEQUENCE pipelines_held_ids;

CREATE TABLE pipelines_updates (
    target_id bigint NOT NULL,
    time_ns bigint NOT NULL,
    position integer NOT NULL,
    unique_id uuid NOT NULL,
    chunk bigint NOT NULL,
    kind text NOT NULL,
    target_table text,  -- NULL if the record is not understood
    visit bigint,
    detector bigint,
    applies_at double precision,  -- the DiaObject version that was current at this MJD is the target
    new_id bigint,
    new_time double precision,
    new_count integer,
    payload text NOT NULL,
    held_id bigint,  -- set while the record waits for its row
    dismissed_because text,
    PRIMARY KEY (target_id, time_ns, position, unique_id)
);
CREATE INDEX ON pipelines_updates (held_id) WHERE held_id IS NOT NULL;

CREATE TABLE pipelines_original_counts (
    "diaObjectId" bigint,
    "validityStartMjdTai" double precision,
    "nDiaSources" integer,
    PRIMARY KEY ("diaObjectId", "validityStartMjdTai")
);

CREATE TABLE pipelines_quarantine (
    held_id bigint PRIMARY KEY DEFAULT nextval('pipelines_held_ids'),
    chunk bigint NOT NULL,
    target_table text NOT NULL,
    fingerprint text NOT NULL,
    content json NOT NULL,
    cause text NOT NULL,
    dismissed_because text,
    UNIQUE (chunk, target_table, fingerprint)
);

CREATE TABLE pipelines_ssp_updates (
    time_ns bigint PRIMARY KEY,
    unique_id uuid NOT NULL,
    day_obs integer NOT NULL,
    fingerprint text NOT NULL,
    counts jsonb NOT NULL,
    finished_at timestamptz
);

CREATE TABLE pipelines_ssp_changes (
    time_ns bigint,
    position integer,
    kind text NOT NULL,
    target_id bigint NOT NULL,
    visit bigint,
    detector bigint,
    new_id bigint,
    ra double precision NOT NULL,
    "dec" double precision NOT NULL,
    midpoint double precision,
    PRIMARY KEY (time_ns, position)
)
"""

# Every statement looks rows up by key. Any other join would read a whole table's history.
_SESSION = """
SET search_path = {};
SET jit = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_bitmapscan = off;
SET random_page_cost = 1.1; SET work_mem = '64MB'; SET temp_buffers = '128MB'; SET extra_float_digits = 1
"""
_TEXT_TYPES = {"text", "varchar", "bpchar"}


class Ppdb:
    def __init__(self, connection: postgres.Connection, schema: str) -> None:
        self.connection, self.schema = connection, schema
        self._tables = postgres.describe_tables(connection, schema)
        for name in ("PpdbReplicaChunk", *(table.name for table in DIA_TABLES)):
            if name not in self._tables:
                raise CannotRunError(
                    f"the PPDB has no table {schema}.{name}: "
                    "check schema_name in PPDB_CONFIG, or create it with `consdb-pipelines ppdb init`"
                )
        connection.execute(sql.SQL(_SESSION).format(sql.Identifier(schema)))
        Format("ppdb", FORMAT_VERSION, _OUR_TABLES, schema, "pipelines_format_versions").ensure(connection)
        self.updates_table = postgres.describe_tables(connection, schema)["pipelines_updates"]

    def table(self, table: DiaTable) -> postgres.Table:
        return self._tables[table.name]

    def table_named(self, name: str) -> postgres.Table:
        if name not in self._tables:
            raise CannotRunError(
                f"the PPDB has no table {self.schema}.{name}: its schema must be 10.0 or later"
            )
        return self._tables[name]

    def sole_writer(self) -> AbstractContextManager[None]:
        return postgres.advisory_lock(self.connection, f"ppdb:{self.schema}")

    def columns_to_copy(self, table: DiaTable, source_types: Mapping[str, str]) -> list[str]:
        """The key first and text last. The validity end is not copied but derived."""
        ours = self.table(table).columns
        if absent := [name for name in (*table.key, *table.mutable) if name not in source_types]:
            raise CannotRunError(
                f"the APDB's {table.name} has no column {absent[0]}: its schema must be 10.0 or later"
            )
        if absent := [name for name in source_types if name not in ours]:
            raise CannotRunError(
                f"the PPDB's {table.name} lacks the APDB's column {', '.join(absent)}: "
                "add it, then run this again"
            )
        for name, theirs in source_types.items():
            if theirs != ours[name].type and not {theirs, ours[name].type} <= _TEXT_TYPES:
                raise CannotRunError(
                    f"{table.name}.{name} is {theirs} in the APDB but {ours[name].type} in the PPDB: "
                    "make them agree"
                )
        others = sorted(
            source_types.keys() - {*table.key, END}, key=lambda name: (ours[name].type in _TEXT_TYPES, name)
        )
        return [*table.key, *others]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """With an empty temporary table `touched`, for the keys of rows whose values need settling."""
        with self.connection.transaction():
            self.connection.execute(
                "CREATE TEMP TABLE touched (target_table text DEFAULT 'DiaObject', target_id bigint,"
                " visit bigint, detector bigint, since double precision) ON COMMIT DROP"
            )
            yield
