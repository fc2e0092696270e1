"""Replication's health as asset checks."""

from typing import TYPE_CHECKING, Any

import dagster as dg

from consdb_pipelines.defs.common import text_table
from consdb_pipelines.defs.prompt_products.keys import DIA_KEYS, REPLICA_CHUNKS
from consdb_pipelines.prompt_products.tables import DIA_OBJECT
from consdb_pipelines.wording import counted

if TYPE_CHECKING:
    from consdb_pipelines.prompt_products.health import Health

LAG = dg.AssetCheckSpec(
    "replication_lag", asset=REPLICA_CHUNKS, description="Each chunk is copied soon after it is ready."
)
BACKLOG = dg.AssetCheckSpec(
    "replication_backlog", asset=REPLICA_CHUNKS, description="A run leaves at most one ready chunk behind."
)
QUARANTINE = dg.AssetCheckSpec(
    "nothing_in_quarantine",
    asset=REPLICA_CHUNKS,
    description="The PPDB has refused no row, and no update waits for its row.",
)
VALIDITY = dg.AssetCheckSpec(
    "validity_intervals",
    asset=DIA_KEYS[DIA_OBJECT],
    description="The versions just copied neither run backwards nor overlap their neighbours.",
)
SPECS = [LAG, BACKLOG, QUARANTINE, VALIDITY]


def results(health: "Health") -> list[dg.AssetCheckResult]:
    held_items = [
        [str(item.id), str(item.chunk), f"{item.subject}: {item.cause}"] for item in health.first_held
    ]
    return [
        _result(
            LAG,
            f"The oldest new chunk was copied {health.lag_seconds:.0f} s after its last write; "
            f"the limit is {health.lag_limit_seconds:.0f} s.",
            health.is_late and {"what_to_do": "Look for failed runs, or for a stopped schedule or daemon."},
            lag_seconds=round(health.lag_seconds),
        ),
        _result(
            BACKLOG,
            f"Left: {counted(health.ready, 'chunk')} ready, {health.too_young} still being written.",
            health.has_backlog and {"what_to_do": "If this number grows, the PPDB is too slow to keep up."},
            ready_chunks=health.ready,
        ),
        _result(
            QUARANTINE,
            f"{health.held}.",
            any(health.held)
            and {
                "held": text_table(("id", "chunk", "what_and_why"), held_items, sum(health.held)),
                "what_to_do": "Mend the cause and run `consdb-pipelines ppdb quarantine retry`, or `dismiss` "
                "them with a reason. An update is applied by itself when its row arrives.",
            },
            # An update may wait only for a chunk that is not ready yet.
            dg.AssetCheckSeverity.ERROR if health.held.rows else dg.AssetCheckSeverity.WARN,
            rows=health.held.rows,
            waiting_updates=health.held.updates,
        ),
        _result(
            VALIDITY,
            f"{counted(len(health.broken_objects), 'object')} with broken intervals.",
            bool(health.broken_objects)
            and {
                "objects": text_table(["diaObjectId"], [[str(number)] for number in health.broken_objects]),
                "what_to_do": "Backfill ppdb/verified_night, or run `consdb-pipelines ppdb verify --repair`.",
            },
        ),
    ]


def _result(
    spec: dg.AssetCheckSpec,
    summary: str,
    failure: dict[str, Any] | bool,
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR,
    **metadata: Any,
) -> dg.AssetCheckResult:
    """`failure` is False, or what to show of it."""
    return dg.AssetCheckResult(
        asset_key=spec.asset_key,
        check_name=spec.name,
        passed=not failure,
        severity=severity,
        description=summary,
        metadata=metadata | (failure if isinstance(failure, dict) else {}),
    )
