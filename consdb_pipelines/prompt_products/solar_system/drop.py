"""A drop: a folder with one day's results, and the manifest that says that it is finished."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_128

from consdb_pipelines import day_obs
from consdb_pipelines.errors import CannotRunError, UsageError

MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 1 << 16
_SUFFIXES = (".parquet", ".csv", ".ecsv")


@dataclass(frozen=True)
class Part:
    name: str  # of its file
    table: str  # which gives the columns' types
    key: tuple[str, ...]
    columns: tuple[str, ...] = ()  # all required; none stands for the whole table's


ORBITS = Part("mpc_orbits", "mpc_orbits", ("id",))
OBJECTS = Part("SSObject", "SSObject", ("ssObjectId",))
SOURCES = Part("SSSource", "SSSource", ("diaSourceId",))
REASSOCIATIONS = Part("reassociations", "DiaSource", ("diaSourceId",), ("diaSourceId", "ssObjectId"))
REMOVALS = Part("removed_objects", "DiaObject", ("diaObjectId",), ("diaObjectId",))
_FORCED_KEY = ("diaObjectId", "visit", "detector")
WITHDRAWALS = Part("withdrawn_forced_sources", "DiaForcedSource", _FORCED_KEY, _FORCED_KEY)
PARTS = (ORBITS, OBJECTS, SOURCES, REASSOCIATIONS, REMOVALS, WITHDRAWALS)


class RefusedDropError(Exception):
    """Nothing was changed. Each fault names a file, and a row where there is one."""

    def __init__(self, *faults: str) -> None:
        super().__init__(*faults)
        self.faults = faults


@dataclass(frozen=True)
class Listed:
    path: Path
    rows: int


@dataclass(frozen=True)
class Drop:
    day_obs: int
    files: dict[Part, Listed]

    def fingerprint(self) -> str:
        digests = []
        for part in filter(self.files.__contains__, PARTS):
            with self.files[part].path.open("rb") as stream:
                digest = hashlib.file_digest(stream, xxh3_128)
            digests.append(f"{part.name} {self.files[part].rows} {digest.hexdigest()}")
        return xxh3_128(" ".join(digests).encode()).hexdigest()


def read_drop(directory: Path) -> Drop:
    if not directory.is_dir():
        raise CannotRunError(f"{directory} is not a folder")
    night, rows = _read_manifest(directory / MANIFEST)
    present = {path.name: path for path in directory.iterdir() if not path.name.startswith(".")}
    parts = {f"{part.name.lower()}{suffix}": part for part in PARTS for suffix in _SUFFIXES}
    files, faults = dict[Part, Listed](), []
    for name, count in rows.items():
        if not (part := parts.get(name.lower())):
            known = ", ".join(part.name for part in PARTS)
            faults.append(f"{MANIFEST}: {name} is not a Parquet, CSV or ECSV file of {known}")
        elif part in files:
            faults.append(f"{MANIFEST}: {name} is a second file of {part.name}")
        elif name not in present or not present[name].is_file():
            faults.append(f"{name}: is in the manifest, but is missing")
        else:
            files[part] = Listed(present[name], count)
    unlisted = [name for name in present.keys() - rows.keys() if name.lower().endswith(_SUFFIXES)]
    faults += [f"{name}: is not in the manifest" for name in sorted(unlisted)]
    if faults := faults or [
        f"{MANIFEST}: lists no {p.name} file" for p in (ORBITS, OBJECTS) if p not in files
    ]:
        raise RefusedDropError(*faults)
    return Drop(night, files)


def _read_manifest(path: Path) -> tuple[int, dict[str, int]]:
    if not path.is_file():
        raise RefusedDropError(f"{MANIFEST}: is missing, so the drop is not finished")
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise RefusedDropError(f"{MANIFEST}: is over the limit of {MAX_MANIFEST_BYTES:,} bytes")
    try:
        match json.loads(path.read_bytes()):
            case {"day_obs": int() | str() as night, "rows": dict() as rows}:
                for name, count in rows.items():
                    if type(count) is not int or count < 0:
                        raise UsageError(f"the rows of {name} are {count!r:.60}, not a count in plain digits")
                return day_obs.parse(str(night)), rows
    except UsageError as error:
        raise RefusedDropError(f"{MANIFEST}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise RefusedDropError(f"{MANIFEST}: truncated or not valid JSON: {error}") from None
    example = '{"day_obs": 20260519, "rows": {"mpc_orbits.parquet": 1500000, "SSObject.parquet": 90000}}'
    raise RefusedDropError(f"{MANIFEST}: must be like {example}")
