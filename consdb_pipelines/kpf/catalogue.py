"""The keyword catalogue, keywords.txt, from which the tables, the extraction and the manual derive."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from importlib.resources import files
from itertools import product

from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf.levels import Level

KEY = "ObsID"
BASE = "tsdb_base"
# Keck's own code knows a quality flag by this in its description.
QC_MARK = "QC:"
POSTGRES_TYPES = {"float": "float8", "int": "int4", "bool": "bool", "string": "text", "datetime": "timestamp"}

_BRACES = re.compile(r"\{(.*?)\}")


class Origin(StrEnum):
    CARDS = "cards"
    SENSORS = "sensors"
    ORDERS = "orders"
    COMPUTED = "computed"


@dataclass(frozen=True)
class Keyword:
    name: str
    datatype: str
    unit: str
    description: str
    indexed: bool
    name_in_file: str

    @property
    def is_quality_flag(self) -> bool:
        return self.description.startswith(QC_MARK)


@dataclass(frozen=True, eq=False)
class TableSpec:
    """A table has the column ObsID, and then its keywords."""

    name: str
    level: Level | None
    extension: str
    origin: Origin
    keywords: list[Keyword] = field(default_factory=list)
    families: list[Keyword] = field(default_factory=list)  # one for each line, with its braces

    @property
    def columns(self) -> list[str]:
        return [KEY, *(keyword.name for keyword in self.keywords)]


@cache
def tables() -> tuple[TableSpec, ...]:
    return parse(source())


def source() -> str:
    return files(__package__).joinpath("keywords.txt").read_text(encoding="utf-8-sig")


def parse(text: str) -> tuple[TableSpec, ...]:
    found: list[TableSpec] = []
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        try:
            if line.startswith("["):
                name, level, extension, origin = line.split()
                read_from = None if level == "-" else Level(level)
                found.append(TableSpec(name.strip("[]"), read_from, extension, Origin(origin)))
            elif line and not line.startswith("#"):
                _add_family(found[-1], line)
        except (ValueError, LookupError) as error:
            raise CannotRunError(
                f"keywords.txt, line {number}, is not as its top explains: {error}"
            ) from None
    names = Counter([KEY.upper(), *(keyword.name.upper() for table in found for keyword in table.keywords)])
    if doubled := [name for name, count in names.items() if count > 1]:
        raise CannotRunError(f"keywords.txt lists {doubled[0]} twice: a keyword belongs to one table")
    return tuple(found)


def _add_family(table: TableSpec, line: str) -> None:
    if line.count("|") not in (3, 4):
        raise ValueError("it must have 4 or 5 fields")
    pattern, kind, unit, description, in_file, *_ = map(str.strip, f"{line}|".split("|"))
    is_flag = kind == "qc"
    datatype = "bool" if is_flag else kind.removesuffix("*")
    if datatype not in POSTGRES_TYPES:
        raise ValueError(f"{kind!r} is not a type")

    def member(choice: Sequence[tuple[str, str]]) -> Keyword:
        spellings, words = [spelling for spelling, _ in choice], [words for _, words in choice]
        name = _BRACES.sub("{}", pattern).format(*spellings)
        text = (f"{QC_MARK} " if is_flag else "") + description.format(*words)
        indexed = is_flag or kind.endswith("*")
        return Keyword(name, datatype, unit, text, indexed, in_file.format(*words) or name)

    braces = _BRACES.findall(pattern)
    for keyword in map(member, product(*map(_alternatives, braces))):
        if table.origin is Origin.ORDERS and not keyword.name[-2:].isdecimal():
            raise ValueError(f"{keyword.name} does not end in the two digits of a row")
        if table.origin is Origin.CARDS and len(keyword.name_in_file) > 8:
            raise ValueError(f"{keyword.name_in_file} is longer than the 8 characters of a card's name")
        table.keywords.append(keyword)
    table.families.append(member([_all_at_once(part) for part in braces]))


def _all_at_once(braces: str) -> tuple[str, str]:
    if ".." in braces:
        return (f"{{{braces}}}",) * 2
    spellings, words = zip(*_alternatives(braces), strict=True)
    return f"{{{','.join(spellings)}}}", f"{{{'; '.join(words)}}}"


def _alternatives(braces: str) -> list[tuple[str, str]]:
    """Each spelling in a name, with the words for it in a description."""
    if span := re.fullmatch(r"(\d+)\.\.(\d+)", braces):
        numbers = range(int(span[1]), int(span[2]) + 1)
        return [(str(number).zfill(len(span[1])), str(number)) for number in numbers]
    pairs = (alternative.partition("=") for alternative in braces.split(","))
    return [(spelling, words or spelling) for spelling, _, words in pairs]
