"""The PPDB's suites."""

from psycopg import sql

from consdb_pipelines import settings
from consdb_pipelines.consdb.instruments import LSSTCAM
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.tables import DIA_OBJECT, DIA_TABLES, END, MIDPOINT, OBJECT_ID, START
from consdb_pipelines.quality.checks import (
    COORDINATES,
    PPDB_CHECKS,
    REFERENCES,
    SITE,
    TIMES,
    Verdicts,
)
from consdb_pipelines.quality.consdb import LONGEST_EXPOSURE, ROLLOVER_SLACK
from consdb_pipelines.quality.examination import Examination
from consdb_pipelines.quality.expectations import Expectation, absent, among, between, present
from consdb_pipelines.quality.frames import Rows
from consdb_pipelines.quality.limits import in_range, meanings
from consdb_pipelines.quality.ppdb_rows import FIRST_DATED_VISIT, VISITS_PER_NIGHT, NightRows

_TABLES = {table.name: table for table in DIA_TABLES}
# The earlier and the later of two times, in whichever table has both.
_IN_ORDER = (
    (START, END),
    ("firstDiaSourceMjdTai", "lastDiaSourceMjdTai"),
    (MIDPOINT, "timeProcessedMjdTai"),
    (MIDPOINT, "timeWithdrawnMjdTai"),
)
# Alert production writes 0, as well as NULL, for a source that has no DiaObject.
_ABSENT_OBJECT = """
CASE WHEN r."diaObjectId" <> 0 AND (
    SELECT true FROM "DiaObject" AS o WHERE o."diaObjectId" = r."diaObjectId" LIMIT 1
) IS NULL THEN r."diaObjectId" END
"""

Suite = tuple[list[Expectation], dict[str, sql.Composable]]


def examine(ppdb: Ppdb, night: int) -> Verdicts:
    """Nothing, if the night has no rows."""
    found, examination = (
        NightRows(ppdb, night, settings.quality_ppdb_max_rows()),
        Examination(ppdb.connection),
    )
    for table in DIA_TABLES:
        with examination.reading(*PPDB_CHECKS):
            rows = found.of(table)
            suite, derived = _common_suite(rows)
            if table is not DIA_OBJECT:
                more, more_derived = _source_suite(rows, found, night)
                suite, derived = suite + more, derived | more_derived
            stored = [each.kwargs["column"] for each in suite if each.kwargs["column"] not in derived]
            examination.apply(rows.batches(ppdb.connection, stored, derived), rows.keys, suite)
    if not any(verdict.rows or verdict.findings for verdict in examination.verdicts.values()):
        return {}
    examination.apply_site_suites("ppdb", _TABLES, lambda name: found.of(_TABLES[name]))
    for check in (*PPDB_CHECKS, SITE):
        examination.verdicts[check].notes += _notes(found)
        examination.verdicts[check].is_sample = bool(found.sampled)
    return examination.verdicts


def _common_suite(rows: Rows) -> Suite:
    suite: list[Expectation] = []
    derived: dict[str, sql.Composable] = {}
    for name, meaning in meanings("apdb")[rows.table].items():
        if meaning.required and meaning.ucd.startswith("pos.eq."):
            suite += filter(None, [in_range(COORDINATES, name, meaning, rows.table)])
            suite.append(present(COORDINATES, name, f"{rows.table} {name} is NaN"))
    for earlier, later in _IN_ORDER:
        if earlier in rows.columns and later in rows.columns:
            name = f"{later} in order"
            derived[name] = sql.SQL("nullif({}, 'NaN') <= {}").format(*map(sql.Identifier, (earlier, later)))
            suite.append(among(TIMES, name, [True], f"{rows.table} {later} is before {earlier}"))
    return suite, derived


def _source_suite(rows: Rows, found: NightRows, night: int) -> Suite:
    table = rows.table
    early, late = (margin.total_seconds() / 86_400 for margin in (ROLLOVER_SLACK, LONGEST_EXPOSURE))
    last_detector = max(LSSTCAM.detectors)
    # A visit that starts just before the rollover has its middle in the next night.
    other_night = sql.SQL(
        'CASE WHEN visit >= {} AND visit / {} <> {} AND "midpointMjdTai" BETWEEN {} AND {} THEN visit END'
    ).format(FIRST_DATED_VISIT, VISITS_PER_NIGHT, night, found.dusk + late, found.dawn - early)
    suite = [
        between(
            TIMES, MIDPOINT, found.dusk - early, found.dawn + late, f"{table} {MIDPOINT} is outside the night"
        ),
        present(TIMES, MIDPOINT, f"{table} {MIDPOINT} is NaN"),
        absent(TIMES, "other_night", f"{table} visit is of another night than its time"),
        absent(REFERENCES, "absent_object", f"{table} {OBJECT_ID} is not in DiaObject"),
        between(
            REFERENCES, "detector", 0, last_detector, f"{table} detector is outside 0 to {last_detector}"
        ),
    ]
    return suite, {"other_night": other_night, "absent_object": sql.SQL(_ABSENT_OBJECT)}


def _notes(found: NightRows) -> list[str]:
    notes = []
    if found.sampled:
        notes.append(
            f"Only a sample of {', '.join(sorted(found.sampled))} was examined, spread over the night. "
            "QUALITY_PPDB_MAX_ROWS sets its size."
        )
    if not found.can_search_by_time:
        notes.append(
            "Sources were found by visit id only: `consdb-pipelines ppdb init` adds an index on time."
        )
    return notes
