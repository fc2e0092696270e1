"""A drop's files into temporary tables `staged_<table>`, and their keys into `keys_<table>`.

In both, each row has its `position`.
"""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.solar_system.drop import (
    ORBITS,
    PARTS,
    Drop,
    Listed,
    Part,
    RefusedDropError,
)
from consdb_pipelines.staging import Stage, column_list
from consdb_pipelines.tabular.readers import Rows, as_csv, read_rows
from consdb_pipelines.tabular.rejections import Rejections
from consdb_pipelines.tabular.values import convert_column


def stage_drop(ppdb: Ppdb, drop: Drop) -> dict[Part, Stage]:
    """A part that the drop lacks has an empty table. Each file is read up to its first fault."""
    ppdb.connection.execute("SET LOCAL timezone = 'UTC'")
    stages, faults = {}, []
    for part in PARTS:
        table = ppdb.table_named(part.table)
        stage = stages[part] = Stage(ppdb.connection, table, part.columns or list(table.columns))
        stage.number_rows()
        if listed := drop.files.get(part):
            try:
                with ppdb.connection.transaction():
                    _load(stage, part, listed)
            except BadFileError as error:
                faults.append(f"{listed.path.name}: {error}")
            except (pa.ArrowException, UnicodeError, OSError) as error:
                faults.append(f"{listed.path.name}: truncated or unreadable: {error}")
            except postgres.REFUSED_DATA as error:
                place = re.search(r"line (\d+), column (\w+)", error.diag.context or "")
                where = f"row {place[1]}: {place[2]}: " if place else ""
                faults.append(f"{listed.path.name}: {where}{postgres.explain(error)}")
        _extract_keys(stage, part)
    if faults:
        raise RefusedDropError(*faults)
    return stages


def _extract_keys(stage: Stage, part: Part) -> None:
    """Validation makes many passes, which would be slow over whole rows."""
    names = [
        name for name in stage.columns if name in part.key or name.endswith(("designation", "ssObjectId"))
    ]
    statement = sql.SQL(
        "CREATE TEMP TABLE {0} ON COMMIT DROP AS SELECT position, {1} FROM {2}; ANALYZE {0} (position)"
    )
    keys = sql.Identifier(f"keys_{part.table}")
    stage.connection.execute(statement.format(keys, column_list(names), stage.identifier))


def _load(stage: Stage, part: Part, listed: Listed) -> None:
    known, rejections = {name.lower(): name for name in stage.columns}, Rejections()
    # A title row could well have a cell "id".
    header_marks = ["designation" if part is ORBITS else part.key[0].lower()]
    with pa.OSFile(str(listed.path)) as stream:
        rows = read_rows(stream, listed.path.suffix[1:].lower(), known, header_marks, rejections)
        if unknown := rows.unknown_columns(known):
            raise BadFileError(f"has a column that {part.name} lacks: {', '.join(unknown)}")
        places = {known[name]: place for name, place in rows.positions(known).items()}
        required = part.columns or [
            name for name, column in stage.table.columns.items() if not column.nullable
        ]
        if absent := [name for name in required if name not in places]:
            raise BadFileError(f"lacks the column {', '.join(absent)}")
        count = stage.copy_csv(as_csv(_converted(rows, places, stage.table, set(required))), list(places))
    if messages := rejections.messages():
        raise BadFileError(messages[0])
    if count != listed.rows:
        raise BadFileError(f"has {count} rows, but the manifest says {listed.rows}: truncated or replaced")


def _converted(
    rows: Rows, places: dict[str, int], table: postgres.Table, required: set[str]
) -> Iterator[pa.RecordBatch]:
    earlier = 0
    for batch in map(_without_empty_rows, rows.batches):
        cells = {}
        for name, place in places.items():
            result = convert_column(
                name, batch[place], table.columns[name].type, decimal_commas=rows.decimal_commas
            )
            if result.refused.true_count:
                row = pc.index(result.refused, True).as_py()
                value = f"{batch[place][row].as_py()!r:.60}"
                raise BadFileError(f"row {earlier + row + 1}: {name} is {value}, not {result.expected}")
            if name in required and result.values.null_count:
                row = pc.index(result.values.is_null(), True).as_py()
                raise BadFileError(f"row {earlier + row + 1}: {name} is empty")
            cells[name] = result.values
        earlier += batch.num_rows
        yield pa.record_batch(cells)


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    filled = pa.repeat(False, batch.num_rows)
    for column in batch.columns:
        if not column.null_count:
            return batch
        filled = pc.or_(filled, column.is_valid())
    return batch.filter(filled)
