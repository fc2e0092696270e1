"""Bringing a night's rows into line with its files. Every route into the TSDB ends here."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property

from consdb_pipelines import postgres
from consdb_pipelines.kpf import folders, problems, schema, settings
from consdb_pipelines.kpf.batch import Batch
from consdb_pipelines.kpf.problems import FOLDER, Kind, Problem
from consdb_pipelines.kpf.survey import Survey, known_nights, survey_night

# This bounds memory, and how long a live batch waits for a scan of the same night.
BATCH_OBSERVATIONS = 600


@dataclass(frozen=True)
class Outcome:
    """`problems` are all that the night now has, whichever observations were read."""

    datecode: int
    observations: int
    read: int
    strays: int
    problems: list[Problem]


class Tsdb:
    """A database that has been set up, and the roots of its files."""

    def __init__(self, connection: postgres.Connection, roots: settings.Roots) -> None:
        schema.require_bookkeeping(connection)
        self.connection, self.roots = connection, roots

    @cached_property
    def _tables(self) -> Mapping[str, postgres.Table]:
        return schema.fitting_tables(self.connection)

    def nights(self, first: int = 0, last: int = 99_999_999) -> list[int]:
        """Those with folders or rows, newest first."""
        nights = [night for night in known_nights(self.connection, self.roots) if first <= night <= last]
        if not nights:
            folders.require_l0_root(self.roots)
        return nights

    def survey(self, datecode: int, only: Collection[str] | None = None) -> Survey:
        return survey_night(self.connection, self.roots, datecode, only)

    def ingest(
        self,
        datecode: int,
        *,
        force: bool = False,
        only: Collection[str] | None = None,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> Outcome:
        """Read what has changed or had a problem, or with `force` everything, and commit it."""
        survey = self.survey(datecode, only)
        if not survey.observations and only is None:
            folders.require_l0_root(self.roots)
        # A file can be mended without a new size or time, as by chmod.
        troubled = {problem.obs_id for problem in survey.recorded_problems if problem.kind is not Kind.LOST}
        due = [
            found.obs_id
            for found in survey.observations
            if force or found.changed or found.obs_id in troubled
        ]
        self._read(datecode, due, progress)
        if survey.folder_problems or FOLDER in troubled:
            with self._lock(datecode), self.connection.transaction():
                problems.replace(self.connection, datecode, [FOLDER], survey.folder_problems)
        written = due or troubled or survey.folder_problems
        found = problems.recorded(self.connection, datecode) if written else survey.recorded_problems
        return Outcome(datecode, len(survey.observations), len(due), survey.strays, found)

    def losses(self, datecode: int) -> list[Problem]:
        """What `forget` would accept: only what is on record, since a mistyped root makes all look lost."""
        folders.require_l0_root(self.roots)
        survey = self.survey(datecode)
        missing = {loss for found in survey.observations for loss in found.losses}
        return [p for p in survey.recorded_problems if p in missing or p.kind is Kind.CUT_SHORT]

    def forget(self, datecode: int, losses: Collection[Problem]) -> None:
        """Delete the rows that were kept for these files, unless the files have come back."""
        self._read(datecode, sorted({loss.obs_id for loss in losses}), lambda *_: None, forgetting=True)

    def _read(
        self,
        datecode: int,
        obs_ids: list[str],
        progress: Callable[[int, int], None],
        *,
        forgetting: bool = False,
    ) -> None:
        for start in range(0, len(obs_ids), BATCH_OBSERVATIONS):
            progress(start, len(obs_ids))
            chosen = set(obs_ids[start : start + BATCH_OBSERVATIONS])
            with self._lock(datecode):
                # Another writer may have been here since the night was surveyed.
                survey = survey_night(self.connection, self.roots, datecode, chosen, forgetting=forgetting)
                batch = Batch(self.connection, self.roots, datecode, forgetting=forgetting)
                batch.ingest(survey.observations, self._tables)

    def _lock(self, datecode: int) -> AbstractContextManager[None]:
        return postgres.advisory_lock(self.connection, f"tsdb {datecode}")


@contextmanager
def open_tsdb(label: str = "consdb-pipelines") -> Iterator[Tsdb]:
    """The TSDB and roots that the settings name."""
    with postgres.connect(settings.database(), label=label) as connection:
        yield Tsdb(connection, settings.roots())
