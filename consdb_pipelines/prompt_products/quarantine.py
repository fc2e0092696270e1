"""What is held back from the PPDB: rows that it refused, and update records that wait for their row."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from psycopg import sql

from consdb_pipelines.errors import UsageError
from consdb_pipelines.prompt_products.apdb.source import Apdb
from consdb_pipelines.prompt_products.comparison import quarantine_rivals
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.ppdb.records import ROW_EXISTS
from consdb_pipelines.prompt_products.ppdb.rows import StagedRows
from consdb_pipelines.prompt_products.ppdb.settling import settle
from consdb_pipelines.prompt_products.replication import shared_columns
from consdb_pipelines.prompt_products.tables import DIA_TABLES
from consdb_pipelines.wording import counted

_HELD = """
SELECT * FROM (
    SELECT held_id, 'row' AS kind, chunk, target_table, cause, content::text, dismissed_because
    FROM pipelines_quarantine
    UNION ALL
    SELECT held_id, 'update', chunk, coalesce(target_table, 'unknown'),
           CASE WHEN target_table IS NULL THEN 'the record is not understood'
                ELSE kind || ' waits for its row' END,
           payload, dismissed_because
    FROM pipelines_updates WHERE held_id IS NOT NULL
) AS held
"""


@dataclass(frozen=True)
class Held:
    id: int
    kind: str  # "row" or "update"
    chunk: int
    table: str
    cause: str
    content: dict[str, Any] | str  # the whole row or record; text if that is no JSON object
    dismissed_because: str | None

    @property
    def subject(self) -> str:
        cells = self.content if isinstance(self.content, dict) else {}
        key = next((table.key for table in DIA_TABLES if table.name == self.table), ())
        return " ".join([self.table, *(f"{name}={cells[name]}" for name in key if name in cells)])


class Counts(NamedTuple):
    rows: int
    updates: int

    def __str__(self) -> str:
        return f"{counted(self.rows, 'row')} in quarantine, {counted(self.updates, 'update')} waiting"


@dataclass(frozen=True)
class Selection:
    """Everything that is not dismissed, unless narrowed to some ids or a chunk."""

    ids: Sequence[int] = ()
    chunk: int | None = None
    with_dismissed: bool = False

    def condition(self) -> sql.Composable:
        parts = [sql.SQL("held_id IS NOT NULL").format()]
        if not self.with_dismissed:
            parts.append(sql.SQL("dismissed_because IS NULL").format())
        if self.ids:
            parts.append(sql.SQL("held_id = ANY({}::numeric[])").format(list(self.ids)))
        if self.chunk is not None:
            parts.append(sql.SQL("chunk = {}").format(self.chunk))
        return sql.SQL(" AND ").join(parts)


def held(ppdb: Ppdb, selection: Selection, limit: int | None = None) -> Iterator[Held]:
    statement = sql.SQL(f"{_HELD} WHERE {{}} ORDER BY held_id LIMIT {{}}").format(
        selection.condition(), limit
    )
    for number, kind, chunk, table, cause, text, dismissal in ppdb.connection.cursor().stream(statement):
        yield Held(number, kind, chunk, table, cause, _decoded(text), dismissal)


def _decoded(text: str) -> dict[str, Any] | str:
    with suppress(ValueError, RecursionError):
        # NaN and Infinity stay text, as PostgreSQL writes them, so that the result is valid JSON.
        if isinstance(cells := json.loads(text, parse_constant=str), dict):
            return cells
    return text


def count(ppdb: Ppdb, selection: Selection) -> Counts:
    statement = f"SELECT count(*) FILTER (WHERE kind = 'row'), count(*) FROM ({_HELD} WHERE {{}}) AS chosen"
    [(rows, total)] = ppdb.connection.execute(sql.SQL(statement).format(selection.condition()))
    return Counts(rows, total - rows)


def dismiss(ppdb: Ppdb, selection: Selection, reason: str) -> int:
    """They are kept whole, are never applied, and no longer block anything. Returns how many."""
    with ppdb.sole_writer(), ppdb.connection.transaction():
        _require_all(ppdb, selection)
        statement = sql.SQL("UPDATE {} SET dismissed_because = {} WHERE {}")
        return sum(
            ppdb.connection.execute(
                statement.format(sql.Identifier(table), reason, selection.condition())
            ).rowcount
            for table in ("pipelines_quarantine", "pipelines_updates")
        )


def retry(apdb: Apdb, ppdb: Ppdb, selection: Selection) -> None:
    """Offer the rows to the PPDB again, and apply updates whose rows are there. The rest keep their ids."""
    columns = shared_columns(apdb, ppdb)
    chosen = selection.condition()
    with ppdb.sole_writer(), ppdb.transaction():
        _require_all(ppdb, selection)
        groups = sql.SQL("SELECT DISTINCT chunk, target_table FROM pipelines_quarantine WHERE {} ORDER BY 1")
        for chunk_id, name in ppdb.connection.execute(groups.format(chosen)).fetchall():
            [table] = [table for table in DIA_TABLES if table.name == name]
            _retry_rows(apdb, StagedRows(ppdb, chunk_id, table, columns[table]), chosen)
        revive = f"UPDATE pipelines_updates AS u SET dismissed_because = NULL WHERE {{}} AND {ROW_EXISTS}"
        ppdb.connection.execute(sql.SQL(revive).format(chosen))
        settle(ppdb, source_is_live=apdb.is_live)


def _retry_rows(apdb: Apdb, staged: StagedRows, chosen: sql.Composable) -> None:
    staged.execute(
        """
        DROP TABLE IF EXISTS pg_temp.retried;
        CREATE TEMP TABLE retried ON COMMIT DROP AS WITH taken AS (
            DELETE FROM pipelines_quarantine WHERE (chunk, target_table) = ({chunk}, {name}) AND {chosen}
            RETURNING *
        ) TABLE taken;
        INSERT INTO {stage} ({columns})
        SELECT {columns}
        FROM (SELECT r.* FROM retried, json_populate_record(NULL::{stage}, content) AS r) AS cells
        """,
        chosen=chosen,
    )
    _, present = staged.add()
    settle(staged.ppdb, source_is_live=apdb.is_live)
    if present:
        quarantine_rivals(apdb, staged)
    staged.execute(
        "UPDATE pipelines_quarantine AS q SET held_id = r.held_id, dismissed_because = r.dismissed_because"
        " FROM retried AS r"
        " WHERE (q.chunk, q.target_table, q.fingerprint) = (r.chunk, r.target_table, r.fingerprint)"
    )


def _require_all(ppdb: Ppdb, selection: Selection) -> None:
    if selection.ids and (unknown := set(selection.ids) - {item.id for item in held(ppdb, selection)}):
        raise UsageError(f"nothing with id {min(unknown)} is held: see `consdb-pipelines ppdb quarantine`")
