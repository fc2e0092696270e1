"""Changing an APDB in Cassandra. Nothing here is atomic, so all of it can be repeated."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from uuid import uuid4

from cassandra.metadata import protect_name
from lsst.dax.apdb.cassandra.partitioner import Partitioner

from consdb_pipelines.prompt_products.apdb.edits import RECORD_COLUMNS, Batch, Change
from consdb_pipelines.prompt_products.apdb.keyspace import Keyspace, full_name
from consdb_pipelines.prompt_products.apdb.source import CHUNKS_TABLE, UPDATES_TABLE
from consdb_pipelines.prompt_products.chunks import tai_now
from consdb_pipelines.prompt_products.ppdb.records import CLOSE
from consdb_pipelines.prompt_products.tables import OBJECT_ID, START

_KEYS_A_QUERY = 100
_LAST, _LAST_PARTITIONS = "DiaObjectLast", "DiaObjectLastToPartition"

# A change, the values of its row's primary key, and the cells that were asked for.
_Found = tuple[Change, tuple[Any, ...], tuple[Any, ...]]


class CassandraEditor:
    def __init__(self, keyspace: Keyspace) -> None:
        self._keyspace, self._partitioner = keyspace, Partitioner(keyspace.config)

    def apply(self, batch: Batch) -> None:
        self._announce(batch)
        if batch.kind == CLOSE:
            self._close(batch)
        else:
            # An UPDATE of a row that has expired would create one, so each is looked for first.
            assignments = ", ".join(f"{protect_name(name)} = ?" for name in batch.columns)
            for table, found in self._sources(batch):
                self._keyspace.for_each(
                    f"UPDATE {full_name(table)} SET {assignments} WHERE {_by_key(table)}",
                    ((*batch.new_cells(change).values(), *key) for change, key, _ in found),
                )
        config = self._keyspace.config
        sub_chunk = batch.changes[0].position % config.replica_sub_chunk_count
        self._keyspace.write_to_one_partition(
            f"INSERT INTO {full_name(self._keyspace.tables[UPDATES_TABLE])}"
            f" ({', '.join(RECORD_COLUMNS)}, apdb_replica_subchunk) VALUES (?, ?, ?, ?, ?, ?)",
            [(*record, sub_chunk) for record in batch.records(config.replica_chunk_seconds)],
        )
        self._announce(batch)

    def cells(self, batch: Batch) -> dict[int, tuple[Any, ...]]:
        if batch.kind == CLOSE:
            still_open = {change.position for change, _, _ in self._open_objects(batch)}
            return {change.position: (change.position not in still_open,) for change in batch.changes}
        return {change.position: cells for _, found in self._sources(batch) for change, _, cells in found}

    def _announce(self, batch: Batch) -> None:
        """Before the records, so that none is orphaned, and after, so that replication reads them all."""
        self._keyspace.for_each(
            f"INSERT INTO {full_name(self._keyspace.tables[CHUNKS_TABLE])}"
            " (partition, apdb_replica_chunk, last_update_time, unique_id, has_subchunks)"
            " VALUES (0, ?, ?, ?, true)",
            [(batch.chunk_id(self._keyspace.config.replica_chunk_seconds), tai_now(), uuid4())],
        )

    def _close(self, batch: Batch) -> None:
        # The tombstones spare a version that is written after the look-up.
        dated = f"USING TIMESTAMP {time.time_ns() // 1000}"
        keys = [key for _, key, _ in self._open_objects(batch)]
        last, partitions = self._keyspace.tables[_LAST], self._keyspace.tables[_LAST_PARTITIONS]
        self._keyspace.for_each(f"DELETE FROM {full_name(last)} {dated} WHERE {_by_key(last)}", keys)
        self._keyspace.for_each(
            f'DELETE FROM {full_name(partitions)} {dated} WHERE "{OBJECT_ID}" IN ?',
            _in_groups([object_id for _, object_id in keys]),
        )

    def _open_objects(self, batch: Batch) -> list[_Found]:
        """An object may have moved to another partition since the PPDB's copy of it."""
        partitions = full_name(self._keyspace.tables[_LAST_PARTITIONS])
        results = self._keyspace.for_each(
            f'SELECT "{OBJECT_ID}", apdb_part FROM {partitions} WHERE "{OBJECT_ID}" IN ?',
            _in_groups([change.target_id for change in batch.changes]),
        )
        pixels = dict(row for rows in results for row in rows)
        keys = [
            (change, (pixels.get(change.target_id) or self._pixel(change), change.target_id))
            for change in batch.changes
        ]
        found = self._look_up(self._keyspace.tables[_LAST], [START], keys)
        return [(change, key, cells) for change, key, cells in found if (cells[0] or 0) <= batch.mjd]

    def _sources(self, batch: Batch) -> Iterator[tuple[Any, list[_Found]]]:
        by_period = self._keyspace.config.partitioning.time_partition_tables
        keys = defaultdict(list)
        for change in batch.changes:
            period = self._partitioner.time_partition(change.midpoint or 0)
            name = f"{batch.table.name}_{period}" if by_period else batch.table.name
            partition = (self._pixel(change),) if by_period else (self._pixel(change), period)
            keys[name].append((change, (*partition, *batch.key_of(change).values())))
        for name in keys.keys() & self._keyspace.tables.keys():
            table = self._keyspace.tables[name]
            yield table, self._look_up(table, batch.columns, keys[name])

    def _pixel(self, change: Change) -> int:
        return self._partitioner.pixel(change.ra, change.dec)

    def _look_up(
        self, table: Any, columns: Sequence[str], keys: Sequence[tuple[Change, tuple[Any, ...]]]
    ) -> list[_Found]:
        """The driver's cost is per request, so the rows of one partition are asked for together."""
        split, names = len(table.partition_key), [protect_name(column.name) for column in table.primary_key]
        wanted = defaultdict(list)
        for _, key in keys:
            wanted[key[:split]].append(key[split:])
        results = self._keyspace.for_each(
            f"SELECT {', '.join([*names, *map(protect_name, columns)])} FROM {full_name(table)}"
            f" WHERE {' = ? AND '.join(names[:split])} = ? AND ({', '.join(names[split:])}) IN ?",
            ((*partition, *group) for partition, rows in wanted.items() for group in _in_groups(rows)),
        )
        cells = {row[: len(names)]: row[len(names) :] for rows in results for row in rows}
        return [(change, key, cells[key]) for change, key in keys if key in cells]


def _by_key(table: Any) -> str:
    return " AND ".join(f"{protect_name(column.name)} = ?" for column in table.primary_key)


def _in_groups(values: Sequence[Any]) -> list[tuple[Sequence[Any]]]:
    """As the one parameter of each of several queries."""
    return [(values[start : start + _KEYS_A_QUERY],) for start in range(0, len(values), _KEYS_A_QUERY)]
