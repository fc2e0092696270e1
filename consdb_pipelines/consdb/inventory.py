"""What the tables hold for each exposure of a night, read in one statement and so one snapshot."""

from collections.abc import Iterator
from functools import lru_cache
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


def take_inventory(
    connection: postgres.Connection, instrument: Instrument, day_obs: int
) -> Iterator[Exposure]:
    """By seq_num. A row counts for the exposure that its day_obs and seq_num name, or its parent's do.

    They come one at a time, since each set of detectors takes 8 kB.
    """
    usual = {CCDEXPOSURE: instrument.detectors, CCDEXPOSURE_QUICKLOOK: IMAGING, CCDVISIT1_QUICKLOOK: MEASURED}
    statement = _statement(Layout(connection, instrument), day_obs, usual)
    with postgres.quick_reads(connection):
        rows = connection.execute(statement, binary=True)

    for seq_num, exposure_id, img_type, exp_time, foreign_ids, mount_row, visit_row, *lists in rows:
        yield Exposure(
            day_obs,
            seq_num,
            exposure_id,
            img_type and img_type.strip().lower(),
            exp_time,
            dict(foreign_ids),
            bool(mount_row),
            bool(visit_row),
            *map(_detector_set, lists, usual.values()),
        )


@lru_cache(maxsize=32)
def _detector_set(listed: str | None, otherwise: frozenset[int]) -> frozenset[int]:
    return otherwise if listed is None else frozenset(map(int, filter(None, listed[1:-1].split(","))))


def _statement(layout: Layout, day_obs: int, usual: dict[TableSpec, frozenset[int]]) -> sql.Composed:
    """Each list of detectors is one range of an index, and the usual list is sent as NULL."""
    lists = [
        sql.SQL("nullif({}, {}::int[])::text").format(_detectors(layout, spec), sorted(detectors))
        for spec, detectors in usual.items()
    ]
    return sql.SQL(
        """
        SELECT seq_num, exposure_id, img_type, exp_time,
               ARRAY(SELECT ARRAY[detector, r.exposure_id] {parents} AND r.exposure_id <> e.exposure_id),
               (SELECT true {mount_rows} LIMIT 1), (SELECT true {visit_rows} LIMIT 1), {lists}
        FROM {exposure} AS e LEFT JOIN LATERAL (
            -- PostgreSQL skips this join unless the old layout's lists refer to it.
            SELECT min(ccdexposure_id) AS first, max(ccdexposure_id) AS last,
                   min(ccdexposure_id - detector) AS zero,
                   min(ccdexposure_id - detector) = max(ccdexposure_id - detector)
                       AND count(*) = max(detector) - min(detector) + 1 AS consecutive
            {parents}
        ) AS ids ON true
        WHERE day_obs = {day_obs} ORDER BY seq_num
        """
    ).format(
        parents=_rows(layout, CCDEXPOSURE),
        mount_rows=_rows(layout, EXPOSURE_QUICKLOOK),
        visit_rows=_rows(layout, VISIT1_QUICKLOOK),
        lists=sql.SQL(", ").join(lists),
        exposure=layout.table(EXPOSURE).identifier,
        day_obs=day_obs,
    )


def _is_read(layout: Layout, spec: TableSpec) -> bool:
    """No LATISS rule reads the other tables, so its role needs no right to them."""
    return layout.instrument is LSSTCAM or spec in (CCDEXPOSURE, EXPOSURE_QUICKLOOK)


def _rows(layout: Layout, spec: TableSpec) -> sql.Composable:
    """The clauses that select exposure `e`'s rows as `r`."""
    if not _is_read(layout, spec):
        return sql.SQL("FROM (SELECT 0 AS detector) AS r WHERE false")
    return sql.SQL("FROM {} AS r WHERE r.day_obs = e.day_obs AND r.seq_num = e.seq_num").format(
        layout.keyed_rows(spec)
    )


def _detectors(layout: Layout, spec: TableSpec) -> sql.Composable:
    by_key = sql.SQL("ARRAY(SELECT detector {} ORDER BY detector)::int[]").format(_rows(layout, spec))
    if not _is_read(layout, spec) or layout.has_natural_key(spec):
        return by_key
    # The old layout costs a look-up for each row, unless the exposure owns a whole range of ids.
    return sql.SQL(
        """
        CASE WHEN ids.consecutive THEN ARRAY(
            SELECT ({id} - ids.zero)::int FROM {table} WHERE {id} BETWEEN ids.first AND ids.last ORDER BY {id}
        ) ELSE {by_key} END
        """
    ).format(id=sql.Identifier(spec.id_column), table=layout.table(spec).identifier, by_key=by_key)
