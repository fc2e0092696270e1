"""Moving the touched rows to their right values. Only rows that change are written."""

from collections.abc import Mapping

from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.ppdb.records import release_waiting_records
from consdb_pipelines.prompt_products.ppdb.right_values import records_for, right_cells, targets
from consdb_pipelines.prompt_products.tables import (
    COUNT,
    DIA_OBJECT,
    DIA_TABLES,
    END,
    OBJECT_ID,
    START,
    DiaTable,
)

_LIST_OBJECTS = """
DROP TABLE IF EXISTS pg_temp.touched_objects;
CREATE TEMP TABLE touched_objects ON COMMIT DROP AS
SELECT target_id, min(since) AS since, (
    SELECT true FROM pipelines_updates AS u
    WHERE u.target_id = t.target_id AND u.target_table = 'DiaObject' LIMIT 1
) AS has_records
FROM touched AS t WHERE target_table = 'DiaObject' GROUP BY 1 ORDER BY 1
"""


def settle(ppdb: Ppdb, *, source_is_live: bool) -> None:
    release_waiting_records(ppdb)
    touched = {name for (name,) in ppdb.connection.execute("SELECT DISTINCT target_table FROM touched")}
    for table in DIA_TABLES:
        if table.name not in touched:
            continue
        cells = right_cells(table, count_may_be_edited=True)
        if table is DIA_OBJECT:
            _settle_objects(ppdb, cells, source_is_live)
        else:
            keys = f"SELECT DISTINCT * FROM touched WHERE target_table = '{table.name}'"
            row = f'SELECT tableoid, ctid, * FROM "{table.name}" AS r WHERE {targets(table, "t")} OFFSET 0'
            _update(ppdb, table, f"({keys}) AS t, LATERAL ({row}) AS r", cells)
    ppdb.connection.execute("TRUNCATE touched")


def _settle_objects(ppdb: Ppdb, cells: Mapping[str, str], source_is_live: bool) -> None:
    ppdb.connection.execute(_LIST_OBJECTS)
    # A count goes back to its original if the version that a record was really for arrives late.
    # A SQL APDB has lost the originals of all earlier versions too, and verification needs them.
    later_counts = records_for(DIA_OBJECT, f'new_count IS NOT NULL AND applies_at >= r."{START}"')
    ppdb.connection.execute(
        f"""
        INSERT INTO pipelines_original_counts
        SELECT r."{OBJECT_ID}", r."{START}", r."{COUNT}"
        FROM {_versions(whole_history=source_is_live)}
        WHERE has_records AND (SELECT true {later_counts} LIMIT 1)
        ON CONFLICT DO NOTHING
        """
    )
    # Most objects have no record, and their versions need no further lookups.
    end = f"CASE WHEN has_records THEN {cells[END]} ELSE r.next_start END"
    # An earlier end that is already stored may come from a record that upstream's tool applied and deleted.
    end = f'least({end}, CASE WHEN r."{END}" >= r."{START}" THEN r."{END}" END)'
    count = f'CASE WHEN has_records THEN {cells[COUNT]} ELSE r."{COUNT}" END'
    versions = _versions(f'lead("{START}") OVER (ORDER BY "{START}") AS next_start')
    _update(ppdb, DIA_OBJECT, versions, {END: end, COUNT: count})


def _versions(*further: str, whole_history: bool = False) -> str:
    """Each object's versions as `r`, from the last one before `since`, so that history costs nothing."""
    of_object = f'FROM "DiaObject" WHERE "{OBJECT_ID}" = t.target_id'
    previous = f'SELECT "{START}" {of_object} AND "{START}" < t.since ORDER BY 1 DESC LIMIT 1'
    recent = "" if whole_history else f'AND "{START}" >= coalesce(({previous}), t.since)'
    cells = ", ".join(["tableoid, ctid, *", *further])
    return f"touched_objects AS t, LATERAL (SELECT {cells} {of_object} {recent} OFFSET 0) AS r"


def _update(ppdb: Ppdb, table: DiaTable, rows: str, cells: Mapping[str, str]) -> None:
    places = range(len(cells))
    pairs = ", ".join(
        f'r."{name}" AS old_{n}, {value} AS new_{n}' for n, (name, value) in enumerate(cells.items())
    )
    assignments = ", ".join(f'"{name}" = new_{n}' for n, name in enumerate(cells))
    changed = " OR ".join(f"old_{n} IS DISTINCT FROM new_{n}" for n in places)
    # A ctid is unique only within one partition.
    ppdb.connection.execute(
        f"""
        UPDATE "{table.name}" AS stored SET {assignments}
        FROM (SELECT r.tableoid AS part, r.ctid AS place, {pairs} FROM {rows} OFFSET 0) AS settled
        WHERE ({changed}) AND stored.ctid = place AND stored.tableoid = part
        """
    )
