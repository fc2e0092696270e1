"""Rubin's exposure names, and the integer ids made from them."""

import re
from dataclasses import dataclass
from datetime import date

from consdb_pipelines import day_obs

CONTROLLERS = "OCHPQS"
SIMULATING_CONTROLLERS = "HPQS"
# After these nights a controller shares the numbering of O, and its ids have no offset.
_LAST_DAY_WITH_OFFSET = {"C": 20231004, "P": 20250417, "Q": 20250417, "S": 20250417}

# The fields that are packed into a ccdexposure_id.
_FIRST_DAY = date(2010, 1, 1)
_DAYS, _SEQ_NUMS, _DETECTORS = 16384, 32768, 256

_NAME = re.compile(r"([A-Z]{2})_([A-Z])_(\d{8})_(\d{6})", re.ASCII)


def plain_exposure_id(day: int, seq_num: int) -> int:
    return day * 100_000 + seq_num


@dataclass(frozen=True)
class ExposureName:
    """An OBSID, such as `MC_O_20250415_000060`."""

    camera_code: str
    controller: str
    day_obs: int
    seq_num: int

    @classmethod
    def parse(cls, text: str) -> "ExposureName":
        """Raises ValueError for a name that is malformed or has no valid ids."""
        match = _NAME.fullmatch(text)
        if not match:
            raise ValueError(f"{text!r} is not an exposure name like MC_O_20250415_000060")
        name = cls(match[1], match[2], day_obs.parse(match[3]), int(match[4]))
        if name.controller not in CONTROLLERS:
            raise ValueError(f"controller {name.controller} is none of {', '.join(CONTROLLERS)}")
        if name.seq_num >= _SEQ_NUMS:
            raise ValueError(
                f"seq_num {name.seq_num} does not fit a ccdexposure_id, whose last is {_SEQ_NUMS - 1}"
            )
        if not 0 <= name._day_index < _DAYS:
            raise ValueError(
                f"day_obs {name.day_obs} does not fit a ccdexposure_id, which covers 2010 to 2054"
            )
        return name

    def __str__(self) -> str:
        return f"{self.camera_code}_{self.controller}_{self.day_obs}_{self.seq_num:06d}"

    @property
    def exposure_id(self) -> int:
        return plain_exposure_id(self.day_obs + self._controller_offset * 10_000_000, self.seq_num)

    @property
    def first_ccdexposure_id(self) -> int:
        """That of detector 0. Add the detector number for the others."""
        return ((self._controller_offset * _DAYS + self._day_index) * _SEQ_NUMS + self.seq_num) * _DETECTORS

    @property
    def _day_index(self) -> int:
        return (day_obs.to_date(self.day_obs) - _FIRST_DAY).days

    @property
    def _controller_offset(self) -> int:
        if self.day_obs > _LAST_DAY_WITH_OFFSET.get(self.controller, self.day_obs):
            return 0
        return CONTROLLERS.index(self.controller)
