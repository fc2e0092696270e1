"""What the tables hold for each exposure of a night, read in one statement and so one snapshot."""

from functools import cache
from typing import NamedTuple

from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.consdb.instruments import IMAGING, LSSTCAM, MEASURED, Instrument
from consdb_pipelines.consdb.tables import (
    CCDEXPOSURE,
    CCDEXPOSURE_QUICKLOOK,
    CCDVISIT1_QUICKLOOK,
    EXPOSURE,
    EXPOSURE_QUICKLOOK,
    VISIT1_QUICKLOOK,
    Layout,
    TableSpec,
)

# A night takes well under a second. A check stuck behind a lock must end in an error, not in silence.
STATEMENT_TIMEOUT = "5min"


class Exposure(NamedTuple):
    day_obs: int
    seq_num: int
    exposure_id: int
    img_type: str | None  # in lower case, without padding
    exp_time: float | None
    foreign_ids: dict[int, int]  # the exposure_id of each ccdexposure row that has another's, by detector
    has_exposure_quicklook: bool
    has_visit1_quicklook: bool
    ccdexposure: frozenset[int]
    ccdexposure_quicklook: frozenset[int]
    ccdvisit1_quicklook: frozenset[int]


def take_inventory(connection: postgres.Connection, instrument: Instrument, day_obs: int) -> list[Exposure]:
    """By seq_num. A row counts for the exposure that its day_obs and seq_num name, or its parent's do."""
    layout = Layout(connection, instrument)
    usual = {CCDEXPOSURE: instrument.detectors, CCDEXPOSURE_QUICKLOOK: IMAGING, CCDVISIT1_QUICKLOOK: MEASURED}

    def rows_of(spec: TableSpec) -> sql.Composed:
        # No LATISS rule reads these, so its role needs no right to them.
        unread = instrument is not LSSTCAM and spec not in (CCDEXPOSURE, EXPOSURE_QUICKLOOK)
        if unread:
            return sql.SQL("FROM (SELECT 0 AS detector) AS r WHERE false").format()
        return sql.SQL("FROM {} AS r WHERE r.day_obs = e.day_obs AND r.seq_num = e.seq_num").format(
            layout.keyed_rows(spec)
        )

    # Each list is one range of an index. The usual list is sent as NULL.
    detector_lists = sql.SQL(", ").join(
        sql.SQL("nullif(ARRAY(SELECT detector {} ORDER BY detector)::int[], {}::int[])::text").format(
            rows_of(spec), sorted(detectors)
        )
        for spec, detectors in usual.items()
    )
    statement = sql.SQL(
        """
        SELECT seq_num, exposure_id, img_type, exp_time,
               ARRAY(SELECT ARRAY[detector, r.exposure_id] {} AND r.exposure_id <> e.exposure_id),
               (SELECT true {} LIMIT 1), (SELECT true {} LIMIT 1), {}
        FROM {} AS e WHERE day_obs = {} ORDER BY seq_num
        """
    ).format(
        *map(rows_of, (CCDEXPOSURE, EXPOSURE_QUICKLOOK, VISIT1_QUICKLOOK)),
        detector_lists,
        layout.table(EXPOSURE).identifier,
        day_obs,
    )
    with connection.transaction():
        postgres.prefer_indexes(connection)
        connection.execute(f"SET LOCAL statement_timeout = '{STATEMENT_TIMEOUT}'")
        rows = connection.execute(statement, binary=True).fetchall()

    @cache
    def detector_set(listed: str | None, otherwise: frozenset[int]) -> frozenset[int]:
        return otherwise if listed is None else frozenset(map(int, filter(None, listed[1:-1].split(","))))

    return [
        Exposure(
            day_obs,
            seq_num,
            exposure_id,
            img_type and img_type.strip().lower(),
            exp_time,
            dict(foreign_ids),
            bool(mount_row),
            bool(visit_row),
            *map(detector_set, lists, usual.values()),
        )
        for seq_num, exposure_id, img_type, exp_time, foreign_ids, mount_row, visit_row, *lists in rows
    ]
