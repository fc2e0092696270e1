"""Finding a night's rows in the PPDB through its indexes, or an even sample of them if they are too many."""

from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.consdb.identifiers import plain_exposure_id
from consdb_pipelines.consdb.instruments import SCIENCE
from consdb_pipelines.prompt_products.chunks import ids_of_night, to_mjd
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.ppdb.indexes import has_time_index
from consdb_pipelines.prompt_products.tables import DIA_FORCED_SOURCE, DIA_OBJECT, DIA_SOURCE, DiaTable
from consdb_pipelines.quality.frames import Rows

# A smaller visit id does not say its night.
FIRST_DATED_VISIT = plain_exposure_id(20000101, 0)
VISITS_PER_NIGHT = plain_exposure_id(1, 0)

_IN_NIGHT = '"midpointMjdTai" >= {dusk} AND "midpointMjdTai" < {dawn}'
# Both skip along an index, one step for each visit.
_VISITS_BY_ID = """
WITH RECURSIVE found(visit) AS (
    SELECT {first}::bigint - 1
    UNION ALL
    SELECT (SELECT min(visit) FROM {table} WHERE visit > found.visit AND visit < {next}) FROM found
    WHERE visit IS NOT NULL
) SELECT visit FROM found WHERE visit >= {first}
"""
_VISITS_BY_TIME = """
WITH RECURSIVE found(visit, since) AS (
    SELECT NULL::bigint, {dusk}::float8
    UNION ALL
    SELECT s.* FROM found, LATERAL (
        SELECT visit, "midpointMjdTai" + 1 / 86400.0 FROM "DiaSource"
        WHERE "midpointMjdTai" >= since AND "midpointMjdTai" < {dawn} ORDER BY "midpointMjdTai" LIMIT 1
    ) AS s
) SELECT DISTINCT visit FROM found WHERE visit IS NOT NULL
"""
_OF_OWN_VISITS = "SELECT * FROM {table} WHERE visit = ANY({own})"
_ALL_BY_TIME = (
    f"{_OF_OWN_VISITS} UNION ALL SELECT * FROM {{table}} WHERE {_IN_NIGHT} AND visit <> ALL({{own}})"
)
_ALL_BY_VISIT = (
    f"{_OF_OWN_VISITS} UNION ALL SELECT * FROM {{table}} WHERE {_IN_NIGHT} AND visit = ANY({{other}})"
)
# Each visit starts at another detector, and wraps around.
_PART_OF_VISIT = f"""
(SELECT * FROM {{table}} WHERE visit = v AND detector %s v %% {len(SCIENCE)}
 AND (is_own OR {_IN_NIGHT}) ORDER BY detector)
"""
_SOURCE_SAMPLE = f"""
SELECT s.* FROM (SELECT unnest({{own}}), true UNION ALL SELECT unnest({{other}}), false) AS visits(v, is_own),
LATERAL ({_PART_OF_VISIT % ">="} UNION ALL {_PART_OF_VISIT % "<"} LIMIT {{quota}}) AS s
"""
_ALL_OBJECTS = """
SELECT * FROM {table} WHERE "validityStartMjdTai" >= {dusk} AND "validityStartMjdTai" < {dawn}
"""
_OBJECT_SAMPLE = f"""
SELECT s.* FROM (
    SELECT min("validityStartMjdTai") AS earliest,
           (max("validityStartMjdTai") - min("validityStartMjdTai")) * 1.000001 / {{parts}} + 1e-9 AS step
    FROM ({_ALL_OBJECTS}) AS night
) AS span, generate_series(0, {{parts}} - 1) AS n, LATERAL (
    SELECT * FROM {{table}} WHERE "validityStartMjdTai" >= earliest + n * step
    AND "validityStartMjdTai" < least(earliest + (n + 1) * step, {{dawn}})
    ORDER BY "validityStartMjdTai" LIMIT {{quota}}
) AS s
"""


class NightRows:
    """A source belongs to the night that its visit id names, and to that of its time, so a mismatch shows."""

    def __init__(self, ppdb: Ppdb, night: int, max_rows: int) -> None:
        self._ppdb, self._max_rows = ppdb, max_rows
        seconds, first = ids_of_night(night), plain_exposure_id(night, 0)
        self.dusk, self.dawn = to_mjd(seconds.start), to_mjd(seconds.stop)
        self.can_search_by_time = has_time_index(ppdb)
        self.sampled: set[str] = set()
        self._values: dict[str, object] = {"dusk": self.dusk, "dawn": self.dawn}
        self._values |= {"first": first, "next": first + VISITS_PER_NIGHT}

        own = self._column(_VISITS_BY_ID, DIA_SOURCE) | self._column(_VISITS_BY_ID, DIA_FORCED_SOURCE)
        timed = self._column(_VISITS_BY_TIME, DIA_SOURCE) if self.can_search_by_time else set()
        own |= {visit for visit in timed if visit < FIRST_DATED_VISIT}
        parts = max(len(own | timed), 1)
        self._values |= {"parts": parts, "quota": max(max_rows // parts, 1), "limit": max_rows + 1}
        for name, visits in (("own", own), ("other", timed - own)):
            self._values[name] = sql.SQL("{}::bigint[]").format(sorted(visits))

    def of(self, table: DiaTable) -> Rows:
        if table is DIA_OBJECT:
            query, sample = _ALL_OBJECTS, _OBJECT_SAMPLE
        else:
            by_time = table is DIA_SOURCE and self.can_search_by_time
            query, sample = _ALL_BY_TIME if by_time else _ALL_BY_VISIT, _SOURCE_SAMPLE
        [count] = self._column(
            f"SELECT count(*) FROM (SELECT FROM ({query}) AS r LIMIT {{limit}}) AS s", table
        )
        if count > self._max_rows:
            self.sampled.add(table.name)
            query = sample
        return Rows(table.name, table.key, self._ppdb.table(table).columns, self._compose(query, table))

    def _compose(self, query: str, table: DiaTable) -> sql.Composed:
        return sql.SQL(query).format(table=self._ppdb.table(table).identifier, **self._values)

    def _column(self, query: str, table: DiaTable) -> set[int]:
        with postgres.quick_reads(self._ppdb.connection):
            return {value for (value,) in self._ppdb.connection.execute(self._compose(query, table))}
