"""The one definition of a row's right value: its chunk's row, every update record, and the validity rule.

It depends on which rows and records have arrived, never on their order. Replication moves rows to it,
verification compares with it, and repair restores it. Each expression is SQL over a row `r`.
"""

from consdb_pipelines.prompt_products.ppdb import records
from consdb_pipelines.prompt_products.tables import (
    COUNT,
    DIA_FORCED_SOURCE,
    DIA_OBJECT,
    END,
    OBJECT_ID,
    START,
    DiaTable,
)

_LATER_VERSIONS = (
    f'FROM "DiaObject" AS n WHERE n."{OBJECT_ID}" = r."{OBJECT_ID}" AND n."{START}" > r."{START}"'
)
_ORIGINAL_COUNT = (
    f'(SELECT "{COUNT}" FROM pipelines_original_counts AS o'
    f' WHERE o."{OBJECT_ID}" = r."{OBJECT_ID}" AND o."{START}" = r."{START}")'
)


def targets(table: DiaTable, alias: str = "u") -> str:
    """Whether a record, or an entry of `touched`, is for row `r` or another version of it."""
    condition = f"{alias}.target_table = '{table.name}' AND {alias}.target_id = r.\"{table.key[0]}\""
    if table is DIA_FORCED_SOURCE:
        condition += f" AND {alias}.visit = r.visit AND {alias}.detector = r.detector"
    return condition


def records_for(table: DiaTable, condition: str = "true") -> str:
    return (
        f"FROM pipelines_updates AS u WHERE {targets(table)} AND u.dismissed_because IS NULL AND {condition}"
    )


def right_cells(table: DiaTable, *, count_may_be_edited: bool) -> dict[str, str]:
    """By mutable column.

    `r`'s own nDiaSources may have been edited if it is the stored row, or comes from a SQL APDB, which
    applies each change of count to all of an object's versions.
    """
    if table is DIA_OBJECT:
        closes = records_for(table, f"kind = '{records.CLOSE}' AND applies_at >= r.\"{START}\"")
        for_this_version = (
            f'new_count IS NOT NULL AND applies_at >= r."{START}"'
            f' AND (SELECT true {_LATER_VERSIONS} AND n."{START}" <= applies_at LIMIT 1) IS NULL'
        )
        original = f'coalesce({_ORIGINAL_COUNT}, r."{COUNT}")' if count_may_be_edited else f'r."{COUNT}"'
        next_start = f'SELECT n."{START}" {_LATER_VERSIONS} ORDER BY 1 LIMIT 1'
        return {
            END: f"least(({next_start}), (SELECT min(new_time) {closes}))",
            COUNT: _latest("new_count", records_for(table, for_this_version), original),
        }

    def cell(column: str, value: str, *kinds: str) -> tuple[str, str]:
        of_kind = f"kind IN ({', '.join(map(repr, kinds))})"
        return column, _latest(value, records_for(table, of_kind), f'r."{column}"')

    if table is DIA_FORCED_SOURCE:
        return dict([cell("timeWithdrawnMjdTai", "new_time", records.WITHDRAW_FORCED_SOURCE)])
    new_object = f"CASE kind WHEN '{records.TO_DIA_OBJECT}' THEN new_id END"
    return dict(
        [
            cell(OBJECT_ID, new_object, records.TO_DIA_OBJECT, records.TO_SS_OBJECT),
            cell("ssObjectId", "new_id", records.TO_SS_OBJECT),
            cell("ssObjectReassocTimeMjdTai", "new_time", records.TO_SS_OBJECT),
            cell("timeWithdrawnMjdTai", "new_time", records.WITHDRAW_SOURCE),
        ]
    )


def _latest(value: str, source: str, otherwise: str) -> str:
    # The array tells a record that sets NULL from no record.
    newest = f"SELECT ARRAY[{value}] {source} ORDER BY time_ns DESC, position DESC, unique_id DESC LIMIT 1"
    return f"(coalesce(({newest}), ARRAY[{otherwise}]))[1]"
