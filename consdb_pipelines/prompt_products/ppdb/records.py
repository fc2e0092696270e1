"""Update records: reading their JSON, and keeping them, since a row's right value depends on them all."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from pydantic_core import from_json

from consdb_pipelines.prompt_products.apdb.source import UpdateRecord
from consdb_pipelines.prompt_products.chunks import SAME_INSTANT_SECONDS, to_mjd
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.tables import (
    COUNT,
    DIA_FORCED_SOURCE,
    DIA_OBJECT,
    DIA_SOURCE,
    END,
    OBJECT_ID,
    DiaTable,
)
from consdb_pipelines.staging import Stage

TO_DIA_OBJECT = "reassign_diasource_to_diaobject"
TO_SS_OBJECT = "reassign_diasource_to_ssobject"
WITHDRAW_SOURCE = "withdraw_diasource"
WITHDRAW_FORCED_SOURCE = "withdraw_diaforcedsource"
CLOSE = "close_diaobject_validity"
RECOUNT = "update_n_dia_sources"


class _Kind(NamedTuple):
    """The payload's fields that become new_id, new_time and new_count."""

    table: DiaTable
    id_field: str | None = None
    time_field: str | None = None
    count_field: str | None = None


_KINDS = {
    TO_DIA_OBJECT: _Kind(DIA_SOURCE, OBJECT_ID),
    TO_SS_OBJECT: _Kind(DIA_SOURCE, "ssObjectId", "ssObjectReassocTimeMjdTai"),
    WITHDRAW_SOURCE: _Kind(DIA_SOURCE, time_field="timeWithdrawnMjdTai"),
    WITHDRAW_FORCED_SOURCE: _Kind(DIA_FORCED_SOURCE, time_field="timeWithdrawnMjdTai"),
    CLOSE: _Kind(DIA_OBJECT, time_field=END, count_field=COUNT),
    RECOUNT: _Kind(DIA_OBJECT, count_field=COUNT),
}


def _columns_set_by(kind: str) -> list[str]:
    fields = [name for name in _KINDS[kind][1:] if isinstance(name, str)]
    return [*fields, OBJECT_ID] if kind == TO_SS_OBJECT else fields


# SQL for the columns that a staged record `s` sets.
COLUMNS_SET = "CASE s.kind {} END".format(
    " ".join(f"WHEN '{kind}' THEN ARRAY{_columns_set_by(kind)}" for kind in _KINDS)
)


class Update(NamedTuple):
    """Columns of pipelines_updates."""

    kind: str
    target_table: str | None = None
    target_id: int = 0
    visit: int | None = None
    detector: int | None = None
    applies_at: float | None = None
    new_id: int | None = None
    new_time: float | None = None
    new_count: int | None = None


_COLUMNS = ("time_ns", "position", "unique_id", "payload", *Update._fields)

# Whether the row that update `u` is for has arrived.
ROW_EXISTS = """
CASE u.target_table
WHEN 'DiaObject' THEN (
    SELECT true FROM "DiaObject"
    WHERE "diaObjectId" = u.target_id AND "validityStartMjdTai" <= u.applies_at LIMIT 1
)
WHEN 'DiaSource' THEN (SELECT true FROM "DiaSource" WHERE "diaSourceId" = u.target_id)
WHEN 'DiaForcedSource' THEN (
    SELECT true FROM "DiaForcedSource" AS r
    WHERE r."diaObjectId" = u.target_id AND r.visit = u.visit AND r.detector = u.detector
)
END
"""
# Whether staged record `s` is not yet on file.
IS_UNKNOWN = """
(
    SELECT true FROM pipelines_updates AS u
    WHERE (u.target_id, u.time_ns, u.position, u.unique_id)
        = (s.target_id, s.time_ns, s.position, s.unique_id)
) IS NULL
"""


def parse(record: UpdateRecord) -> Update:
    """One that is not understood has no target, and so waits until someone dismisses it."""
    try:
        fields = from_json(record.payload)
        name = fields["update_type"]
        kind = _KINDS[name]
        forced = kind.table is DIA_FORCED_SOURCE
        new_time = _finite(fields[kind.time_field]) if kind.time_field else None
        counts = kind.count_field and (name == RECOUNT or fields.get(COUNT) is not None)
        applies_at = None
        if kind.table is DIA_OBJECT:
            # It is for the version that was current when it was made, or when it says that one ended.
            applies_at = min(to_mjd(record.time_ns / 1e9 + SAME_INSTANT_SECONDS), new_time or math.inf)
        return Update(
            name,
            kind.table.name,
            _integer(fields[kind.table.key[0]]),
            _integer(fields["visit"]) if forced else None,
            _integer(fields["detector"]) if forced else None,
            applies_at,
            _integer(fields[kind.id_field]) if kind.id_field else None,
            new_time,
            _integer(fields[COUNT], bits=32) if counts else None,
        )
    except (ValueError, KeyError, TypeError, OverflowError):
        return Update("not understood")


def _integer(value: Any, bits: int = 64) -> int:
    if type(value) is not int or value.bit_length() >= bits:
        raise ValueError
    return value


def _finite(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError
    return float(value)


def stage_records(ppdb: Ppdb, records: Iterable[UpdateRecord]) -> None:
    """Into the temporary table `staged_pipelines_updates`."""
    stage = Stage(ppdb.connection, ppdb.updates_table, _COLUMNS)
    stage.copy_rows((*record, *parse(record)) for record in records)


def store_staged_records(ppdb: Ppdb, chunk_id: int) -> int:
    """Keep those that are new, and touch their rows. Returns their number."""
    columns = ", ".join(_COLUMNS)
    return ppdb.connection.execute(
        f"""
        WITH added AS (
            INSERT INTO pipelines_updates ({columns}, chunk, held_id)
            SELECT {columns}, %s, CASE WHEN ({ROW_EXISTS}) IS NULL THEN nextval('pipelines_held_ids') END
            FROM staged_pipelines_updates AS u
            ON CONFLICT DO NOTHING
            RETURNING target_table, target_id, visit, detector, applies_at
        )
        INSERT INTO touched TABLE added
        """,
        [chunk_id],
    ).rowcount


def count_unknown_staged_records(ppdb: Ppdb) -> int:
    [(count,)] = ppdb.connection.execute(
        f"SELECT count(*) FROM staged_pipelines_updates AS s WHERE {IS_UNKNOWN}"
    )
    return int(count)


def release_waiting_records(ppdb: Ppdb) -> None:
    """Touch the rows that have arrived for waiting records."""
    ppdb.connection.execute(
        f"""
        WITH released AS (
            UPDATE pipelines_updates AS u SET held_id = NULL
            WHERE held_id IS NOT NULL AND dismissed_because IS NULL AND {ROW_EXISTS}
            RETURNING target_table, target_id, visit, detector, applies_at
        )
        INSERT INTO touched TABLE released
        """
    )
