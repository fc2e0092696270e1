"""Keywords that earlier nights usually filled, and that this night lacks.

"Usually" is judged for each Source, among the observations that have the keyword's level. So a night
without stars does not lack the guider's keywords, and one not yet reduced does not lack its velocities.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from psycopg import sql

from consdb_pipelines import day_obs, postgres
from consdb_pipelines.kpf import catalogue, schema
from consdb_pipelines.kpf.base_row import UNKNOWN
from consdb_pipelines.kpf.catalogue import BASE, KEY, POSTGRES_TYPES, TableSpec
from consdb_pipelines.kpf.levels import PRODUCTS
from consdb_pipelines.quality.checks import KEYWORDS, Finding
from consdb_pipelines.quality.examination import Examination
from consdb_pipelines.quality.expectations import among
from consdb_pipelines.quality.frames import filled
from consdb_pipelines.quality.keys import name_rows
from consdb_pipelines.wording import counted

EARLIER_NIGHTS = 14
USUAL_SHARE = 0.8
# Fewer observations than these prove nothing.
MIN_EARLIER, MIN_TONIGHT = 5, 3
_NAMED_KEYWORDS = 6

_COUNTS = """
SELECT datecode = {night}, coalesce("Source", {unknown}), count(*), ARRAY[{counts}],
       array_agg(b."ObsID") FILTER (WHERE datecode = {night})
FROM {base} AS b LEFT JOIN {table} AS t
    ON t."ObsID" = b."ObsID" AND t."ObsID" BETWEEN {first_id} AND {next_id}
WHERE datecode BETWEEN {first} AND {night} AND {has_level} GROUP BY 1, 2
"""


@dataclass(frozen=True)
class _Tally:
    observations: int
    filled: NDArray[np.int64]  # for each of the table's keywords
    obs_ids: list[str]


def examine(examination: Examination, datecode: int) -> None:
    connection, verdict = examination.connection, examination.verdicts[KEYWORDS]
    with postgres.quick_reads(connection):
        nights = connection.execute(
            sql.SQL(
                "SELECT datecode, count(*) FROM {} WHERE datecode <= %s GROUP BY 1 ORDER BY 1 DESC LIMIT %s"
            ).format(schema.identifier(BASE)),
            [str(datecode), EARLIER_NIGHTS + 1],
        ).fetchall()
        specs = [spec for spec in catalogue.tables() if spec.level]
        keywords = [row for spec in specs for row in _judge(connection, spec, nights[-1][0], datecode)]
    frame = pd.DataFrame(keywords, columns=["table", "keyword", "is_filled", "obs_ids"])
    expectation = replace(among(KEYWORDS, "is_filled", [True], "the keyword has vanished"), itemise=_itemise)
    examination.apply([frame], ["keyword"], [expectation])
    verdict.rows = nights[0][1]
    verdict.notes.append(
        f"Expected {counted(len(frame), 'keyword')}, going by {counted(len(nights) - 1, 'earlier night')}."
    )


def _judge(
    connection: postgres.Connection, spec: TableSpec, first: str, datecode: int
) -> Iterator[tuple[str, str, bool, tuple[str, ...]]]:
    """Each keyword that is expected tonight, whether anything filled it, and who should have."""
    earlier, tonight = _tallies(connection, spec, first, datecode)
    # The loss of a card such as IMTYPE makes the Source itself unknown.
    if earlier:
        known = earlier.values()
        overall = _Tally(sum(t.observations for t in known), np.sum([t.filled for t in known], axis=0), [])
        earlier.setdefault(UNKNOWN, overall)
    usual = {
        source: tally.filled >= USUAL_SHARE * tally.observations
        for source, tally in earlier.items()
        if tally.observations >= MIN_EARLIER and source in tonight
    }
    for place, keyword in enumerate(spec.keywords):
        expected = [tonight[source] for source, is_usual in usual.items() if is_usual[place]]
        if sum(tally.observations for tally in expected) >= MIN_TONIGHT:
            is_filled = any(tally.filled[place] for tally in expected)
            obs_ids = () if is_filled else tuple(obs_id for tally in expected for obs_id in tally.obs_ids)
            yield spec.name, keyword.name, is_filled, obs_ids


def _tallies(
    connection: postgres.Connection, spec: TableSpec, first: str, datecode: int
) -> tuple[dict[str, _Tally], dict[str, _Tally]]:
    """The earlier nights' and tonight's, by Source."""
    assert spec.level
    counts = [
        sql.SQL("count(*) FILTER (WHERE {})").format(filled(keyword.name, POSTGRES_TYPES[keyword.datatype]))
        for keyword in spec.keywords
    ]
    statement = sql.SQL(_COUNTS).format(
        base=schema.identifier(BASE),
        table=schema.identifier(spec.name),
        counts=sql.SQL(", ").join(counts),
        has_level=sql.Identifier(f"{spec.level.name}_exists") if spec.level in PRODUCTS else True,
        unknown=UNKNOWN,
        first=first,
        night=str(datecode),
        first_id=f"KP.{first}",
        next_id=f"KP.{day_obs.shift(datecode, 1)}",
    )
    tallies: tuple[dict[str, _Tally], dict[str, _Tally]] = ({}, {})
    for is_tonight, source, observations, filled_counts, obs_ids in connection.execute(statement):
        tallies[is_tonight][source] = _Tally(observations, np.array(filled_counts), obs_ids or [])
    return tallies


def _itemise(vanished: pd.DataFrame) -> Iterator[Finding]:
    """Keywords of one table that the same observations lack are one fault."""
    for (table, obs_ids), alike in vanished.groupby(["table", "obs_ids"], sort=False):
        names = alike["keyword"].tolist()
        more = f" and {len(names) - _NAMED_KEYWORDS} more" if len(names) > _NAMED_KEYWORDS else ""
        keys = name_rows(pd.DataFrame({KEY: obs_ids}), len(obs_ids))
        yield Finding(f"{table} has no {', '.join(names[:_NAMED_KEYWORDS])}{more}", len(obs_ids), keys)
