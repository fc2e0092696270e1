"""Reprocessing nights: each recipe, and after it a forced ingest."""

import hashlib
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from consdb_pipelines import postgres
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf import folders, recipes, settings
from consdb_pipelines.kpf.ingestion import Outcome, Tsdb
from consdb_pipelines.kpf.levels import Level

# After that, the same request is more likely meant for a newer pipeline.
RESUMABLE_FOR = timedelta(days=7)


class Step(NamedTuple):
    """A recipe or, without a command, a forced ingest."""

    name: str
    command: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.name}: {shlex.join(self.command)}" if self.command else self.name


@dataclass(frozen=True)
class Request:
    first: int
    last: int
    only_drift: bool = False
    recipes: settings.Recipes = field(default_factory=settings.recipes)

    @property
    def key(self) -> str:
        """Only the very same request resumes an interrupted one."""
        commands = hashlib.sha256(repr(self.recipes).encode()).hexdigest()
        return f"{self.first}-{self.last} {'drift' if self.only_drift else 'all'} {commands:.12}"

    def nights(self, roots: settings.Roots) -> list[int]:
        """Those with an L0 folder, newest first."""
        folders.require_l0_root(roots)
        found = [night for night in folders.list_root(roots[Level.L0])[0] if self.first <= night <= self.last]
        if not found:
            span = self.first if self.first == self.last else f"any night from {self.first} to {self.last}"
            raise CannotRunError(f"there is nothing to reprocess: no L0 folder for {span}")
        return sorted(found, reverse=True)

    def steps(self, roots: settings.Roots, datecode: int) -> list[Step]:
        main = Step("main recipe", recipes.command_for(self.recipes.main, roots, datecode))
        drift = Step("drift recipe", recipes.command_for(self.recipes.drift, roots, datecode))
        # The drift recipe queries the TSDB, so the ingest before it is never left out.
        return [main, Step("forced ingest"), drift, Step("second forced ingest")][self.only_drift :]


@dataclass(frozen=True)
class Reprocessed:
    outcome: Outcome
    steps_run: list[str]
    failure: str | None


def remaining_steps(tsdb: Tsdb, request: Request, *, restart: bool = False) -> dict[int, list[Step]]:
    """For each night, what an interrupted run of this request has left, or else every step."""
    done = {} if restart else _recent_progress(tsdb.connection, request)
    return {
        night: request.steps(tsdb.roots, night)[done.get(night, 0) :] for night in request.nights(tsdb.roots)
    }


def reprocess(
    tsdb: Tsdb, request: Request, log: Callable[[str], None], *, restart: bool = False
) -> Iterator[Reprocessed]:
    """One night at a time, whoever asks. A failed night does not stop the rest."""
    if restart or not _recent_progress(tsdb.connection, request):
        _forget_progress(tsdb.connection, request)
    for night, steps in remaining_steps(tsdb, request).items():
        with postgres.advisory_lock(tsdb.connection, "tsdb reprocess"):
            reprocessed = _reprocess_night(tsdb, request, night, steps, log)
        yield reprocessed
    _forget_progress(tsdb.connection, request)


def _reprocess_night(
    tsdb: Tsdb, request: Request, night: int, steps: list[Step], log: Callable[[str], None]
) -> Reprocessed:
    done = len(request.steps(tsdb.roots, night)) - len(steps)
    if done:
        log(f"{night}: an interrupted run of this request has done {done} of {done + len(steps)} steps")
    outcome, failure, steps_run = None, None, []
    for number, step in enumerate(steps, start=done + 1):
        log(f"{night}: {step}")
        steps_run.append(step.name)
        if step.command:
            how = recipes.run(step.command, request.recipes.directory, log)
            failure = f"the {step.name} {how}" if how else None
        else:
            outcome = tsdb.ingest(night, force=True)
        if not failure:
            tsdb.connection.execute(
                "INSERT INTO consdb_pipelines.tsdb_reprocessing VALUES (%s, %s, %s)"
                " ON CONFLICT (request, datecode)"
                " DO UPDATE SET steps_done = excluded.steps_done, done_at = now()",
                [request.key, night, number],
            )
        elif not step.command:
            break
    return Reprocessed(outcome or tsdb.ingest(night), steps_run, failure)


def _recent_progress(connection: postgres.Connection, request: Request) -> dict[int, int]:
    rows = connection.execute(
        "SELECT datecode, steps_done, now() - max(done_at) OVER () < %s"
        " FROM consdb_pipelines.tsdb_reprocessing WHERE request = %s",
        [RESUMABLE_FOR, request.key],
    )
    return {night: steps for night, steps, is_recent in rows if is_recent}


def _forget_progress(connection: postgres.Connection, request: Request) -> None:
    connection.execute("DELETE FROM consdb_pipelines.tsdb_reprocessing WHERE request = %s", [request.key])
