"""Evaluating suites on a night's rows, and gathering what they find by check."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pandas as pd
import psycopg

from consdb_pipelines import postgres
from consdb_pipelines.errors import BadFileError, CannotRunError
from consdb_pipelines.quality import site_suites
from consdb_pipelines.quality.checks import SITE, Check, Finding, Verdict
from consdb_pipelines.quality.expectations import Expectation, SuiteError
from consdb_pipelines.quality.frames import Rows
from consdb_pipelines.quality.keys import name_rows

if TYPE_CHECKING:
    from consdb_pipelines.quality.engine import Failure

# Fifty visits' detectors. The count of failing rows is always exact.
MAX_LISTED_ROWS = 10_000
_EXAMPLES = 3
# A warning about values must not end a run that the role's rights and the schema otherwise allow.
_UNREADABLE = (CannotRunError, psycopg.errors.InsufficientPrivilege, psycopg.errors.UndefinedColumn)


class Examination:
    def __init__(self, connection: postgres.Connection) -> None:
        self.connection = connection
        self.verdicts: defaultdict[Check, Verdict] = defaultdict(Verdict)

    def apply(
        self, batches: Iterable[pd.DataFrame], keys: Sequence[str], expectations: Sequence[Expectation]
    ) -> None:
        """One of our own suites, which judge each row alone. One that cannot be evaluated is a bug."""
        failing = {id(each): _FailingRows(each, keys) for each in expectations}
        for frame in batches:
            for check in {expectation.check for expectation in expectations}:
                self.verdicts[check].rows += len(frame)
            for failure in _failures(frame, [each for each in expectations if _can_fail(each, frame)]):
                if failure.error:
                    raise RuntimeError(f"cannot evaluate '{failure.expectation.problem}': {failure.error}")
                failing[id(failure.expectation)].add(failure, frame)
        for rows in failing.values():
            self.verdicts[rows.expectation.check].findings += rows.findings()

    def apply_site_suites(self, scope: str, tables: Iterable[str], rows_of: site_suites.RowsOf) -> None:
        verdict = self.verdicts[SITE]
        files, strays = site_suites.find(scope, list(tables))
        verdict.findings += map(Finding, strays)
        for file in files:
            try:
                with self.reading(SITE):
                    self._apply_site_suite(file.expectations(), rows_of(file.table))
            except (BadFileError, SuiteError) as error:
                verdict.findings.append(Finding(f"{file.name}: {error}"))
        verdict.notes.append(f"Files: {', '.join(file.name for file in files) or f'none for {scope}'}.")

    @contextmanager
    def reading(self, *checks: Check) -> Iterator[None]:
        """A table that is absent or forbidden fails these checks."""
        try:
            yield
        except _UNREADABLE as error:
            for check in checks:
                self.verdicts[check].findings.append(Finding(f"not checked: {postgres.explain(error)}"))

    def _apply_site_suite(self, suite: list[Expectation], rows: Rows) -> None:
        frame = rows.read(self.connection, site_suites.columns_used(suite, rows.columns))
        self.verdicts[SITE].rows += len(frame)
        for failure in _failures(frame, suite):
            self.verdicts[SITE].findings += _site_findings(failure, frame, rows.keys)


class _FailingRows:
    """The count of those that fail one expectation, and the first of them."""

    def __init__(self, expectation: Expectation, keys: Sequence[str]) -> None:
        self.expectation, self._keys = expectation, list(keys)
        self._count, self._listed = 0, list[pd.DataFrame]()

    def add(self, failure: "Failure", frame: pd.DataFrame) -> None:
        self._count += failure.rows
        room = MAX_LISTED_ROWS - sum(map(len, self._listed))
        wanted = frame.columns.isin([*self._keys, self.expectation.shown]) | bool(self.expectation.itemise)
        self._listed.append(frame.loc[failure.listed[:room], wanted])

    def findings(self) -> Iterable[Finding]:
        if not self._listed:
            return []
        expectation, problem = self.expectation, self.expectation.problem
        rows = pd.concat(self._listed, ignore_index=True)
        if expectation.itemise:
            unlisted = self._count - len(rows)
            rest = [Finding(f"{problem}, in further rows", unlisted)] if unlisted else []
            return [*expectation.itemise(rows), *rest]
        if expectation.shown and len(values := rows[expectation.shown].dropna().unique()):
            examples = ", ".join(map(_spelt, values[:_EXAMPLES]))
            problem += f": {examples}{', ...' if len(values) > _EXAMPLES else ''}"
        return [Finding(problem, self._count, name_rows(rows[self._keys], self._count))]


def _can_fail(expectation: Expectation, frame: pd.DataFrame) -> bool:
    """The library takes 10 ms for each of some 250 ranges, so it is spared those that hold both extremes."""
    kwargs = expectation.kwargs
    column = frame[kwargs["column"]]
    if "min_value" in kwargs:
        return bool(
            column.count() and not kwargs["min_value"] <= column.min() <= column.max() <= kwargs["max_value"]
        )
    return not column.empty


def _failures(frame: pd.DataFrame, suite: Sequence[Expectation]) -> list["Failure"]:
    if not suite:
        return []
    from consdb_pipelines.quality.engine import failures

    return failures(frame, suite, MAX_LISTED_ROWS)


def _site_findings(failure: "Failure", frame: pd.DataFrame, keys: Sequence[str]) -> Iterable[Finding]:
    expectation, problem = failure.expectation, failure.expectation.problem
    if failure.error:
        return [Finding(f"{problem} cannot be evaluated: {failure.error}")]
    if not failure.listed:
        return [Finding(problem if failure.observed is None else f"{problem}: found {failure.observed}")]
    rows = _FailingRows(expectation, keys)
    rows.add(failure, frame)
    return rows.findings()


def _spelt(value: object) -> str:
    return f"{value:.9g}" if isinstance(value, float) else f"{value!s:.60}"
