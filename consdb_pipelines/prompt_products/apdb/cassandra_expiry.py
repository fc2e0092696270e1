"""Expiry in Cassandra: whole tables where each period has its own, else whole partitions."""

import re
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from cassandra.metadata import protect_name
from lsst.dax.apdb.cassandra.config import ApdbCassandraTimePartitionRange as PeriodRange
from lsst.dax.apdb.cassandra.partitioner import Partitioner

from consdb_pipelines.prompt_products.apdb.expired import BATCH_ROWS, EXPIRING, Expired, Lacking
from consdb_pipelines.prompt_products.apdb.keyspace import Keyspace, full_name
from consdb_pipelines.prompt_products.chunks import tai_now, to_mjd
from consdb_pipelines.prompt_products.tables import DIA_TABLES, DiaTable

# A writer fails outside the range of periods, and warns in its last one.
DAYS_AHEAD = 90
_PARTITIONS_AT_ONCE = 100


def expire(keyspace: Keyspace, before_mjd: float, lacking: Lacking, *, delete: bool) -> Iterator[Expired]:
    period_of = Partitioner(keyspace.config).time_partition
    if keyspace.config.partitioning.time_partition_tables:
        yield from _extend(keyspace, period_of(to_mjd(tai_now().timestamp()) + DAYS_AHEAD), delete)
        yield from _drop_periods(keyspace, period_of(before_mjd), lacking, delete)
    else:
        for table in EXPIRING:
            yield _delete_partitions(keyspace, table, period_of(before_mjd), lacking, delete)


def _extend(keyspace: Keyspace, wanted: int, act: bool) -> Iterator[Expired]:
    """Unlike upstream's call, this can finish an attempt that was cut short."""
    periods = _read_range(keyspace)
    if wanted <= periods.end:
        return
    if act:
        for table in DIA_TABLES:
            if model := keyspace.tables.get(f"{table.name}_{periods.end}"):
                [(*_, definition)] = islice(keyspace.select(f"DESCRIBE TABLE {full_name(model)}"), 1)
                definition = definition.replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS", 1)
                for period in range(periods.end + 1, wanted + 1):
                    keyspace.execute(
                        definition.replace(f"{table.name}_{periods.end}", f"{table.name}_{period}")
                    )
        _write_range(keyspace, periods.start, wanted)
        keyspace.refresh_tables()
    verb = "created" if act else "would be created"
    yield Expired("future periods", remark=f"tables {verb} for {periods.end + 1} to {wanted}")


def _drop_periods(keyspace: Keyspace, first_kept: int, lacking: Lacking, delete: bool) -> Iterator[Expired]:
    """Upstream's call would take the period's DiaObject table too."""
    named = (re.fullmatch(r"Dia(?:Forced)?Source_(\d+)", name) for name in keyspace.tables)
    is_oldest = True
    for period in sorted({int(match[1]) for match in named if match and int(match[1]) < first_kept}):
        tables = {
            table: stored for table in EXPIRING if (stored := keyspace.tables.get(f"{table.name}_{period}"))
        }
        results = [_prove(keyspace, table, stored, lacking) for table, stored in tables.items()]
        if any(result.lacking for result in results):
            is_oldest = False
            for result in results:
                result.kept, result.removed = result.removed, 0
        elif delete:
            # Readers query every period of the range, so it can only lose its first.
            if is_oldest and (periods := _read_range(keyspace)).start <= period:
                _write_range(keyspace, period + 1, periods.end)
            for stored in tables.values():
                keyspace.execute(f"{'DROP TABLE IF EXISTS' if is_oldest else 'TRUNCATE'} {full_name(stored)}")
        yield from results
    keyspace.refresh_tables()


def _prove(keyspace: Keyspace, table: DiaTable, stored: Any, lacking: Lacking) -> Expired:
    result = Expired(stored.name)
    for keys in _batched(keyspace.select(_select_keys(table, stored)), BATCH_ROWS):
        result.removed += len(keys)
        result.note_lacking(table, lacking(table, keys))
    return result


def _delete_partitions(
    keyspace: Keyspace, table: DiaTable, first_kept: int, lacking: Lacking, delete: bool
) -> Expired:
    stored, result = keyspace.tables[table.name], Expired(table.name)
    in_partition = "WHERE apdb_part = ? AND apdb_time_part = ?"
    everywhere = keyspace.select(f"SELECT DISTINCT apdb_part, apdb_time_part FROM {full_name(stored)}")
    for partitions in _batched((row for row in everywhere if row[1] < first_kept), _PARTITIONS_AT_ONCE):
        # The tombstones spare a row that is written after the look-up.
        read_at = time.time_ns() // 1000
        contents = keyspace.for_each(f"{_select_keys(table, stored)} {in_partition}", partitions)
        absent = lacking(table, [key for keys in contents for key in keys])
        result.note_lacking(table, absent)
        proven = []
        for partition, keys in zip(partitions, contents, strict=True):
            if absent.isdisjoint(keys):
                proven.append((read_at, *partition))
                result.removed += len(keys)
            else:
                result.kept += len(keys)
        if delete:
            keyspace.for_each(f"DELETE FROM {full_name(stored)} USING TIMESTAMP ? {in_partition}", proven)
    return result


def _select_keys(table: DiaTable, stored: Any) -> str:
    return f"SELECT {', '.join(map(protect_name, table.key))} FROM {full_name(stored)}"


def _batched(rows: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(rows)
    return iter(lambda: list(islice(remaining, size)), [])


def _read_range(keyspace: Keyspace) -> PeriodRange:
    return PeriodRange.model_validate_json(keyspace.metadata()[PeriodRange.metadataTimePartitionKey])


def _write_range(keyspace: Keyspace, start: int, end: int) -> None:
    keyspace.for_each(
        f"INSERT INTO {full_name(keyspace.tables['metadata'])} (meta_part, name, value) VALUES (0, ?, ?)",
        [(PeriodRange.metadataTimePartitionKey, PeriodRange(start=start, end=end).model_dump_json())],
    )
