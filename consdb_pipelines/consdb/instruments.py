"""The two instruments, and the names and roles of their detectors."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from consdb_pipelines.consdb.ranges import runs
from consdb_pipelines.errors import UsageError

_CORNER_RAFTS = ("R00", "R04", "R40", "R44")
_SCIENCE_RAFTS = [f"R{i}{j}" for i in range(5) for j in range(5) if f"R{i}{j}" not in _CORNER_RAFTS]
_LSSTCAM_SENSORS = (
    *(f"{raft}_S{a}{b}" for raft in _SCIENCE_RAFTS for a in range(3) for b in range(3)),
    *(f"{raft}_{sensor}" for raft in _CORNER_RAFTS for sensor in ("SG0", "SG1", "SW0", "SW1")),
)


def _lsstcam_detectors(*endings: str) -> frozenset[int]:
    return frozenset(number for number, name in enumerate(_LSSTCAM_SENSORS) if name.endswith(endings))


GUIDERS = _lsstcam_detectors("SG0", "SG1")
WAVEFRONT = _lsstcam_detectors("SW0", "SW1")
SCIENCE = frozenset(range(len(_LSSTCAM_SENSORS))) - GUIDERS - WAVEFRONT
IMAGING = SCIENCE | WAVEFRONT
# Each pair of wavefront sensors is measured together, under the number of its extra-focal half.
MEASURED = SCIENCE | _lsstcam_detectors("SW0")


@dataclass(frozen=True, eq=False)
class Instrument:
    name: str
    header_service: str
    camera_code: str
    sensors: tuple[str, ...] = field(repr=False)  # by detector number

    @property
    def schema(self) -> str:
        return f"cdb_{self.name}"

    @cached_property
    def detectors(self) -> frozenset[int]:
        return frozenset(range(len(self.sensors)))

    def describe_detectors(self, detectors: Iterable[int]) -> str:
        """As in `90-98 (R22_S00 to R22_S22), 191 (R00_SW0)`."""
        numbers = set(detectors)
        real = numbers & self.detectors
        parts = []
        for first, last in sorted(runs(real) + runs(numbers - real)):
            ends = sorted({first, last})
            names = " to ".join(self.sensors[end] for end in ends) if first in real else "no such detector"
            parts.append(f"{'-'.join(map(str, ends))} ({names})")
        return ", ".join(parts)


LSSTCAM = Instrument("lsstcam", "MTHeaderService", "MC", _LSSTCAM_SENSORS)
LATISS = Instrument("latiss", "ATHeaderService", "AT", ("R00_S00",))
INSTRUMENTS = {instrument.name: instrument for instrument in (LSSTCAM, LATISS)}


def selected_instruments() -> list[Instrument]:
    """Those that INSTRUMENTS lists, each once, or all of them when it is unset."""
    listed = os.environ.get("INSTRUMENTS")
    if listed is None:
        return list(INSTRUMENTS.values())
    names = dict.fromkeys(name.strip().lower() for name in listed.split(";") if name.strip())
    remedy = f"unset it, or list some of {';'.join(INSTRUMENTS)} with semicolons between"
    if not names:
        raise UsageError(f"INSTRUMENTS names no instrument: {remedy}")
    if unknown := [name for name in names if name not in INSTRUMENTS]:
        raise UsageError(f"INSTRUMENTS names an unknown instrument, {unknown[0]!r}: {remedy}")
    return [INSTRUMENTS[name] for name in names]
