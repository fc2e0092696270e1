"""The TSDB's suites."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from psycopg import sql

from consdb_pipelines import postgres, settings
from consdb_pipelines.kpf import catalogue, schema
from consdb_pipelines.kpf.catalogue import BASE, KEY, Origin
from consdb_pipelines.kpf.levels import PRODUCTS
from consdb_pipelines.quality import kpf_keywords
from consdb_pipelines.quality.checks import KEYWORDS, SENSORS, VERSIONS, Finding, Verdicts
from consdb_pipelines.quality.examination import Examination
from consdb_pipelines.quality.expectations import among
from consdb_pipelines.quality.frames import Rows
from consdb_pipelines.quality.keys import name_rows

# What the telemetry gives for a sensor that is disconnected, silent or off its scale.
DEAD_READINGS = (-273.15, -999, 9999)
# A thermometer that reads exactly 0 C this often, and never anything else, is dead too.
MIN_ZERO_READINGS = 3


def examine(connection: postgres.Connection, datecode: int) -> Verdicts:
    """Nothing, if the night has no observations."""
    night, examination = _Night(connection, datecode), Examination(connection)
    if night.rows(BASE).read(connection, []).empty:
        return {}
    with examination.reading(SENSORS):
        _examine_sensors(examination, night)
    with examination.reading(KEYWORDS):
        kpf_keywords.examine(examination, datecode)
    with examination.reading(VERSIONS):
        _examine_versions(examination, night)
    examination.apply_site_suites("kpf", night.tables, night.rows)
    return examination.verdicts


class _Night:
    def __init__(self, connection: postgres.Connection, datecode: int) -> None:
        existing = schema.fitting_tables(connection)
        self.tables = {spec.name: existing[spec.name] for spec in catalogue.tables()}
        self._datecode = datecode

    def rows(self, name: str) -> Rows:
        """With each observation's Source, of which a site's suite can make a condition."""
        source = {"Source": self.tables[BASE].columns["Source"]}
        query = sql.SQL(
            'SELECT t.*{} FROM {} AS b, LATERAL (SELECT * FROM {} WHERE "ObsID" = b."ObsID" OFFSET 0) AS t'
            " WHERE b.datecode = {}"
        ).format(
            sql.SQL("" if name == BASE else ', b."Source"'),
            schema.identifier(BASE),
            schema.identifier(name),
            str(self._datecode),
        )
        return Rows(name, (KEY,), {**self.tables[name].columns, **source}, query)


def _examine_sensors(examination: Examination, night: _Night) -> None:
    [spec] = [spec for spec in catalogue.tables() if spec.origin is Origin.SENSORS]
    units = {keyword.name: keyword.unit for keyword in spec.keywords}
    readings = night.rows(spec.name).read(examination.connection, units)
    dead = {name: _is_dead(readings[name], unit) for name, unit in units.items()}
    sensors = pd.DataFrame({"name": list(dead), "dead_readings": [mask.sum() for mask in dead.values()]})
    known = settings.kpf_known_dead_sensors()
    is_known = sensors["name"].str.lower().isin([name.lower() for name in known])

    def itemise(failing: pd.DataFrame) -> Iterator[Finding]:
        for name in failing["name"]:
            rows = readings[dead[name]]
            yield Finding(
                f"{name} reads {rows[name].iloc[0]:g}", len(rows), name_rows(rows[[KEY]], len(rows))
            )

    expectation = replace(among(SENSORS, "dead_readings", [0], "the sensor is dead"), itemise=itemise)
    examination.apply([sensors[~is_known]], ["name"], [expectation])
    verdict = examination.verdicts[SENSORS]
    verdict.rows = len(readings)
    for name, count in sensors[is_known].itertuples(index=False):
        verdict.notes.append(f"{name} is known to be dead{'' if count else ', but gave no dead reading'}.")
    for name in (name for name in known if name.lower() not in map(str.lower, units)):
        verdict.findings.append(Finding(f"KPF_KNOWN_DEAD_SENSORS names {name}, which is not a sensor"))


def _is_dead(readings: pd.Series, unit: str) -> pd.Series:
    is_zero = readings == 0
    if unit == "C" and is_zero.sum() == readings.count() >= MIN_ZERO_READINGS:
        return is_zero
    return readings.isin(DEAD_READINGS)


def _examine_versions(examination: Examination, night: _Night) -> None:
    homes = {keyword.name: spec.name for spec in catalogue.tables() for keyword in spec.keywords}
    tags = {
        tag: sql.SQL('(SELECT {} FROM {} WHERE "ObsID" = r."ObsID")').format(
            sql.Identifier(tag), schema.identifier(homes[tag])
        )
        for tag in (f"DRPTAG{level}" for level in PRODUCTS)
    }
    frame = night.rows(BASE).read(examination.connection, [], tags)
    usual = pd.concat([frame[tag] for tag in tags]).mode().tolist()[-1:]
    problem = f"is not {''.join(usual)}, the night's commonest release"
    examination.apply([frame], [KEY], [among(VERSIONS, tag, usual, f"{tag} {problem}", tag) for tag in tags])
