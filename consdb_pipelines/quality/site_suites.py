"""A site's own suites: `$QUALITY_SUITE_ROOT/<scope>/<table>[.<part>].{json,yaml,yml}`."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ryaml

from consdb_pipelines import settings
from consdb_pipelines.consdb.instruments import INSTRUMENTS
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.quality.checks import SITE
from consdb_pipelines.quality.expectations import Expectation
from consdb_pipelines.quality.frames import Rows
from consdb_pipelines.wording import one_line

SCOPES = (*INSTRUMENTS, "ppdb", "kpf")
MAX_FILE_BYTES = 1 << 20

RowsOf = Callable[[str], Rows]

_PARSERS: dict[str, Callable[[str], Any]] = {".json": json.loads, ".yaml": ryaml.loads, ".yml": ryaml.loads}
# The library saves these beside `type` and `kwargs`.
_FIELDS = ("type", "kwargs", "description", "meta", "notes", "id", "severity", "rendered_content")
_SET_BY_US = ("result_format", "meta")


@dataclass(frozen=True)
class SuiteFile:
    path: Path
    table: str

    @property
    def name(self) -> str:
        return self.path.name

    def expectations(self) -> list[Expectation]:
        try:
            if self.path.stat().st_size > MAX_FILE_BYTES:
                raise BadFileError(f"is larger than {MAX_FILE_BYTES:,} bytes")
            suite = _PARSERS[self.path.suffix.lower()](self.path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, RecursionError, ryaml.InvalidYamlError) as error:
            raise BadFileError(f"cannot be read: {one_line(error)}") from None
        entries = suite.get("expectations") if isinstance(suite, dict) else None
        if not (entries and isinstance(entries, list)):
            raise BadFileError("has no list of `expectations`")
        return [self._expectation(number, entry) for number, entry in enumerate(entries, start=1)]

    def _expectation(self, number: int, entry: object) -> Expectation:
        if not (
            isinstance(entry, dict)
            and isinstance(kind := entry.get("type"), str)
            and isinstance(kwargs := entry.get("kwargs"), dict)
        ):
            raise BadFileError(f"expectation {number} needs a `type`, and a mapping of `kwargs`")
        if unknown := [name for name in entry if name not in _FIELDS]:
            raise BadFileError(
                f"expectation {number} has the unknown field {unknown[0]}: is it one of `kwargs`?"
            )
        columns = ", ".join(str(value) for name, value in kwargs.items() if str(name).startswith("column"))
        label = entry.get("description") or f"{kind}({columns})"
        kwargs = {name: value for name, value in kwargs.items() if name not in _SET_BY_US}
        return Expectation(SITE, f"{self.name}: {label}", kind, kwargs, kwargs.get("column"))


def find(scope: str, tables: Sequence[str]) -> tuple[list[SuiteFile], list[str]]:
    """This scope's suites, and a complaint about each file that looks like a suite but will never be run."""
    if not (setting := settings.quality_suite_root()):
        return [], []
    root, files, strays = Path(setting), [], []
    spellings = {table.lower(): table for table in tables}
    try:
        for entry in _visible(root):
            if entry.name == scope and entry.is_dir():
                for path in _visible(entry):
                    table = spellings.get(path.name.lower().partition(".")[0])
                    if table and path.suffix.lower() in _PARSERS:
                        files.append(SuiteFile(path, table))
                    elif table or _may_hold_a_suite(path):
                        pattern = (
                            f"<table>[.<part>].yaml or .json, where the table is one of {', '.join(tables)}"
                        )
                        strays.append(f"{path.name} is not run: its name is not {pattern}")
            elif entry.name not in SCOPES and _may_hold_a_suite(entry):
                strays.append(f"{entry.name} is not run: suites go in the folders {', '.join(SCOPES)}")
    except OSError as error:
        strays.append(f"cannot read QUALITY_SUITE_ROOT: {one_line(error)}")
    return files, strays


def columns_used(suite: Sequence[Expectation], columns: Iterable[str]) -> list[str]:
    """Reading only these is much quicker. A name may be anywhere in the arguments, such as in a condition."""
    if any(expectation.type.startswith("expect_table_column") for expectation in suite):
        return list(columns)
    arguments = repr([expectation.kwargs for expectation in suite])
    return [name for name in columns if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", arguments)]


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _may_hold_a_suite(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in _PARSERS
