"""The TSDB's settings. Those of the database have the names and defaults that Keck uses."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from consdb_pipelines import settings
from consdb_pipelines.errors import CannotRunError, UsageError
from consdb_pipelines.kpf.levels import LEVELS, Level
from consdb_pipelines.settings import Database, DatabaseVariables

Roots: TypeAlias = Mapping[Level, Path]

DEFAULT_DATA_ROOT = "/data/kpf"
# KPF's first light.
DEFAULT_FIRST_DATECODE = 20221109
ROOT_VARIABLES = {level: f"KPF_{level}_ROOT" for level in LEVELS}

_DEFAULTS = {"TSDBSERVER": "127.0.0.1", "TSDBPORT": "6127", "TSDBNAME": "timeseriesopsdb"}
_DATABASE = DatabaseVariables("TSDBSERVER", "TSDBPORT", "TSDBUSER", "TSDBPASS", "TSDBNAME", _DEFAULTS)
_RECIPE = "nice -n 15 kpf --ncpu {{ncpu}} --reprocess {}/ -c configs/{}.cfg -r recipes/kpf_drp.recipe"
DEFAULT_MAIN_RECIPE = _RECIPE.format("{L0}", "kpf_drp")
DEFAULT_DRIFT_RECIPE = _RECIPE.format("{L1}", "kpf_drp_do_only_drift")


@dataclass(frozen=True)
class Recipes:
    """Argument lists, whose placeholders are not yet filled in, and the folder in which they run."""

    main: list[str]
    drift: list[str]
    directory: Path


def is_configured() -> bool:
    return settings.text("TSDBUSER") is not None


def database() -> Database:
    return _DATABASE.read("the TSDB")


def environment(tsdb: Database, data_root: Path) -> dict[str, str]:
    """The variables that name this database and root, and override any level's own root."""
    return {
        **_DATABASE.naming(tsdb),
        "KPF_DATA_ROOT": str(data_root),
        **dict.fromkeys(ROOT_VARIABLES.values(), ""),
    }


def roots() -> Roots:
    """For each level, the folder that holds its night folders."""
    above = _path("KPF_DATA_ROOT", DEFAULT_DATA_ROOT)
    return {level: _path(variable, above / level) for level, variable in ROOT_VARIABLES.items()}


def absolute_paths() -> dict[str, str]:
    """The variables that name the same folders for a process that works in another directory."""
    folders = {variable: str(roots()[level]) for level, variable in ROOT_VARIABLES.items()}
    return folders | {"KPF_RECIPE_DIR": str(recipes().directory)}


def first_datecode() -> int:
    return settings.day("KPF_FIRST_DATECODE") or DEFAULT_FIRST_DATECODE


def poll_seconds() -> float:
    """Zero means that the watcher relies on events."""
    return settings.duration("KPF_POLL_SECONDS", 0)


def recipes() -> Recipes:
    return Recipes(
        _arguments("KPF_MAIN_RECIPE", DEFAULT_MAIN_RECIPE),
        _arguments("KPF_DRIFT_RECIPE", DEFAULT_DRIFT_RECIPE),
        _path("KPF_RECIPE_DIR", "."),
    )


def _path(variable: str, default: str | Path) -> Path:
    value = settings.text(variable) or str(default)
    if "://" in value:
        raise CannotRunError(f"{variable} must be a folder, not a URL")
    return Path(value).expanduser().absolute()


def _arguments(variable: str, default: str) -> list[str]:
    try:
        return shlex.split(settings.text(variable) or default)
    except ValueError as error:
        raise UsageError(f"{variable} cannot be split into arguments: {error}") from None
