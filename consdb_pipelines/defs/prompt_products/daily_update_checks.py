"""How a night's Solar System update stands, as asset checks."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import dagster as dg

from consdb_pipelines.defs.common import text_table
from consdb_pipelines.defs.prompt_products.keys import DAILY_UPDATE

if TYPE_CHECKING:
    from consdb_pipelines.prompt_products.solar_system.delivery import Standing

VALID, AGREE, IN_TIME = "drop_is_valid", "apdb_and_ppdb_agree", "landed_before_next_night"
_DESCRIPTIONS = {
    VALID: "The night's drop is there, whole and consistent.",
    AGREE: "Both databases show every change that the drop made to DIA records.",
    IN_TIME: "The APDB had those changes before the next night began.",
}


def specs(partitions: dg.DailyPartitionsDefinition) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=DAILY_UPDATE, description=text, partitions_def=partitions)
        for name, text in _DESCRIPTIONS.items()
    ]


def results(standing: "Standing") -> list[dg.AssetCheckResult]:
    def result(name: str, summary: str, level: str = "", **metadata: Any) -> dg.AssetCheckResult:
        return dg.AssetCheckResult(
            asset_key=DAILY_UPDATE,
            check_name=name,
            passed=not level,
            severity=dg.AssetCheckSeverity(level or "ERROR"),
            description=f"{standing.night}: {summary}.",
            metadata=metadata,
        )

    update, agreement = standing.update, standing.agreement
    if standing.faults:
        faults = text_table(["file_row_and_cause"], [[fault] for fault in standing.faults])
        advice = "Deliver a mended drop, its manifest last. The sensor then applies it."
        valid = result(
            VALID, "The drop is refused, and changed nothing", "ERROR", faults=faults, what_to_do=advice
        )
    else:
        valid = result(VALID, "The drop is applied")

    if not agreement:
        agree = result(AGREE, "The changes await replication" if update else "Nothing is applied", "WARN")
    elif agreement.differing:
        rows = text_table(["row"], [[text] for text in agreement.examples], agreement.differing)
        advice = "Materialize this night again, which makes the changes again if it is the last applied."
        agree = result(AGREE, str(agreement), "ERROR", rows=rows, what_to_do=advice)
    else:
        agree = result(AGREE, str(agreement))

    due = f"was due by {standing.deadline:%Y-%m-%d %H:%M} UTC"
    if standing.landed_at:
        landed = f"It landed at {standing.landed_at.astimezone(UTC):%Y-%m-%d %H:%M} and {due}"
        in_time = result(IN_TIME, landed, "WARN" if standing.landed_at > standing.deadline else "")
    else:
        is_overdue = datetime.now(UTC) > standing.deadline
        in_time = result(IN_TIME, f"It has not landed, and {due}", "ERROR" if is_overdue else "WARN")
    return [valid, agree, in_time]
