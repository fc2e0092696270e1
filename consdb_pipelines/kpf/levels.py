"""The four levels of an observation, and the names of their files."""

import re
from datetime import UTC, datetime
from enum import StrEnum

from consdb_pipelines import day_obs
from consdb_pipelines.errors import UsageError

_OBS_ID = r"KP\.\d{8}\.\d{5}\.\d\d"
_OBS_ID_LENGTH = len("KP.20240422.28832.89")


class Level(StrEnum):
    L0 = "L0"
    D2 = "2D"  # names of columns and variables spell it as this member's name
    L1 = "L1"
    L2 = "L2"

    def file_name(self, obs_id: str) -> str:
        return f"{obs_id}.fits" if self is Level.L0 else f"{obs_id}_{self}.fits"


LEVELS = tuple(Level)
PRODUCTS = LEVELS[1:]
_FILE_NAMES = {level: re.compile(_OBS_ID + re.escape(level.file_name("")), re.ASCII) for level in LEVELS}


def obs_id_of(name: str, level: Level, folder: str) -> str | None:
    """The ObsID, if a file of that name belongs in this level's folder for a night."""
    return name[:_OBS_ID_LENGTH] if _FILE_NAMES[level].fullmatch(name) and name[3:11] == folder else None


def datecode_of_folder(name: str) -> int | None:
    try:
        datecode = day_obs.parse(name)
    except UsageError:
        return None
    return datecode if str(datecode) == name else None


def datecode_at(moment: datetime | None = None) -> int:
    """A datecode is the UT date, which in Hawaii changes in the afternoon."""
    return day_obs.from_date((moment or datetime.now(UTC)).astimezone(UTC).date())
