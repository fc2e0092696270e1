"""Simulated alert production, written through lsst-dax-apdb's own calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from astropy.time import Time
from astropy.utils import iers
from lsst.dax.apdb import Apdb, DiaForcedSourceId, DiaObjectId, DiaSourceId
from lsst.dax.apdb.apdbSchema import ApdbTables

# Above 2**53, where float64 cannot hold every integer.
FIRST_OBJECT_ID, FIRST_SOURCE_ID, FIRST_FORCED_ID = (2**60 + n * 2**57 + 1 for n in range(3))
_DETECTORS, _FIELD_DEGREES = 189, 3.5

_SET_BY_THE_APDB = ("validity", "timeWithdrawn", "ssObject", "parentDiaSourceId", "pixelId")


@dataclass(frozen=True)
class Visit:
    """Change the frames before storing to plant a fault."""

    time: Time
    objects: pd.DataFrame
    sources: pd.DataFrame
    forced_sources: pd.DataFrame

    def object_id(self, row: int) -> DiaObjectId:
        return DiaObjectId(**_fields(self.objects, row, "diaObjectId ra dec"))

    def source_id(self, row: int) -> DiaSourceId:
        return DiaSourceId(**_fields(self.sources, row, "diaSourceId ra dec midpointMjdTai"))

    def forced_source_id(self, row: int) -> DiaForcedSourceId:
        return DiaForcedSourceId(
            **_fields(self.forced_sources, row, "diaObjectId visit detector ra dec midpointMjdTai")
        )


class SimulatedSurvey:
    """Objects are numbered from 0, and keep their place on the sky."""

    def __init__(self, apdb: Apdb, seed: int = 0) -> None:
        iers.conf.auto_download = False
        self.apdb = apdb
        self._rng = np.random.default_rng(seed)
        self._visits = self._rows = 0

    def visit(
        self, tai_seconds: float, detected: Sequence[int], forced: Sequence[int] | None = None
    ) -> Visit:
        """An object and a source for each detection, and forced sources for those unless others are given."""
        time = Time(tai_seconds, format="unix_tai")
        seen, measured = (
            np.asarray(numbers, np.int64) for numbers in (detected, detected if forced is None else forced)
        )
        self._visits += 1
        mjd = float(time.tai.mjd)
        stamps = {
            "visit": self._visits,
            "midpointMjdTai": mjd,
            "timeProcessedMjdTai": mjd + 1e-3,
        }
        source_ids = FIRST_SOURCE_ID + self._rows + np.arange(len(seen))
        forced_ids = FIRST_FORCED_ID + self._rows + np.arange(len(measured))
        self._rows += max(len(seen), len(measured))
        return Visit(
            time,
            self._frame(ApdbTables.DiaObject, seen, lastDiaSourceMjdTai=mjd),
            self._frame(ApdbTables.DiaSource, seen, diaSourceId=source_ids, **stamps),
            self._frame(ApdbTables.DiaForcedSource, measured, diaForcedSourceId=forced_ids, **stamps),
        )

    def store(self, visit: Visit) -> Visit:
        self.apdb.store(visit.time, visit.objects.copy(), visit.sources.copy(), visit.forced_sources.copy())
        return visit

    def observe(
        self, tai_seconds: float, detected: Sequence[int], forced: Sequence[int] | None = None
    ) -> Visit:
        return self.store(self.visit(tai_seconds, detected, forced))

    def _frame(self, table: ApdbTables, objects: Any, **given: object) -> pd.DataFrame:
        size, rng = len(objects), self._rng
        # Rows of 1,000 objects, which an irrational step spreads evenly over the field.
        across, up = objects % 1000 / 1000, objects // 1000 * 0.5**0.5 % 1
        position = {"ra": 150 + across * _FIELD_DEGREES, "dec": -30 + up * _FIELD_DEGREES}
        if "visit" in given:
            position["detector"] = (across * _DETECTORS).astype(np.int16)
        cells = {"diaObjectId": FIRST_OBJECT_ID + objects, **position, **given}
        definition = self.apdb.tableDef(table)
        assert definition
        for column in definition.columns:
            kind = column.datatype.name
            if column.name in cells or column.name.startswith(_SET_BY_THE_APDB):
                continue
            if kind in ("float", "double"):
                values = rng.normal(500, 100, size).astype(np.float32 if kind == "float" else np.float64)
                cells[column.name] = np.where(column.nullable & (rng.random(size) < 0.05), np.nan, values)
            elif kind == "boolean":
                cells[column.name] = rng.random(size) < 0.2
            elif kind in ("char", "string"):
                cells[column.name] = rng.choice(list("ugrizy"), size)
            else:
                cells[column.name] = rng.integers(1, 90, size)
        return pd.DataFrame(cells)


def _fields(frame: pd.DataFrame, row: int, names: str) -> dict[str, Any]:
    return {name: frame[name].iloc[row].item() for name in names.split()}
