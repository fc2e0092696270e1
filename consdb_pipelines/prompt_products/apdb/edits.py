"""Changes to an APDB's rows, each with the update record that takes it to the PPDB.

Upstream's calls write no record for a re-association, and on Cassandra lose the others' if they crash.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from consdb_pipelines.prompt_products.chunks import to_mjd
from consdb_pipelines.prompt_products.ppdb.records import CLOSE, TO_SS_OBJECT, WITHDRAW_FORCED_SOURCE
from consdb_pipelines.prompt_products.tables import (
    COUNT,
    DIA_FORCED_SOURCE,
    DIA_OBJECT,
    DIA_SOURCE,
    END,
    MIDPOINT,
    OBJECT_ID,
    DiaTable,
)

RECORD_COLUMNS = (
    "apdb_replica_chunk",
    "update_time_ns",
    "update_order",
    "update_unique_id",
    "update_payload",
)
_EFFECTS = {
    TO_SS_OBJECT: (DIA_SOURCE, (OBJECT_ID, "ssObjectId", "ssObjectReassocTimeMjdTai")),
    WITHDRAW_FORCED_SOURCE: (DIA_FORCED_SOURCE, ("timeWithdrawnMjdTai",)),
    CLOSE: (DIA_OBJECT, ("closed",)),
}


class Change(NamedTuple):
    position: int
    target_id: int
    visit: int | None
    detector: int | None
    new_id: int | None
    ra: float
    dec: float
    midpoint: float | None


@dataclass(frozen=True)
class Batch:
    """Changes of one kind. A close is for the version that was current at `time_ns`."""

    kind: str
    time_ns: int
    unique_id: UUID
    changes: list[Change]

    @cached_property
    def table(self) -> DiaTable:
        return _EFFECTS[self.kind][0]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Those that it sets. The last is true or not NULL once it has."""
        return _EFFECTS[self.kind][1]

    @cached_property
    def mjd(self) -> float:
        return to_mjd(self.time_ns / 1e9)

    @cached_property
    def key_names(self) -> tuple[str, ...]:
        return (OBJECT_ID,) if self.kind == CLOSE else self.table.key

    def key_of(self, change: Change) -> dict[str, Any]:
        return dict(zip(self.key_names, change[1:4], strict=False))

    def new_cells(self, change: Change) -> dict[str, Any]:
        if self.kind == CLOSE:
            return {END: self.mjd}
        values = (None, change.new_id, self.mjd) if self.kind == TO_SS_OBJECT else (self.mjd,)
        return dict(zip(self.columns, values, strict=True))

    def chunk_id(self, chunk_seconds: int) -> int:
        return self.time_ns // 10**9 // chunk_seconds * chunk_seconds

    def records(self, chunk_seconds: int) -> Iterator[tuple[object, ...]]:
        """Values of RECORD_COLUMNS."""
        chunk = self.chunk_id(chunk_seconds)
        for change in self.changes:
            fields = self.key_of(change) | {"ra": change.ra, "dec": change.dec} | self.new_cells(change)
            fields |= {COUNT: None} if self.kind == CLOSE else {MIDPOINT: change.midpoint}
            if self.kind == TO_SS_OBJECT:
                del fields[OBJECT_ID]
            yield (
                chunk,
                self.time_ns,
                change.position,
                self.unique_id,
                json.dumps(fields | {"update_type": self.kind}),
            )


class Editor(Protocol):
    def apply(self, batch: Batch) -> None:
        """Idempotent. A row that has expired gets only its record."""

    def cells(self, batch: Batch) -> dict[int, tuple[Any, ...]]:
        """The present values of the batch's columns, by position, for the rows that exist."""
