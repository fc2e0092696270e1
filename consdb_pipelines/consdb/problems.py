"""The record of input that could not be loaded, kept in the database beside the data."""

from collections.abc import Iterable
from dataclasses import dataclass

from consdb_pipelines import postgres
from consdb_pipelines.bookkeeping import SCHEMA, Format
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.wording import one_line

MAX_CAUSE_LENGTH = 1000

_TABLE = f"{SCHEMA}.consdb_load_problems"
FORMAT = Format(
    component="consdb",
    version=1,
    tables=f"""
    CREATE TABLE {_TABLE} (
        instrument text NOT NULL,
        day_obs integer NOT NULL,
        source text NOT NULL,
        file text NOT NULL,
        cause text NOT NULL,
        first_seen timestamptz NOT NULL DEFAULT now()
    );
    CREATE INDEX ON {_TABLE} (instrument, day_obs)
    """,
)


@dataclass(frozen=True, order=True)
class Problem:
    file: str  # relative to its root
    cause: str

    @classmethod
    def of(cls, file: str, cause: object) -> "Problem":
        """Names and causes quote the input, so they are flattened and kept short."""
        text = one_line(cause)
        return cls(one_line(file), text if len(text) <= MAX_CAUSE_LENGTH else text[:MAX_CAUSE_LENGTH] + "...")


def record(
    connection: postgres.Connection,
    instrument: Instrument,
    day_obs: int,
    source: str,
    problems: Iterable[Problem],
) -> None:
    """Make these the night's problems from one source. One that persists keeps its `first_seen`."""
    current = sorted(set(problems))
    connection.execute(
        f"""
        WITH found AS (
            SELECT * FROM unnest(%(files)s::text[], %(causes)s::text[]) AS found (file, cause)
        ), mended AS (
            DELETE FROM {_TABLE}
            WHERE (instrument, day_obs, source) = (%(instrument)s, %(day_obs)s, %(source)s)
              AND (file, cause) NOT IN (TABLE found)
        )
        INSERT INTO {_TABLE} (instrument, day_obs, source, file, cause)
        SELECT %(instrument)s, %(day_obs)s, %(source)s, file, cause FROM found
        EXCEPT SELECT instrument, day_obs, source, file, cause FROM {_TABLE}
        WHERE (instrument, day_obs) = (%(instrument)s, %(day_obs)s)
        """,
        {
            "instrument": instrument.name,
            "day_obs": day_obs,
            "source": source,
            "files": [problem.file for problem in current],
            "causes": [problem.cause for problem in current],
        },
    )


def recorded(connection: postgres.Connection, instrument: Instrument, day_obs: int) -> list[Problem]:
    """What the latest loads left unloaded. None, to a role that cannot see our tables."""
    if not FORMAT.is_present(connection):
        return []
    rows = connection.execute(
        f"SELECT file, cause FROM {_TABLE} WHERE (instrument, day_obs) = (%s, %s)", [instrument.name, day_obs]
    )
    return sorted(Problem(*row) for row in rows)


def files_by_night(connection: postgres.Connection, instruments: Iterable[Instrument]) -> dict[int, int]:
    """How many files have a problem on record, in each night that has any."""
    if not FORMAT.is_present(connection):
        return {}
    statement = f"SELECT day_obs, count(DISTINCT file) FROM {_TABLE} WHERE instrument = ANY(%s) GROUP BY 1"
    return dict(connection.execute(statement, [[instrument.name for instrument in instruments]]).fetchall())
