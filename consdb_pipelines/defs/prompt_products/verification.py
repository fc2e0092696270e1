"""A night's proof that the PPDB equals the APDB."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import dagster as dg

from consdb_pipelines import day_obs, settings
from consdb_pipelines.defs.common import Results, plain_failures, run_label, running_if, text_table
from consdb_pipelines.defs.prompt_products.keys import DIA_KEYS, GROUP, VERIFIED_NIGHT
from consdb_pipelines.defs.quality import PpdbValues
from consdb_pipelines.defs.runbook import linked
from consdb_pipelines.wording import counted

if TYPE_CHECKING:
    from consdb_pipelines.prompt_products.verification import Verdict

JOB_NAME = "ppdb_verification"
CHECK_NAME = "matches_apdb"


class VerificationConfig(dg.Config):
    repair: bool = True
    """Add missing rows and restore changed cells. The daily schedule only reports."""


def definitions(partitions: dg.DailyPartitionsDefinition) -> dg.Definitions:
    check = dg.AssetCheckSpec(
        CHECK_NAME,
        asset=VERIFIED_NIGHT,
        description="Every cell of the night's chunks has its right value in the PPDB.",
        partitions_def=partitions,
    )
    values = PpdbValues(VERIFIED_NIGHT)

    @dg.asset(
        key=VERIFIED_NIGHT,
        deps=list(DIA_KEYS.values()),
        description="A cell-by-cell comparison of one night's chunks with the PPDB. A backfill also repairs.",
        group_name=GROUP,
        partitions_def=partitions,
        check_specs=linked([check, *values.specs(partitions)]),
    )
    def verified_night(context: dg.AssetExecutionContext, config: VerificationConfig) -> Results:
        from consdb_pipelines.prompt_products.config import open_both, open_ppdb
        from consdb_pipelines.prompt_products.verification import verify

        night = int(context.partition_key)
        with plain_failures(), open_both(run_label(context)) as (apdb, ppdb):
            waits = settings.replication_waits()
            verdicts = list(verify(apdb, ppdb, waits, day_obs=night, repair=config.repair))
        repairs = [[str(verdict.chunk), text] for verdict in verdicts for text in verdict.repaired]
        yield dg.MaterializeResult(
            metadata={
                "chunks": len(verdicts),
                "rows": sum(verdict.rows for verdict in verdicts),
                "proof": text_table(("chunk", "result"), [[str(v.chunk), v.summary] for v in verdicts]),
                **({"repaired": text_table(("chunk", "was"), repairs)} if repairs else {}),
            },
            check_results=[_check_result(night, verdicts)],
        )
        with plain_failures(), open_ppdb(run_label(context)) as ppdb:
            yield from values.results(ppdb, night)

    job = dg.define_asset_job(JOB_NAME, [verified_night], description="Compare one night with the APDB.")

    # By then the night's last chunk has had its wait, and has been copied.
    @dg.schedule(
        name="ppdb_daily_verification",
        job=job,
        cron_schedule=f"40 {day_obs.ROLLOVER_HOUR_UTC} * * *",
        execution_timezone="UTC",
        description="Verifies the night that has just ended, and repairs nothing.",
        default_status=running_if(settings.replication_is_configured()),
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        return dg.RunRequest(
            partition_key=str(day_obs.last_finished(context.scheduled_execution_time)),
            run_config=dg.RunConfig({verified_night.op.name: VerificationConfig(repair=False)}),
        )

    return dg.Definitions(assets=[verified_night], jobs=[job], schedules=[schedule])


def _check_result(night: int, verdicts: Sequence["Verdict"]) -> dg.AssetCheckResult:
    unproven = [verdict for verdict in verdicts if not verdict.is_proven]
    has_faults = any(verdict.faults for verdict in verdicts)
    findings = [[str(v.chunk), text] for v in unproven for text in v.faults or [v.summary]]
    advice = (
        "Materialize this night again, which repairs it. For rows in quarantine, see "
        "`consdb-pipelines ppdb quarantine`."
    )
    summary = f"{len(verdicts) - len(unproven)} of {counted(len(verdicts), 'chunk')} proven."
    return dg.AssetCheckResult(
        check_name=CHECK_NAME,
        passed=bool(verdicts) and not unproven,
        severity=dg.AssetCheckSeverity.ERROR if has_faults else dg.AssetCheckSeverity.WARN,
        description=f"{night}: {summary if verdicts else 'The night has no chunks to compare.'}",
        metadata=({"findings": text_table(("chunk", "finding"), findings)} if findings else {})
        | ({"what_to_do": dg.MetadataValue.text(advice)} if has_faults else {}),
    )
