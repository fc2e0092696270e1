"""Simulated results of Solar System Processing, as a drop."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from consdb_pipelines import postgres
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.solar_system.drop import MANIFEST

FIRST_SS_OBJECT_ID = 2**61 + 1
_NUMPY_TYPES = {"float4": np.float32, "float8": np.float64, "int2": np.int16, "int4": np.int32}


class SimulatedCatalogues:
    """Asteroids are numbered from 0, and each has an orbit and an SSObject."""

    def __init__(self, ppdb: Ppdb, seed: int = 0) -> None:
        self._ppdb, self._rng = ppdb, np.random.default_rng(seed)

    def orbits(self, asteroids: Sequence[int]) -> pa.Table:
        numbers = np.asarray(asteroids, np.int32)
        return self._table(
            "mpc_orbits",
            id=numbers + 1,
            designation=_named("2026 A", numbers),
            packed_primary_provisional_designation=_named("K26A", numbers),
            unpacked_primary_provisional_designation=_named("2026 A", numbers),
        )

    def objects(self, asteroids: Sequence[int]) -> pa.Table:
        return self._table("SSObject", **_references(asteroids))

    def sources(self, source_ids: Sequence[int], asteroids: Sequence[int]) -> pa.Table:
        return self._table("SSSource", diaSourceId=np.asarray(source_ids, np.int64), **_references(asteroids))

    def _table(self, name: str, **given: Any) -> pa.Table:
        size = len(given["designation"])
        columns = self._ppdb.table_named(name).columns
        return pa.table({n: given[n] if n in given else self._values(c, size) for n, c in columns.items()})

    def _values(self, column: postgres.Column, size: int) -> pa.Array:
        blank = column.nullable & (self._rng.random(size) < 0.1)
        if column.type in _NUMPY_TYPES:
            return pa.array(self._rng.uniform(0, 360, size).astype(_NUMPY_TYPES[column.type]), mask=blank)
        if column.type == "timestamptz":
            moments = self._rng.integers(1_700_000_000_000_000, 1_770_000_000_000_000, size)
            return pa.array(moments, pa.timestamp("us", "UTC"), mask=blank)
        return pa.array(self._rng.random(size) < 0.1, mask=blank) if column.type == "bool" else pa.nulls(size)


def write_drop(directory: Path, night: int, tables: Mapping[str, pa.Table]) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        parquet.write_table(table, directory / f"{name}.parquet", write_page_checksum=True)
    return finish_drop(directory, night)


def finish_drop(directory: Path, night: int) -> Path:
    rows = {path.name: parquet.read_metadata(path).num_rows for path in directory.glob("*.parquet")}
    (directory / MANIFEST).write_text(json.dumps({"day_obs": night, "rows": rows}, indent=1))
    return directory


def _references(asteroids: Sequence[int]) -> dict[str, Any]:
    numbers = np.asarray(asteroids, np.int64)
    return {"ssObjectId": FIRST_SS_OBJECT_ID + numbers, "designation": _named("2026 A", numbers)}


def _named(prefix: str, numbers: Any) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")
