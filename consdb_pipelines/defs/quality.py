"""The suites on values, as warning-level asset checks. Pandas and the suites are imported by the runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dagster as dg

from consdb_pipelines import postgres, settings
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.defs.common import MAX_TEXT_LENGTH, text_table
from consdb_pipelines.quality import checks
from consdb_pipelines.quality.checks import Check, Finding, Verdict, Verdicts
from consdb_pipelines.wording import counted

if TYPE_CHECKING:
    from consdb_pipelines.prompt_products.ppdb.database import Ppdb


@dataclass(frozen=True)
class ValueChecks:
    """A domain's checks, and the asset that shows each. The site's check exists once it has a root."""

    assets: Mapping[Check, dg.AssetKey]

    @classmethod
    def of(cls, own: Iterable[Check], asset: Callable[[Check], dg.AssetKey]) -> "ValueChecks":
        site = [checks.SITE] if settings.quality_suite_root() else []
        return cls({check: asset(check) for check in (*own, *site)})

    def specs(self, partitions: dg.DailyPartitionsDefinition) -> list[dg.AssetCheckSpec]:
        return [
            dg.AssetCheckSpec(check.name, asset=key, description=check.requirement, partitions_def=partitions)
            for check, key in self.assets.items()
        ]

    def results(self, night: int, verdicts: Verdicts) -> list[dg.AssetCheckResult]:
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
            for check, key in self.assets.items()
        ]


def consdb_checks(instrument: Instrument) -> ValueChecks:
    return ValueChecks.of(
        checks.consdb_checks(instrument), lambda check: dg.AssetKey([instrument.name, check.table])
    )


def ppdb_checks(asset: dg.AssetKey) -> ValueChecks:
    return ValueChecks.of(checks.PPDB_CHECKS, lambda _: asset)


def kpf_checks(asset: dg.AssetKey) -> ValueChecks:
    return ValueChecks.of(checks.KPF_CHECKS, lambda _: asset)


def examine_consdb(
    connection: postgres.Connection, instrument: Instrument, day_obs: int
) -> tuple[Verdicts, str]:
    """The verdicts, and the gaps in seq_num."""
    from consdb_pipelines.quality.consdb import examine, seq_num_gaps

    gaps = seq_num_gaps(connection, instrument, day_obs)
    return examine(connection, instrument, day_obs), gaps[:MAX_TEXT_LENGTH] or "none"


def examine_ppdb(ppdb: "Ppdb", night: int) -> Verdicts:
    from consdb_pipelines.quality.ppdb import examine

    return examine(ppdb, night)


def examine_kpf(connection: postgres.Connection, datecode: int) -> Verdicts:
    from consdb_pipelines.quality.kpf import examine

    return examine(connection, datecode)


def _summary(verdict: Verdict | None) -> str:
    if not verdict:
        return "The night is empty, so nothing was checked."
    found = counted(len(verdict.findings), "finding") if verdict.findings else "No finding"
    return f"{found} in {counted(verdict.rows, 'row')}{' of a sample' if verdict.is_sample else ''}."


def _metadata(check: Check, verdict: Verdict) -> dict[str, Any]:
    metadata: dict[str, Any] = {"num_findings": len(verdict.findings)}
    if verdict.findings:
        metadata["findings"] = text_table(("problem", "rows", "keys"), list(map(_cells, verdict.findings)))
        metadata["what_to_do"] = f"{check.remedy} Then materialize this night again."
    if verdict.notes:
        metadata["notes"] = text_table(["note"], [[note] for note in verdict.notes])
    return metadata


def _cells(finding: Finding) -> list[str]:
    return [finding.problem, str(finding.rows or ""), finding.keys]
