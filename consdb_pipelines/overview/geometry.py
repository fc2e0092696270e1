"""Where LSSTCam's sensors nominally lie, in millimetres from the axis, with y upwards."""

from typing import NamedTuple

RAFT_PITCH, SENSOR_PITCH = 127.0, 42.25
SENSOR_SIDE = 40.0

# A corner raft's sensors lie in the three places nearest the axis. These are R44's; the others are turned.
_INNER, _OUTER = 2 * RAFT_PITCH - SENSOR_PITCH, 2 * RAFT_PITCH
_HALF_OFFSET = SENSOR_PITCH / 4
_CORNER_SENSORS = {
    "SG0": complex(_INNER, _OUTER),
    "SG1": complex(_OUTER, _INNER),
    "SW0": complex(_INNER, _INNER - _HALF_OFFSET),
    "SW1": complex(_INNER, _INNER + _HALF_OFFSET),
}
_TURNS = {"R44": 1 + 0j, "R40": 1j, "R00": -1 + 0j, "R04": -1j}


class Place(NamedTuple):
    x: float
    y: float
    width: float = SENSOR_SIDE
    height: float = SENSOR_SIDE


def raft_centre(raft: str) -> tuple[float, float]:
    return RAFT_PITCH * (int(raft[2]) - 2), RAFT_PITCH * (int(raft[1]) - 2)


def is_corner(raft: str) -> bool:
    return raft in _TURNS


def place_of(name: str) -> Place:
    """The centre and size of a sensor such as `R22_S11`."""
    raft, sensor = name.split("_")
    if not is_corner(raft):
        x, y = raft_centre(raft)
        return Place(x + SENSOR_PITCH * (int(sensor[2]) - 1), y + SENSOR_PITCH * (int(sensor[1]) - 1))
    centre = _CORNER_SENSORS[sensor] * _TURNS[raft]
    size = complex(SENSOR_SIDE, SENSOR_SIDE / 2 if sensor.startswith("SW") else SENSOR_SIDE) * _TURNS[raft]
    return Place(centre.real, centre.imag, abs(size.real), abs(size.imag))
