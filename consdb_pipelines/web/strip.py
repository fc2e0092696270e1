"""Laying out a night's exposures side by side, with a lane for their types and one for each rule."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from consdb_pipelines.consdb.checking import Report, Violation
from consdb_pipelines.consdb.rules import CALIBRATION, ON_SKY, ON_SKY_SCIENCE

_TICKS = 12
KINDS = {
    "science": "science, acq",
    "sky": "other on-sky",
    "calibration": "bias, dark, flat",
    "other": "other",
}


class Stretch(NamedTuple):
    """Neighbours that look alike. Lengths are percentages of the lane."""

    start: float
    width: float
    look: str
    first: int
    last: int


class Strip:
    """Each exposure has an equal share, so that one wild seq_num cannot squeeze the others."""

    def __init__(self, report: Report) -> None:
        self._exposures = report.inventory
        self._share = 100 / max(report.exposures, 1)

    def types(self) -> Iterator[Stretch]:
        return self._stretches([_kind(exposure.img_type) for exposure in self._exposures])

    def lane(self, violations: Sequence[Violation]) -> Iterator[Stretch]:
        looks = {violation.seq_num: "known" if violation.acknowledged else "bad" for violation in violations}
        return self._stretches([looks.get(exposure.seq_num, "") for exposure in self._exposures])

    def columns(self) -> Iterator[Stretch]:
        """One for each exposure, whose look is its type."""
        for place, exposure in enumerate(self._exposures):
            yield self._stretch(place, place, exposure.img_type or "no img_type")

    def ticks(self) -> list[Stretch]:
        return list(self.columns())[:: len(self._exposures) // _TICKS + 1]

    def _stretches(self, looks: Sequence[str]) -> Iterator[Stretch]:
        for look, group in groupby(range(len(looks)), looks.__getitem__):
            if look:
                places = list(group)
                yield self._stretch(places[0], places[-1], look)

    def _stretch(self, first: int, last: int, look: str) -> Stretch:
        start, width = round(first * self._share, 3), round((last - first + 1) * self._share, 3)
        return Stretch(start, width, look, self._exposures[first].seq_num, self._exposures[last].seq_num)


def _kind(img_type: str | None) -> str:
    kinds = {"science": ON_SKY_SCIENCE, "sky": ON_SKY, "calibration": CALIBRATION}
    return next((kind for kind, types in kinds.items() if img_type in types), "other")
