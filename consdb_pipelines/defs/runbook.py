"""Links from the checks to their entries in the runbook."""

from collections.abc import Iterable
from urllib.parse import quote

import dagster as dg

from consdb_pipelines import settings

PAGE = "docs/runbook.md"


def linked(specs: Iterable[dg.AssetCheckSpec]) -> list[dg.AssetCheckSpec]:
    """The same checks, each with a description that ends with its entry."""
    return [
        dg.AssetCheckSpec(
            spec.name,
            asset=spec.asset_key,
            description=f"{spec.description} {_link(spec.name)}",
            blocking=spec.blocking,
            metadata=spec.metadata,
            partitions_def=spec.partitions_def,
        )
        for spec in specs
    ]


def _link(entry: str) -> str:
    if url := settings.runbook_url():
        return f"[Runbook]({quote(url, safe=':/?&=%')}#{entry})"
    return f"Runbook: `{PAGE}#{entry}`"
