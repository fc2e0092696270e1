"""What is wrong with a night's files, kept in the database until it has been put right."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from consdb_pipelines import postgres
from consdb_pipelines.kpf.levels import Level

# In place of an ObsID, for a problem of the whole folder.
FOLDER = ""


class Kind(StrEnum):
    BAD_VALUE = "bad value"
    BAD_FILE = "bad file"
    CUT_SHORT = "cut short"  # valid FITS, but without the table that it had
    LOST = "lost"


LOSSES = (Kind.LOST, Kind.CUT_SHORT)


class Problem(NamedTuple):
    datecode: int
    obs_id: str
    level: Level
    kind: Kind
    cause: str

    @property
    def place(self) -> str:
        """Without the root, which is a setting."""
        return self.level.file_name(self.obs_id) if self.obs_id else f"{self.level}/{self.datecode}"

    @property
    def is_loss(self) -> bool:
        """Whether `tsdb forget` would settle it."""
        return self.kind in LOSSES


def recorded(connection: postgres.Connection, datecode: int) -> list[Problem]:
    rows = connection.execute(
        "SELECT obs_id, level, kind, cause FROM consdb_pipelines.tsdb_problems"
        " WHERE datecode = %s ORDER BY 1, 2, 4",
        [datecode],
    )
    return [Problem(datecode, obs_id, Level(level), Kind(kind), cause) for obs_id, level, kind, cause in rows]


def replace(
    connection: postgres.Connection, datecode: int, obs_ids: Sequence[str], found: Iterable[Problem]
) -> None:
    connection.execute(
        "DELETE FROM consdb_pipelines.tsdb_problems WHERE datecode = %s AND obs_id = ANY(%s)",
        [datecode, list(obs_ids)],
    )
    with connection.cursor().copy("COPY consdb_pipelines.tsdb_problems FROM STDIN") as copy:
        for problem in found:
            copy.write_row([str(part) for part in problem])


def listing(found: Iterable[Problem]) -> list[tuple[str, str]]:
    """Places and causes for a person, with the files that went with one folder as one entry."""
    places: dict[object, list[Problem]] = {}
    for problem in found:
        with_its_folder = problem.kind is Kind.LOST and problem.level is not Level.L0
        key = (problem.datecode, problem.level, problem.cause) if with_its_folder else problem
        places.setdefault(key, []).append(problem)
    return [
        (f"{first.place} and {len(others)} more" if others else first.place, first.cause)
        for first, *others in places.values()
    ]
