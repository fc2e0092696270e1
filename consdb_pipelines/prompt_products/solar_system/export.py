"""The unassociated DiaSources of the last nights, as Parquet."""

import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from psycopg import sql
from pyarrow import csv, parquet

from consdb_pipelines import day_obs, postgres
from consdb_pipelines.copying import copied_pages
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.prompt_products.apdb.source import Apdb
from consdb_pipelines.prompt_products.backlog import survey
from consdb_pipelines.prompt_products.chunks import Chunk, tai_now, tai_of_noon, to_mjd
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.ppdb.indexes import has_time_index
from consdb_pipelines.prompt_products.tables import DIA_SOURCE, MIDPOINT
from consdb_pipelines.replacing import replacing
from consdb_pipelines.settings import Waits
from consdb_pipelines.wording import counted

_ROW_GROUP_ROWS = 20_000
_ARROW_TYPES = {
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "bool": pa.bool_(),
}
_UNASSOCIATED = """
SELECT * FROM "DiaSource" AS s
WHERE "midpointMjdTai" >= {} AND "midpointMjdTai" < {}
AND "timeWithdrawnMjdTai" IS NULL AND coalesce("ssObjectId", 0) = 0
AND (coalesce("diaObjectId", 0) = 0 OR (
    SELECT true FROM "DiaSource" AS other
    WHERE other."diaObjectId" = s."diaObjectId" AND other."diaSourceId" <> s."diaSourceId"
    AND other."timeWithdrawnMjdTai" IS NULL LIMIT 1
) IS NULL)
"""


@dataclass(frozen=True)
class Window:
    first: int
    last: int

    @classmethod
    def ending_with(cls, last: int, days: int) -> "Window":
        return cls(day_obs.shift(last, 1 - days), last)

    @property
    def tai_seconds(self) -> tuple[float, float]:
        return tai_of_noon(self.first), tai_of_noon(day_obs.shift(self.last, 1))

    @property
    def mjds(self) -> tuple[float, float]:
        start, end = self.tai_seconds
        return to_mjd(start), to_mjd(end)

    def query(self) -> sql.Composed:
        return sql.SQL(_UNASSOCIATED).format(*self.mjds)


@dataclass(frozen=True)
class Export:
    path: Path
    rows: int
    incomplete_because: list[str]


def export(apdb: Apdb, ppdb: Ppdb, window: Window, path: Path) -> Export:
    """An incomplete one gets another name, so that nothing mistakes it for, or loses, a complete one."""
    if not has_time_index(ppdb):
        raise CannotRunError(
            f"DiaSource has no index on {MIDPOINT}: add it with `consdb-pipelines ppdb init`"
        )
    # Asked first, so that whatever counts as copied is in the rows that are read next.
    gaps = list(_gaps(apdb, ppdb, window))
    incomplete = path.with_name(f"{path.stem}.incomplete{path.suffix}")
    target = incomplete if gaps else path
    columns = ppdb.table(DIA_SOURCE).columns
    schema = pa.schema(
        [(name, _ARROW_TYPES.get(column.type, pa.string())) for name, column in columns.items()],
        {
            "first_day_obs": str(window.first),
            "last_day_obs": str(window.last),
            "complete": str(not gaps).lower(),
        },
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        replacing(target) as unfinished,
        parquet.ParquetWriter(unfinished, schema, use_dictionary=False, write_page_checksum=True) as writer,
    ):
        rows = _write_rows(ppdb, window, writer)
    if not gaps:
        incomplete.unlink(missing_ok=True)
    return Export(target, rows, gaps)


def _write_rows(ppdb: Ppdb, window: Window, writer: parquet.ParquetWriter) -> int:
    """One statement, and so one snapshot. Each row group is converted while the server sends the next."""
    schema = writer.schema
    options = (
        csv.ReadOptions(column_names=schema.names, use_threads=False),
        csv.ParseOptions(newlines_in_values=True),
        csv.ConvertOptions(
            column_types=schema,
            null_values=[""],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )

    def write(text: bytes) -> None:
        writer.write_table(csv.read_csv(pa.py_buffer(text), *options))

    rows = 0
    with ppdb.connection.transaction(), ThreadPoolExecutor(1) as thread:
        postgres.prefer_indexes(ppdb.connection)
        writing = thread.submit(lambda: None)
        with closing(copied_pages(ppdb.connection, window.query(), "FORMAT csv", _ROW_GROUP_ROWS)) as pages:
            for lines in pages:
                writing.result()
                writing = thread.submit(write, b"".join(lines))
                rows += len(lines)
        writing.result()
    return rows


def _gaps(apdb: Apdb, ppdb: Ppdb, window: Window) -> Iterator[str]:
    start, end = window.tai_seconds
    if tai_now().timestamp() < end:
        yield f"night {window.last} has not ended"
    backlog = survey(apdb, ppdb, Waits())
    uncopied = [
        chunk.id
        for chunk in backlog.ready + backlog.too_young
        if start - apdb.chunk_seconds < chunk.id < end
        or (chunk.id >= end and _reaches_back(apdb, chunk, window))
    ]
    if uncopied:
        chunks = counted(len(uncopied), "chunk")
        yield f"{chunks} still to be copied, from {min(uncopied)}: run `ppdb replicate`"
    [(refused,)] = ppdb.connection.execute(
        "SELECT count(*) FROM pipelines_quarantine WHERE target_table = 'DiaSource'"
        " AND dismissed_because IS NULL AND (content ->> 'midpointMjdTai')::float8 BETWEEN %s AND %s",
        window.mjds,
    )
    if refused:
        yield f"{counted(refused, 'DiaSource')} in quarantine: see `ppdb quarantine`"


def _reaches_back(apdb: Apdb, chunk: Chunk, window: Window) -> bool:
    """A chunk is dated by when a visit was processed, which may be long after it was taken."""
    start, end = window.mjds
    cells = (row[6:] for page in apdb.rows(chunk, DIA_SOURCE, [MIDPOINT]) for row in page)
    return bool([cell for cell in cells if cell and start <= struct.unpack(">d", cell)[0] < end])
