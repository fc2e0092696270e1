"""The demo's four nights, and the faults planted in them."""

import shutil
from pathlib import Path

from consdb_pipelines import day_obs
from consdb_pipelines.consdb.instruments import LATISS, LSSTCAM
from consdb_pipelines.consdb.tables import (
    CCDEXPOSURE_QUICKLOOK,
    CCDVISIT1_QUICKLOOK,
    EXPOSURE_QUICKLOOK,
    VISIT1_QUICKLOOK,
)
from consdb_pipelines.local.simulated_night import SimulatedNight

NIGHTS = 4
# Files that have not arrived wait here, laid out as in `quicklook`.
LATE_FOLDER = "late"

_LSSTCAM_TYPES = ["bias", "dark", "flat", "cwfs", "cwfs", "acq"] + ["science"] * 18
_LATISS_TYPES = ["bias", "flat", "cwfs", "acq"] + ["science"] * 8
_RAFT_R22 = range(90, 99)


def ensure_nights(directory: Path) -> list[int]:
    """Write the nights that have just ended, unless the directory exists. Returns those it holds."""
    if not directory.exists():
        unfinished = directory.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        _write_nights(unfinished, day_obs.last_finished())
        unfinished.rename(directory)
    return [int(day) for day in (directory / "nights").read_text().split()]


def _write_nights(directory: Path, last: int) -> None:
    days = day_obs.span(day_obs.shift(last, 1 - NIGHTS), last)
    clean, late, damaged, faulty = (SimulatedNight(directory, LSSTCAM, day, _LSSTCAM_TYPES) for day in days)
    clean.write()
    _write_with_a_late_file(late, directory)
    _write_with_damaged_files(damaged)
    _write_with_processing_faults(faulty)

    # LATISS does not observe on the third night, and loses a mount analysis on the fourth.
    for day in (clean.day_obs, late.day_obs, faulty.day_obs):
        night = SimulatedNight(directory, LATISS, day, _LATISS_TYPES)
        if day == faulty.day_obs:
            night.rows[EXPOSURE_QUICKLOOK].remove((9,))
        night.write()
    (directory / "nights").write_text(" ".join(map(str, days)))


def _write_with_a_late_file(night: SimulatedNight, directory: Path) -> None:
    late_rows = {key for key in night.rows[CCDVISIT1_QUICKLOOK] if key[0] > 20}
    night.rows[CCDVISIT1_QUICKLOOK] -= late_rows
    night.write()
    path = night.write_quicklook(CCDVISIT1_QUICKLOOK, late_rows, part="dawn")
    waiting = directory / LATE_FOLDER / path.relative_to(night.quicklook_root)
    waiting.parent.mkdir(parents=True)
    path.rename(waiting)


def _write_with_damaged_files(night: SimulatedNight) -> None:
    night.write()
    header = night.write_header(12)
    lines = header.read_text().splitlines(keepends=True)
    header.write_text("".join(lines[:5000]))
    misspelt = night.quicklook_folder / f"{VISIT1_QUICKLOOK.name}.seeing.csv"
    misspelt.write_text("seq_num,psf_sigma_median,psf_sigma_meadian\n7,2.1,2.1\n")


def _write_with_processing_faults(night: SimulatedNight) -> None:
    measured = night.rows[CCDVISIT1_QUICKLOOK]
    measured -= {(seq_num, detector) for seq_num in range(14, 19) for detector in _RAFT_R22}
    # A wavefront row where a science row should be leaves the count right.
    measured ^= {(21, 40), (21, 192)}
    measured.add((1, 94))
    night.rows[CCDEXPOSURE_QUICKLOOK].add((8, 189))
    night.rows[VISIT1_QUICKLOOK].remove((10,))
    night.write()
    night.write_header(16, HUMIDITY=140)
    night.write_header(23, without=[198])
