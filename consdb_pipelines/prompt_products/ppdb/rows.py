"""Adding a chunk's rows: straight into the table when all are new and good, else by way of a stage."""

from collections.abc import Iterable, Iterator, Sequence

from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.copying import copy_binary
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.ppdb.right_values import records_for
from consdb_pipelines.prompt_products.tables import DIA_FORCED_SOURCE, DIA_OBJECT, OBJECT_ID, START, DiaTable
from consdb_pipelines.staging import Stage, column_list

Pages = Iterable[list[bytes]]

# In a binary row of DiaObject, the two 8-byte cells of its key, each with its length.
_OBJECT_KEY = slice(2, 26)


def copy_directly(ppdb: Ppdb, table: DiaTable, columns: Sequence[str], pages: Pages) -> None:
    """Raises the server's error for the first row that it refuses."""
    keys: list[list[bytes]] = []

    def noting_keys() -> Iterator[list[bytes]]:
        for page in pages:
            keys.append([b"".join([b"\0\2" + row[_OBJECT_KEY] for row in page])])
            yield page

    copy_binary(
        ppdb.connection,
        ppdb.table(table).identifier,
        columns,
        noting_keys() if table is DIA_OBJECT else pages,
    )
    if keys:
        copy_binary(ppdb.connection, sql.Identifier("touched"), ["target_id", "since"], keys)


class StagedRows:
    """Rows of one chunk and table in a temporary table that refuses nothing. Each has a `position`."""

    def __init__(self, ppdb: Ppdb, chunk_id: int, table: DiaTable, columns: Sequence[str]) -> None:
        self.ppdb, self.chunk_id, self.table, self.columns = ppdb, chunk_id, table, columns
        stage = Stage(ppdb.connection, ppdb.table(table), columns, any_length=True)
        stage.number_rows()
        self.identifier = stage.identifier
        self.execute("ALTER TABLE {stage} ADD PRIMARY KEY (position)")

    def execute(self, statement: str, **parts: object) -> postgres.Cursor:
        """Fills in {stage}, {table}, {name}, {columns} and {chunk}, and {fingerprint} for a row `r`."""
        # It ignores what a SQL APDB may edit, and columns that are added later.
        fingerprint = sql.SQL("md5(jsonb_strip_nulls(to_jsonb(r) - {}::text[])::text)").format(
            ["position", *self.table.mutable]
        )
        composed = sql.SQL(statement).format(
            stage=self.identifier,
            table=self.ppdb.table(self.table).identifier,
            name=self.table.name,
            columns=column_list(self.columns),
            chunk=self.chunk_id,
            fingerprint=fingerprint,
            **parts,
        )
        return self.ppdb.connection.execute(composed)

    def copy(self, pages: Pages) -> None:
        copy_binary(self.ppdb.connection, self.identifier, self.columns, pages)

    def add(self) -> tuple[int, int]:
        """Add those whose key is new, and quarantine those that are refused.

        Returns how many were added, and how many met a row with their key.
        """
        stored = self.ppdb.table(self.table).columns
        required = [name for name in self.columns if not stored[name].nullable]
        names = sql.SQL(", ").join(
            sql.SQL("CASE WHEN {} IS NULL THEN {} END").format(sql.Identifier(name), name)
            for name in required
        )
        self.quarantine(
            sql.SQL("num_nulls({}) > 0").format(column_list(required)),
            sql.SQL("'the PPDB refuses NULL in ' || concat_ws(', ', {})").format(names),
        )
        [(last,)] = self.execute("SELECT coalesce(max(position), 0) FROM {stage}")
        added = self._insert(1, last)
        [(remaining,)] = self.execute("SELECT count(*) FROM {stage}")
        self._touch()
        return added, remaining - added

    def quarantine(self, condition: sql.Composable, cause: sql.Composable) -> None:
        """Move the rows that meet the condition out of the stage."""
        self.execute(
            """
            WITH refused AS (DELETE FROM {stage} WHERE {condition} RETURNING *)
            INSERT INTO pipelines_quarantine (chunk, target_table, fingerprint, content, cause)
            SELECT DISTINCT ON (3) {chunk}, {name}, {fingerprint},
                   (SELECT to_json(c) FROM (SELECT {cells}) AS c), {cause}
            FROM refused AS r
            ON CONFLICT (chunk, target_table, fingerprint) DO UPDATE SET cause = excluded.cause
            """,
            condition=condition,
            cause=cause,
            cells=column_list(self.columns, "r"),
        )

    def _insert(self, first: int, last: int) -> int:
        """Halve the range until each row that the server refuses stands alone."""
        between = sql.SQL("position BETWEEN {} AND {}").format(first, last)
        try:
            with self.ppdb.connection.transaction():
                return self.execute(
                    "INSERT INTO {table} ({columns}) SELECT {columns} FROM {stage} WHERE {between}"
                    " ORDER BY position ON CONFLICT ({key}) DO NOTHING",
                    between=between,
                    key=column_list(self.table.key),
                ).rowcount
        except postgres.REFUSED_DATA as error:
            if first == last:
                self.quarantine(between, sql.Literal(error.diag.message_primary))
                return 0
        middle = (first + last) // 2
        return self._insert(first, middle) + self._insert(middle + 1, last)

    def _touch(self) -> None:
        if self.table is DIA_OBJECT:
            self.execute(
                f'INSERT INTO touched (target_id, since) SELECT "{OBJECT_ID}", "{START}" FROM {{stage}}'
            )
        else:
            rest = ", visit, detector" if self.table is DIA_FORCED_SOURCE else ""
            self.execute(
                f'INSERT INTO touched SELECT {{name}}, "{self.table.key[0]}"{rest} FROM {{stage}} AS r'
                f" WHERE (SELECT true {records_for(self.table)} LIMIT 1)"
            )
