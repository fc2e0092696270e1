"""What is on disk: night folders, and the size and time of their files."""

import os
import stat
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf import levels
from consdb_pipelines.kpf.levels import Level
from consdb_pipelines.kpf.settings import ROOT_VARIABLES, Roots

# The stamp of a name that is listed and cannot be followed, such as a link to a lost mount.
UNREACHABLE = "unreachable"


@dataclass
class Folder:
    """One level of one night. A stamp is a file's size and mtime, as `bytes@nanoseconds`."""

    stamps: dict[str, str] = field(default_factory=dict)
    files: int = 0
    strays: int = 0
    error: str | None = None  # why it could not be listed, unless it is simply not there


def list_folder(root: Path, level: Level, datecode: int, only: Container[str] | None = None) -> Folder:
    """With `only`, the files of other ObsIDs are just counted."""
    folder, night = Folder(), str(datecode)
    try:
        descriptor = os.open(root / night, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        return folder
    except OSError as error:
        return Folder(error=error.strerror)
    try:
        with os.scandir(descriptor) as entries:
            for entry in entries:
                obs_id = levels.obs_id_of(entry.name, level, night)
                if not obs_id or not (entry.is_file(follow_symlinks=False) or entry.is_symlink()):
                    folder.strays += 1
                    continue
                folder.files += 1
                if only is None or obs_id in only:
                    folder.stamps[obs_id] = _stamp(entry)
    except OSError as error:
        return Folder(error=error.strerror)
    finally:
        os.close(descriptor)
    return folder


def _stamp(entry: os.DirEntry[str]) -> str:
    try:
        status = entry.stat()
    except OSError:
        return UNREACHABLE
    return f"{status.st_size}@{status.st_mtime_ns}" if stat.S_ISREG(status.st_mode) else UNREACHABLE


def modified_at(stamp: str) -> float:
    return int(stamp.partition("@")[2] or 0) / 1e9


def list_root(root: Path) -> tuple[set[int], int]:
    """The datecodes of a level's night folders, and how many other things are there."""
    nights, strays = set(), 0
    # Each night that the database knows reports for itself that its folder is out of reach.
    with suppress(OSError), os.scandir(root) as entries:
        for entry in entries:
            if (datecode := levels.datecode_of_folder(entry.name)) and not entry.is_file(
                follow_symlinks=False
            ):
                nights.add(datecode)
            else:
                strays += 1
    return nights, strays


def require_l0_root(roots: Roots) -> None:
    """A mistyped root must not look like nights without files."""
    try:
        os.scandir(roots[Level.L0]).close()
    except OSError as error:
        raise CannotRunError(
            f"cannot list {roots[Level.L0]}: {error.strerror}. "
            f"Check KPF_DATA_ROOT or {ROOT_VARIABLES[Level.L0]}, and any mount"
        ) from None
