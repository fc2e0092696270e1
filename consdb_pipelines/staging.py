"""Bulk writes for every domain: COPY into a temporary table, then one merge into the real one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from psycopg import sql

from consdb_pipelines.postgres import Connection, Table, prefer_indexes


@dataclass(frozen=True)
class Changes:
    added: int = 0
    updated: int = 0

    def __add__(self, other: "Changes") -> "Changes":
        return Changes(self.added + other.added, self.updated + other.updated)


class Merge(Enum):
    """What a staged cell does to the stored one."""

    FILL = auto()  # replaces only NULL
    PREFER = auto()  # replaces anything, unless it is NULL itself
    REPLACE = auto()  # replaces anything


_MERGED_CELL = {
    Merge.FILL: sql.SQL("coalesce(stored.{column}, {new}.{column})"),
    Merge.PREFER: sql.SQL("coalesce({new}.{column}, stored.{column})"),
    Merge.REPLACE: sql.SQL("{new}.{column}"),
}


def column_list(names: Iterable[str], alias: str | None = None) -> sql.Composed:
    return sql.SQL(", ").join(
        sql.Identifier(alias, name) if alias else sql.Identifier(name) for name in names
    )


def all_equal(names: Iterable[str], left: str, right: str) -> sql.Composed:
    """The condition that joins two aliases on these columns."""
    return sql.SQL(" AND ").join(
        sql.SQL("{} = {}").format(sql.Identifier(left, name), sql.Identifier(right, name)) for name in names
    )


@contextmanager
def scratch_copy(connection: Connection, table: Table, key: Sequence[str]) -> Iterator[Table]:
    """An empty temporary table with the same columns and unique key, which lasts across transactions."""
    scratch = Table("pg_temp", f"scratch_{table.name}", table.columns)
    drop = sql.SQL("DROP TABLE IF EXISTS {}").format(scratch.identifier)
    connection.execute(drop)
    connection.execute(
        sql.SQL("CREATE TEMP TABLE {0} AS TABLE {1} WITH NO DATA; CREATE UNIQUE INDEX ON {0} ({2})").format(
            scratch.identifier, table.identifier, column_list(key)
        )
    )
    yield scratch
    connection.execute(drop)


class Stage:
    """A temporary table for some of a table's columns. It lasts until the transaction ends."""

    def __init__(
        self, connection: Connection, table: Table, columns: Sequence[str], *, any_length: bool = False
    ) -> None:
        """With `any_length`, it takes text that is too long for the table."""
        self.connection = connection
        self.table = table
        self.columns = columns
        self.identifier = sql.Identifier("pg_temp", f"staged_{table.name}")
        selected = sql.SQL(", ").join(
            sql.SQL("{0}::{1} AS {0}").format(sql.Identifier(name), sql.Identifier(table.columns[name].type))
            if any_length
            else sql.Identifier(name)
            for name in columns
        )
        connection.execute(
            sql.SQL(
                "DROP TABLE IF EXISTS {0}; "
                "CREATE TEMP TABLE {0} ON COMMIT DROP AS SELECT {1} FROM {2} WITH NO DATA"
            ).format(self.identifier, selected, table.identifier)
        )

    def copy_rows(self, rows: Iterable[Sequence[object]]) -> None:
        statement = sql.SQL("COPY {} FROM STDIN (FORMAT binary)").format(self.identifier)
        with self.connection.cursor().copy(statement) as copy:
            copy.set_types([self.table.columns[name].type for name in self.columns])
            for row in rows:
                copy.write_row(row)

    def copy_csv(self, blocks: Iterable[memoryview], columns: Sequence[str] = ()) -> int:
        """Returns the number of rows."""
        statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT csv)")
        cursor = self.connection.cursor()
        with cursor.copy(statement.format(self.identifier, column_list(columns or self.columns))) as copy:
            for block in blocks:
                copy.write(block)
        return cursor.rowcount

    def number_rows(self) -> None:
        """Add a column `position`, which counts the rows from 1 as they come."""
        statement = sql.SQL("ALTER TABLE {} ADD position bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000)")
        self.connection.execute(statement.format(self.identifier))

    def drop_repeats(self, key: str, listed: int) -> tuple[int, list[Any]]:
        """Leave one row for each key. Rows that disagree all go: returns how many keys, and the first few."""
        statement = sql.SQL(
            """
            WITH repeated AS (
                DELETE FROM {stage} WHERE {key} IN (SELECT {key} FROM {stage} GROUP BY 1 HAVING count(*) > 1)
                RETURNING *
            ), versions AS (
                SELECT *, count(*) OVER (PARTITION BY {key}) = 1 AS agreed
                FROM (SELECT DISTINCT * FROM repeated) AS distinct_rows
            ), restored AS (
                INSERT INTO {stage} SELECT {columns} FROM versions WHERE agreed
            )
            SELECT {key}, count(*) OVER () FROM versions WHERE NOT agreed GROUP BY 1 ORDER BY 1 LIMIT %s
            """
        ).format(stage=self.identifier, key=sql.Identifier(key), columns=column_list(self.columns))
        rows = self.connection.execute(statement, [listed]).fetchall()
        return rows[0][1] if rows else 0, [value for value, _ in rows]

    def take_values_from(self, other: Table, key: Sequence[str]) -> None:
        """Replace each staged row by the row with its key, where the other table has one."""
        prefer_indexes(self.connection)
        same_key = all_equal(key, "other", "staged")
        match = sql.SQL("FROM {} AS other WHERE {}").format(other.identifier, same_key)
        self.connection.execute(
            sql.SQL("UPDATE {0} AS staged SET ({1}) = (SELECT {1} {2}) WHERE (SELECT true {2})").format(
                self.identifier, column_list(self.columns), match
            )
        )

    def merge(
        self, key: Sequence[str], how: Merge, *, fixed: Sequence[str] = (), into: Table | None = None
    ) -> Changes:
        """Add the rows whose unique `key` is new, and merge the others into the stored ones.

        `fixed` columns are written only into new rows. A row that would not change is neither
        written nor locked, and one that another writer adds meanwhile is merged like any other.
        """
        statement = sql.SQL(
            "WITH written AS ({}) SELECT count(*) FILTER (WHERE added), count(*) FROM written"
        )
        prefer_indexes(self.connection)
        [(added, written)] = self.connection.execute(statement.format(self.upsert(key, how, fixed, into)))
        return Changes(added, written - added)

    def upsert(
        self,
        key: Sequence[str],
        how: Merge,
        fixed: Sequence[str] = (),
        into: Table | None = None,
        condition: str = "true",
    ) -> sql.Composed:
        """The statement behind `merge`. It returns `added` for each row that it writes."""
        merged = [name for name in self.columns if name not in key and name not in fixed]

        def cells(new: str) -> sql.Composed:
            return sql.SQL(", ").join(
                _MERGED_CELL[how].format(column=sql.Identifier(name), new=sql.SQL(new)) for name in merged
            )

        on_conflict = sql.SQL("UPDATE SET ({}) = ROW({})").format(column_list(merged), cells("excluded"))
        return sql.SQL(
            """
            INSERT INTO {table} AS stored ({columns})
            SELECT {columns} FROM {stage} AS staged
            WHERE {condition} AND (SELECT {changes} FROM {table} AS stored WHERE {same_key}) IS NOT FALSE
            ON CONFLICT ({key}) DO {on_conflict}
            RETURNING xmax = 0 AS added
            """
        ).format(
            table=(into or self.table).identifier,
            condition=sql.SQL(condition),
            stage=self.identifier,
            columns=column_list(self.columns),
            key=column_list(key),
            same_key=all_equal(key, "stored", "staged"),
            changes=sql.SQL("ROW({}) IS DISTINCT FROM ROW({})").format(
                column_list(merged, "stored"), cells("staged")
            )
            if merged
            else sql.SQL("false"),
            on_conflict=on_conflict if merged else sql.SQL("NOTHING"),
        )
