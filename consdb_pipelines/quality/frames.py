"""A night's rows as data frames."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
from psycopg import sql
from pyarrow import csv

from consdb_pipelines import postgres
from consdb_pipelines.copying import copied_pages

_ARROW_TYPES = {"bool": pa.bool_()}
_ARROW_TYPES |= dict.fromkeys(("int2", "int4", "int8"), pa.int64())
_ARROW_TYPES |= dict.fromkeys(("float4", "float8", "numeric"), pa.float64())
# Without these, a column with a NULL would become floats, which cannot hold an id.
_PANDAS_TYPES = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
_ENDS_OF_TIME = {"-infinity": "0001-01-01", "infinity": "9999-12-31"}
# Each batch costs a call of Great Expectations, so a narrow table comes in longer ones.
BATCH_CELLS = 750_000
_PAGES_PER_BATCH = 25

Derived = Mapping[str, sql.Composable]


@dataclass(frozen=True)
class Rows:
    """One table's rows of one night. `query` gives the keys and all of `columns`."""

    table: str
    keys: tuple[str, ...]
    columns: Mapping[str, postgres.Column]
    query: sql.Composable

    def read(
        self, connection: postgres.Connection, names: Iterable[str], derived: Derived | None = None
    ) -> pd.DataFrame:
        return pd.concat(self.batches(connection, names, derived), ignore_index=True)

    def batches(
        self, connection: postgres.Connection, names: Iterable[str], derived: Derived | None = None
    ) -> Iterator[pd.DataFrame]:
        """The keys, the named columns, and further ones that are SQL on the row `r`. There is always one."""
        cells: list[sql.Composable] = [sql.Identifier(name) for name in dict.fromkeys([*self.keys, *names])]
        cells += [
            sql.SQL("{} AS {}").format(cell, sql.Identifier(name)) for name, cell in (derived or {}).items()
        ]
        query = sql.SQL("SELECT {} FROM ({}) AS r").format(sql.SQL(", ").join(cells), self.query)
        return _read_batches(connection, query)


def filled(name: str, column_type: str) -> sql.Composed:
    """Whether a cell holds a value. Other writers store NaN and empty text for none."""
    blank = {"float4": "NaN", "float8": "NaN", "text": "", "varchar": ""}.get(column_type)
    test = "{} IS NOT NULL" if blank is None else "({} <> {}) IS TRUE"
    return sql.SQL(test).format(sql.Identifier(name), blank)


def _read_batches(connection: postgres.Connection, query: sql.Composable) -> Iterator[pd.DataFrame]:
    """By way of CSV, since a Python object for each cell would cost many times the time and memory."""
    with tempfile.NamedTemporaryFile() as spool:
        with postgres.quick_reads(connection):
            connection.execute("SET LOCAL DateStyle = ISO; SET LOCAL TimeZone = UTC")
            cursor = connection.execute(sql.SQL("SELECT * FROM ({}) AS q LIMIT 0").format(query))
            types = {each.name: each.type_display.partition("(")[0] for each in cursor.description or ()}
            page_rows = max(1, BATCH_CELLS // _PAGES_PER_BATCH // len(types))
            with closing(copied_pages(connection, query, "FORMAT csv", page_rows)) as pages:
                # An empty line gives a table of no rows its columns.
                sizes = [spool.write(b"".join(page)) for page in pages] or [spool.write(b"\n")]
        spool.flush()
        with pa.OSFile(spool.name) as text:
            start = 0
            for first in range(0, len(sizes), _PAGES_PER_BATCH):
                size = sum(sizes[first : first + _PAGES_PER_BATCH])
                yield _to_frame(text.get_stream(start, size), types)
                start += size


def _to_frame(text: pa.NativeFile, types: Mapping[str, str]) -> pd.DataFrame:
    table = csv.read_csv(
        text,
        csv.ReadOptions(use_threads=False, column_names=list(types)),
        csv.ParseOptions(newlines_in_values=True),
        csv.ConvertOptions(
            column_types={name: _ARROW_TYPES.get(kind, pa.string()) for name, kind in types.items()},
            null_values=[""],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    frame = table.to_pandas(types_mapper=_PANDAS_TYPES.get, split_blocks=True, self_destruct=True)
    pa.default_memory_pool().release_unused()
    for name in (name for name, kind in types.items() if kind.startswith("timestamp")):
        times = pd.to_datetime(
            frame[name].replace(_ENDS_OF_TIME), format="ISO8601", utc=True, errors="coerce"
        )
        frame[name] = times.dt.tz_localize(None)
    return frame
