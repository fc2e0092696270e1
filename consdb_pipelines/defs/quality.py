"""The suites on values, as warning-level asset checks. Only a run imports the suites themselves.

A step yields these last, so that its other results stand whatever becomes of the suites.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import dagster as dg

from consdb_pipelines import postgres, settings
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.defs.common import plain_failures, text_table
from consdb_pipelines.quality import checks
from consdb_pipelines.quality.checks import Check, Verdict, Verdicts
from consdb_pipelines.wording import counted

if TYPE_CHECKING:
    from consdb_pipelines.prompt_products.ppdb.database import Ppdb


class _ValueChecks:
    """A domain's checks, and the asset that shows each. The site's check exists once it has a root."""

    def __init__(self, own: Iterable[Check], asset_of: Callable[[Check], dg.AssetKey]) -> None:
        site = [checks.SITE] if settings.quality_suite_root() else []
        self._assets = {check: asset_of(check) for check in (*own, *site)}

    def specs(self, partitions: dg.DailyPartitionsDefinition) -> list[dg.AssetCheckSpec]:
        return [
            dg.AssetCheckSpec(check.name, asset=key, description=check.requirement, partitions_def=partitions)
            for check, key in self._assets.items()
        ]

    def _results(self, night: int, verdicts: Verdicts) -> list[dg.AssetCheckResult]:
        """With no verdicts, the night is empty."""
        return [
            dg.AssetCheckResult(
                asset_key=key,
                check_name=check.name,
                passed=bool(verdicts) and not verdicts[check].findings,
                severity=dg.AssetCheckSeverity.WARN,
                description=f"{night}: {_summary(verdicts[check] if verdicts else None)}",
                metadata=_metadata(check, verdicts[check]) if verdicts else {},
            )
            for check, key in self._assets.items()
        ]


class ConsDbValues(_ValueChecks):
    def __init__(self, instrument: Instrument) -> None:
        super().__init__(
            checks.consdb_checks(instrument), lambda check: dg.AssetKey([instrument.name, check.table])
        )
        self._instrument = instrument

    def results(self, day_obs: int, exposures: int, label: str) -> list[dg.AssetCheckResult]:
        if not exposures:
            return self._results(day_obs, {})
        from consdb_pipelines.quality.consdb import examine

        with plain_failures(), postgres.connect(settings.consdb_database(), label=label) as connection:
            return self._results(day_obs, examine(connection, self._instrument, day_obs))


class PpdbValues(_ValueChecks):
    def __init__(self, asset: dg.AssetKey) -> None:
        super().__init__(checks.PPDB_CHECKS, lambda _: asset)

    def results(self, ppdb: "Ppdb", night: int) -> list[dg.AssetCheckResult]:
        from consdb_pipelines.quality.ppdb import examine

        return self._results(night, examine(ppdb, night))


class KpfValues(_ValueChecks):
    def __init__(self, asset: dg.AssetKey) -> None:
        super().__init__(checks.KPF_CHECKS, lambda _: asset)

    def results(self, connection: postgres.Connection, datecode: int) -> list[dg.AssetCheckResult]:
        from consdb_pipelines.quality.kpf import examine

        return self._results(datecode, examine(connection, datecode))


def _summary(verdict: Verdict | None) -> str:
    if not verdict:
        return "The night is empty, so nothing was checked."
    found = counted(len(verdict.findings), "finding") if verdict.findings else "No finding"
    return f"{found} in {'a sample of ' if verdict.is_sample else ''}{counted(verdict.rows, 'row')}."


def _metadata(check: Check, verdict: Verdict) -> dict[str, Any]:
    metadata: dict[str, Any] = {"num_findings": len(verdict.findings)}
    if verdict.findings:
        rows = [
            [found.problem, found.keys and f"{counted(found.rows, 'row')}: {found.keys}"]
            for found in verdict.findings
        ]
        metadata["findings"] = text_table(("finding", "keys"), rows)
        metadata["what_to_do"] = f"{check.remedy} Then materialize this night again."
    if verdict.notes:
        metadata["notes"] = text_table(["note"], [[note] for note in verdict.notes])
    return metadata
