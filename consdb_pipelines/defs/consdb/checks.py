"""The rules, and the state of the input files, as asset checks."""

from typing import Any

import dagster as dg

from consdb_pipelines.consdb.checking import Report, Violation, by_rule, group_by_detail, unacknowledged
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.consdb.problems import Problem
from consdb_pipelines.consdb.ranges import format_ranges
from consdb_pipelines.consdb.rules import Rule, rules_for
from consdb_pipelines.consdb.tables import EXPOSURE, TableSpec
from consdb_pipelines.defs.common import MAX_TEXT_LENGTH, text_table
from consdb_pipelines.overview import focal_plane, links
from consdb_pipelines.wording import counted

INPUT_CHECK = "input_files_loaded"

_RUN_AGAIN = "Then materialize this night again."


def asset_key(instrument: Instrument, table: TableSpec) -> dg.AssetKey:
    return dg.AssetKey([instrument.name, table.name])


def check_specs(instrument: Instrument, partitions: dg.DailyPartitionsDefinition) -> list[dg.AssetCheckSpec]:
    checks = [(rule.name, rule.table, rule.requirement) for rule in rules_for(instrument)]
    checks.append((INPUT_CHECK, EXPOSURE, "Every header and quicklook file of the night was loaded in full."))
    return [
        dg.AssetCheckSpec(
            name, asset=asset_key(instrument, table), description=text, partitions_def=partitions
        )
        for name, table, text in checks
    ]


def check_results(
    report: Report, unloaded: list[Problem], files_read: int | None
) -> list[dg.AssetCheckResult]:
    """`files_read` is None when the run only observed."""
    broken = by_rule(report.violations)
    results = [_rule_result(report, rule, broken.get(rule.name, [])) for rule in rules_for(report.instrument)]
    return [*results, _input_result(report, unloaded, files_read)]


def _rule_result(report: Report, rule: Rule, violations: list[Violation]) -> dg.AssetCheckResult:
    failing = unacknowledged(violations)
    known = [violation for violation in violations if violation.acknowledged]
    metadata: dict[str, Any] = {"num_inconsistencies": len(failing)}
    if page := links.night_page(report.instrument, report.day_obs, rule):
        metadata["night_page"] = dg.MetadataValue.url(page)
    if picture := focal_plane.as_markdown(report, rule):
        metadata["focal_plane"] = dg.MetadataValue.md(picture)
    for name, listed in (("failing_exposures", failing), ("known_gaps", known)):
        if listed:
            metadata[name] = text_table(("seq_num", "detail"), group_by_detail(listed))
    if not failing:
        apart = f", apart from {counted(len(known), 'known gap')}" if known else ""
        summary = f"No exposure of {report.exposures} breaks this rule{apart}."
        return _unfailed(report, rule.name, rule.table, summary, **metadata)
    seq_nums = format_ranges(violation.seq_num for violation in failing)
    return _result(
        report,
        rule.name,
        rule.table,
        f"Broken by {len(failing)} of {report.exposures} exposures: seq_num {seq_nums:.{MAX_TEXT_LENGTH}}",
        **metadata,
        what_to_do=f"{rule.remedy} {_RUN_AGAIN}",
        full_list=f"INSTRUMENTS={report.instrument.name} consdb-pipelines consdb check {report.day_obs}",
    )


def _input_result(report: Report, unloaded: list[Problem], files_read: int | None) -> dg.AssetCheckResult:
    if not unloaded:
        summary = (
            "No root is set, so no file was read."
            if files_read is None
            else f"Loaded {counted(files_read, 'file')}."
        )
        return _unfailed(report, INPUT_CHECK, EXPOSURE, summary)
    # The page does not wrap a path, and in a column of its own one would push the cause out of view.
    rows = [[f"{problem.file.rpartition('/')[2]}: {problem.cause}"] for problem in unloaded]
    return _result(
        report,
        INPUT_CHECK,
        EXPOSURE,
        f"{len({problem.file for problem in unloaded})} of the night's files did not load in full.",
        num_problems=len(unloaded),
        problems=text_table(["file_and_cause"], rows),
        what_to_do=f"Mend or remove each file. All else was loaded. {_RUN_AGAIN}",
        full_list=f"INSTRUMENTS={report.instrument.name} consdb-pipelines consdb ingest {report.day_obs}",
    )


def _unfailed(
    report: Report, name: str, table: TableSpec, summary: str, **metadata: Any
) -> dg.AssetCheckResult:
    """Green only if there was something to check."""
    if report.exposures:
        return _result(report, name, table, summary, passed=True, **metadata)
    return _result(
        report,
        name,
        table,
        "The night has no exposures, so nothing was checked.",
        severity=dg.AssetCheckSeverity.WARN,
        what_to_do=f"If the instrument did observe, find out why no headers were ingested. {_RUN_AGAIN}",
    )


def _result(
    report: Report,
    name: str,
    table: TableSpec,
    summary: str,
    *,
    passed: bool = False,
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR,
    **metadata: Any,
) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=asset_key(report.instrument, table),
        check_name=name,
        passed=passed,
        severity=severity,
        description=f"{report.day_obs}: {summary}",
        metadata=metadata,
    )
