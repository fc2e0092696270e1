"""ConsDB's suites."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, time, timedelta

import pandas as pd
from psycopg import sql

from consdb_pipelines import day_obs, postgres
from consdb_pipelines.consdb.headers.cards import to_mjd
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.consdb.tables import (
    CCDEXPOSURE,
    EXPOSURE,
    QUICKLOOK_TABLES,
    TABLES,
    VISIT1_QUICKLOOK,
    Layout,
    TableSpec,
)
from consdb_pipelines.quality import checks
from consdb_pipelines.quality.checks import (
    IN_RANGE,
    INSIDE_DAY_OBS,
    MEASURED,
    ZERO_POINT,
    Finding,
    Verdicts,
)
from consdb_pipelines.quality.examination import Examination
from consdb_pipelines.quality.expectations import Expectation, absent, among, between, present
from consdb_pipelines.quality.frames import Rows, filled
from consdb_pipelines.quality.keys import name_rows
from consdb_pipelines.quality.limits import Meaning, in_range, meanings

# Times are TAI, 37 s ahead of the rollover, and an exposure is named shortly before it starts.
ROLLOVER_SLACK = timedelta(minutes=2)
# For the middle and the end of an exposure that starts just before the rollover.
LONGEST_EXPOSURE = timedelta(hours=1)

_TIME_UCDS = ("time.start", "time.epoch", "time.end")
# A site's suite can make a condition of these in any table.
_CONTEXT = ("img_type", "band")
_SPECS = {spec.name: spec for spec in TABLES}


def examine(connection: postgres.Connection, instrument: Instrument, day: int) -> Verdicts:
    night, examination = _Night(Layout(connection, instrument), day), Examination(connection)
    with examination.reading(IN_RANGE.on(EXPOSURE), INSIDE_DAY_OBS):
        night.examine_exposures(examination)
    for spec in QUICKLOOK_TABLES:
        with examination.reading(IN_RANGE.on(spec), MEASURED.on(spec)):
            night.examine_quicklook(examination, spec)
    if ZERO_POINT in checks.consdb_checks(instrument):
        with examination.reading(ZERO_POINT):
            night.examine_zero_points(examination)
    examination.apply_site_suites(instrument.name, _SPECS, lambda name: night.rows(_SPECS[name]))
    return examination.verdicts


class _Night:
    def __init__(self, layout: Layout, day: int) -> None:
        self._layout, self._day = layout, day
        self._meanings = meanings(layout.instrument.schema)

    def rows(self, spec: TableSpec) -> Rows:
        """Each exposure's rows are one range of an index. OFFSET 0 keeps the planner to that."""
        layout, table, exposure = self._layout, self._layout.table(spec), self._layout.table(EXPOSURE)
        of_exposure = "SELECT * FROM {} WHERE (day_obs, seq_num) = (e.day_obs, e.seq_num) OFFSET 0"
        if layout.has_natural_key(spec):
            children = sql.SQL(of_exposure).format(table.identifier)
        else:
            children = sql.SQL(
                "SELECT day_obs, seq_num, detector, c.* FROM ({}) AS p,"
                " LATERAL (SELECT * FROM {} WHERE {} = p.ccdexposure_id OFFSET 0) AS c"
            ).format(
                sql.SQL(of_exposure).format(layout.table(CCDEXPOSURE).identifier),
                table.identifier,
                sql.Identifier(spec.id_column),
            )
        context = {name: exposure.columns[name] for name in _CONTEXT if name not in table.columns}
        query = sql.SQL("SELECT t.*{} FROM {} AS e, LATERAL ({}) AS t WHERE e.day_obs = {}").format(
            sql.SQL("".join(f", e.{name}" for name in context)), exposure.identifier, children, self._day
        )
        return Rows(spec.name, spec.natural_key[1:], {**table.columns, **context}, query)

    def examine_exposures(self, examination: Examination) -> None:
        described, columns = self._meanings[EXPOSURE.name], self._layout.table(EXPOSURE).columns
        times = [
            self._inside_the_night(name, meaning, columns[name].type)
            for name, meaning in described.items()
            if meaning.ucd in _TIME_UCDS and name in columns
        ]
        in_order = sql.SQL("obs_end >= obs_start AND obs_end_mjd >= obs_start_mjd")
        times.append(among(INSIDE_DAY_OBS, "in_order", [True], "the exposure ends before it starts"))
        self._examine(examination, EXPOSURE, times, {"in_order": in_order})

    def examine_quicklook(self, examination: Examination, spec: TableSpec) -> None:
        tests = [filled(name, column.type) for name, column in self._measurements(spec).items()]
        measured = among(MEASURED.on(spec), "is_measured", [True], "every measurement is NULL")
        self._examine(examination, spec, [measured], {"is_measured": sql.SQL(" OR ").join(tests)})

    def examine_zero_points(self, examination: Examination) -> None:
        """A visit with no row has no zero point either."""
        zero_point = sql.SQL(
            "(SELECT zero_point_median FROM {} WHERE (day_obs, seq_num) = (r.day_obs, r.seq_num))"
        ).format(self._layout.table(VISIT1_QUICKLOOK).identifier)
        rows = self.rows(EXPOSURE)
        frame = rows.read(examination.connection, ["img_type"], {"zero_point": zero_point})
        science = frame[frame["img_type"].str.strip().str.lower() == "science"]
        examination.apply([science], rows.keys, [present(ZERO_POINT, "zero_point", "no zero_point_median")])

    def _examine(
        self,
        examination: Examination,
        spec: TableSpec,
        others: list[Expectation],
        derived: dict[str, sql.Composable],
    ) -> None:
        """The table's ranges and these other expectations, from one reading."""
        check, rows, suite, unbounded = IN_RANGE.on(spec), self.rows(spec), [], []

        def by_column(failing: pd.DataFrame) -> Iterator[Finding]:
            for name, alike in failing.groupby("infinite"):
                yield Finding(
                    f"{name} is infinite", len(alike), name_rows(alike[list(rows.keys)], len(alike))
                )

        for name, column in self._measurements(spec).items():
            meaning = self._meanings[spec.name].get(name, Meaning())
            if column.type.startswith(("float", "int")) and (bounded := in_range(check, name, meaning)):
                suite.append(bounded)
            elif column.type.startswith("float"):
                unbounded.append(
                    sql.SQL("WHEN abs({}) = 'Infinity' THEN {}").format(sql.Identifier(name), name)
                )
        if unbounded:
            derived = {**derived, "infinite": sql.SQL("CASE {} END").format(sql.SQL(" ").join(unbounded))}
            suite.append(replace(absent(check, "infinite", "a value is infinite"), itemise=by_column))
        suite += others
        stored = [each.kwargs["column"] for each in suite if each.kwargs["column"] not in derived]
        examination.apply(rows.batches(examination.connection, stored, derived), rows.keys, suite)

    def _measurements(self, spec: TableSpec) -> dict[str, postgres.Column]:
        keys = (spec.id_column, *spec.natural_key)
        return {name: column for name, column in self._layout.table(spec).columns.items() if name not in keys}

    def _inside_the_night(self, name: str, meaning: Meaning, column_type: str) -> Expectation:
        noon = datetime.combine(day_obs.to_date(self._day), time(day_obs.ROLLOVER_HOUR_UTC))
        overrun = ROLLOVER_SLACK if meaning.ucd == "time.start" else LONGEST_EXPOSURE
        window = [noon - ROLLOVER_SLACK, noon + timedelta(days=1) + overrun]
        low, high = window if column_type.startswith("timestamp") else map(to_mjd, window)
        return between(INSIDE_DAY_OBS, name, low, high, f"{name} is outside day_obs {self._day}")
