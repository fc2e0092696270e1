"""Small look-ups in the exposure table, for people who page through the nights."""

from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.consdb.tables import EXPOSURE, Layout


def nights_with_exposures(
    connection: postgres.Connection, instrument: Instrument, candidates: list[int]
) -> list[int]:
    statement = sql.SQL(
        "SELECT night FROM unnest(%s::int[]) AS night"
        " WHERE (SELECT true FROM {} WHERE day_obs = night LIMIT 1) ORDER BY 1"
    ).format(_exposures(connection, instrument))
    with postgres.quick_reads(connection):
        return [night for (night,) in connection.execute(statement, [candidates])]


def latest_night(connection: postgres.Connection, instrument: Instrument, until: int) -> int | None:
    """Rows may lie under a number that is in no month."""
    statement = sql.SQL(
        "SELECT max(day_obs) FROM {} WHERE day_obs BETWEEN 10000101 AND %s"
        " AND mod(day_obs / 100, 100) BETWEEN 1 AND 12"
    )
    [(night,)] = connection.execute(statement.format(_exposures(connection, instrument)), [until])
    return night if isinstance(night, int) else None


def exposure_columns(
    connection: postgres.Connection, instrument: Instrument, day_obs: int, seq_num: int
) -> dict[str, str]:
    """Those that are not NULL, as text, in the table's order."""
    statement = sql.SQL(
        "SELECT key, value FROM {} AS e, json_each_text(to_json(e))"
        " WHERE (day_obs, seq_num) = (%s, %s) AND value IS NOT NULL"
    ).format(_exposures(connection, instrument))
    return dict(connection.execute(statement, [day_obs, seq_num]).fetchall())


def _exposures(connection: postgres.Connection, instrument: Instrument) -> sql.Identifier:
    return Layout(connection, instrument).table(EXPOSURE).identifier
