"""Laying out a night's exposures side by side, with a lane for their types and one for each rule."""

from collections.abc import Iterator, Sequence
from itertools import count, groupby
from typing import NamedTuple

from consdb_pipelines.consdb.checking import Report, Violation
from consdb_pipelines.consdb.rules import CALIBRATION, ON_SKY, ON_SKY_SCIENCE

_MAX_TICKS = 14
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
        self._seq_nums, self._img_types = list(report.img_types), list(report.img_types.values())
        self._share = 100 / max(report.exposures, 1)

    def types(self) -> Iterator[Stretch]:
        return self._stretches([_kind(img_type) for img_type in self._img_types])

    def lane(self, violations: Sequence[Violation]) -> list[Stretch]:
        """Known gaps first, so that violations are drawn over them."""
        looks = {violation.seq_num: "known" if violation.acknowledged else "bad" for violation in violations}
        stretches = self._stretches([looks.get(seq_num, "") for seq_num in self._seq_nums])
        return sorted(stretches, key=lambda stretch: stretch.look == "bad")

    def columns(self) -> Iterator[Stretch]:
        """One for each exposure, whose look is its type."""
        for place, img_type in enumerate(self._img_types):
            yield self._stretch(place, place, img_type or "no img_type")

    def ticks(self) -> list[Stretch]:
        """At round places, which are round seq_nums unless the night has gaps."""
        steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
        step = next(step for step in steps if step * _MAX_TICKS >= len(self._seq_nums))
        return list(self.columns())[step - 1 :: step]

    def _stretches(self, looks: Sequence[str]) -> Iterator[Stretch]:
        for look, group in groupby(range(len(looks)), looks.__getitem__):
            if look:
                places = list(group)
                yield self._stretch(places[0], places[-1], look)

    def _stretch(self, first: int, last: int, look: str) -> Stretch:
        start, width = round(first * self._share, 3), round((last - first + 1) * self._share, 3)
        return Stretch(start, width, look, self._seq_nums[first], self._seq_nums[last])


def _kind(img_type: str | None) -> str:
    kinds = {"science": ON_SKY_SCIENCE, "sky": ON_SKY, "calibration": CALIBRATION}
    return next((kind for kind, types in kinds.items() if img_type in types), "other")
