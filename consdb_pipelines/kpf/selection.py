"""A request for keywords of some observations, as SQL.

Keywords are looked up in tsdb_metadata, as Keck's own queries do. So this needs only the right to
read, and also finds columns that our catalogue lacks.
"""

import difflib
import fnmatch
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import psycopg
from psycopg import sql

from consdb_pipelines import day_obs, postgres
from consdb_pipelines.errors import CannotRunError, UsageError
from consdb_pipelines.kpf import schema
from consdb_pipelines.kpf.base_row import SOURCES
from consdb_pipelines.kpf.catalogue import BASE, KEY

# PostgreSQL returns at most 1,664.
MAX_COLUMNS = 1600
_PAGE_CELLS = 400_000


class Column(NamedTuple):
    name: str
    table: str
    datatype: str
    unit: str


@dataclass(frozen=True)
class Filters:
    """An observation must pass all that are given. A missing QC flag has neither passed nor failed."""

    start: int | str | None = None
    end: int | str | None = None
    objects: Sequence[str] = ()
    object_contains: str | None = None
    sources: Sequence[str] = ()
    not_junk: bool = False
    qc_pass: Sequence[str] = ()
    qc_fail: Sequence[str] = ()
    qc_not_pass: Sequence[str] = ()
    qc_not_fail: Sequence[str] = ()


class Selection:
    """The columns are ObsID and then the keywords, in any case, and perhaps with the wildcards * and ?."""

    def __init__(self, connection: postgres.Connection, keywords: Sequence[str], filters: Filters) -> None:
        self._connection = connection
        self._known = _known_columns(connection)
        self._tables = {BASE}
        named = [column for keyword in _each(keywords) for column in self._matching(keyword)]
        self.columns = list(dict.fromkeys([self._known[KEY], *named]))
        if len(self.columns) > MAX_COLUMNS:
            raise UsageError(f"that is {len(self.columns):,} columns, and a query may have {MAX_COLUMNS:,}")
        self._statement = self._compose(filters)

    def pages(self) -> Iterator[list[tuple[Any, ...]]]:
        """The rows by ObsID, which is by time."""
        # A transaction would be left open by a reader that stops early.
        with self._connection.cursor("selection", binary=True, withhold=True) as cursor:
            cursor.execute(self._statement)
            while page := cursor.fetchmany(_PAGE_CELLS // len(self.columns)):
                yield page

    def _compose(self, filters: Filters) -> sql.Composed:
        cells = [self._cell(column) for column in self.columns]
        conditions = [sql.SQL("true"), *self._conditions(filters)]
        joins = [
            sql.SQL(' LEFT JOIN {} USING ("ObsID")').format(schema.identifier(table))
            for table in sorted(self._tables - {BASE})
        ]
        return sql.SQL("SELECT {} FROM {}{} WHERE {} ORDER BY 1").format(
            sql.SQL(", ").join(cells),
            schema.identifier(BASE),
            sql.Composed(joins),
            sql.SQL(" AND ").join(conditions),
        )

    def _conditions(self, filters: Filters) -> Iterator[sql.Composable]:
        def condition(keyword: str, test: str, value: object = None) -> sql.Composed:
            [column] = self._matching(keyword)
            return sql.SQL(test).format(cell=self._cell(column), value=sql.Literal(value))

        start, end = (
            None if day is None else day_obs.parse(str(day)) for day in (filters.start, filters.end)
        )
        if start and end:
            day_obs.span(start, end)
        if start:
            yield condition("datecode", "{cell} >= {value}", str(start))
        if end:
            yield condition("datecode", "{cell} <= {value}", str(end))
        if filters.objects:
            yield condition("OBJECT", "{cell} = ANY({value})", _each(filters.objects))
        if filters.object_contains:
            yield condition("OBJECT", "strpos(lower({cell}), lower({value})) > 0", filters.object_contains)
        if filters.sources:
            sources = [_spelling_of(source, SOURCES, "source") for source in _each(filters.sources)]
            yield condition("Source", "{cell} = ANY({value})", sources)
        if filters.not_junk:
            yield condition("NOTJUNK", "{cell}")
        flags = [name for name, column in self._known.items() if column.datatype == "bool"]
        for test, names in (
            ("{cell}", filters.qc_pass),
            ("NOT {cell}", filters.qc_fail),
            ("{cell} IS NOT TRUE", filters.qc_not_pass),
            ("{cell} IS NOT FALSE", filters.qc_not_fail),
        ):
            for name in _each(names):
                yield condition(_spelling_of(name, flags, "flag"), test)

    def _matching(self, keyword: str) -> list[Column]:
        if "*" in keyword or "?" in keyword:
            names = [name for name in self._known if fnmatch.fnmatchcase(name.upper(), keyword.upper())]
            if names:
                return [self._known[name] for name in names]
        return [self._known[_spelling_of(keyword, self._known, "keyword")]]

    def _cell(self, column: Column) -> sql.Identifier:
        self._tables.add(column.table)
        return sql.Identifier(column.table, column.name)


def _each(names: Sequence[str]) -> list[str]:
    """A lone name is not a sequence of letters."""
    return [names] if isinstance(names, str) else list(names)


def _spelling_of(typed: str, names: Iterable[str], noun: str) -> str:
    spellings = {name.upper(): name for name in names}
    wanted = typed.strip().upper()[:100]
    if wanted in spellings:
        return spellings[wanted]
    close = difflib.get_close_matches(wanted, spellings, n=5)
    close = list(dict.fromkeys([*close, *(name for name in spellings if wanted and wanted in name)]))[:5]
    if not close and len(spellings) < 20:
        close = list(spellings)
    hint = f"did you mean {', '.join(spellings[name] for name in close)}?"
    raise UsageError(
        f"{typed[:100]!r} is not a {noun}: {hint if close else 'see `consdb-pipelines tsdb keywords`'}"
    )


def _known_columns(connection: postgres.Connection) -> dict[str, Column]:
    try:
        rows = connection.execute(
            "SELECT keyword, table_name, datatype, coalesce(units, '')"
            f' FROM {schema.SCHEMA}.{schema.METADATA} ORDER BY keyword COLLATE "C"'
        )
    except psycopg.errors.UndefinedTable:
        raise CannotRunError("this database has no TSDB: run `consdb-pipelines tsdb init`") from None
    return {row[0]: Column(*row) for row in rows} | {KEY: Column(KEY, BASE, "string", "")}
