"""What a night's materialization shows."""

import base64
import io
from typing import Any

import dagster as dg

from consdb_pipelines import postgres
from consdb_pipelines.defs.common import text_table
from consdb_pipelines.kpf.ingestion import Outcome
from consdb_pipelines.kpf.selection import Filters
from consdb_pipelines.kpf.summary import summarise

PLOTTED = ("SNRSC548", "kpfmet.BENCH_TOP_BETWEEN_CAMERAS")
_EXAMPLES = 3


def describe_night(connection: postgres.Connection, outcome: Outcome) -> dict[str, Any]:
    summary = summarise(connection, outcome.datecode)
    metadata: dict[str, Any] = {
        "dagster/partition_row_count": summary.by_source.total(),
        "observations_read": outcome.read,
        "strays_skipped": outcome.strays,
    }
    if not summary.by_source:
        return metadata
    by_source = [[source, str(count)] for source, count in summary.by_source.most_common()]
    missing = [[str(level), *_counted(obs_ids)] for level, obs_ids in summary.missing.items()]
    failures = [[flag.name, *_counted(obs_ids)] for flag, obs_ids in summary.qc_failures.items()]
    return metadata | {
        "by_source": text_table(["source", "count"], by_source),
        "missing_products": text_table(["level", "count", "such_as"], missing) if missing else "none",
        "qc_failures": text_table(["flag", "count", "such_as"], failures) if failures else "none",
        "plot": _plot(connection, outcome.datecode),
    }


def _counted(obs_ids: list[str]) -> tuple[str, str]:
    return str(len(obs_ids)), " ".join(obs_ids[:_EXAMPLES])


def _plot(connection: postgres.Connection, datecode: int) -> dg.MetadataValue[Any] | str:
    from consdb_pipelines.kpf.plotting import draw  # matplotlib is slow to import

    if not (figure := draw(connection, PLOTTED, Filters(datecode, datecode))):
        return f"no observation has {' or '.join(PLOTTED)}"
    # Every scan stores one for every night, and WebP is a third of the size of PNG.
    figure.savefig(picture := io.BytesIO(), format="webp", dpi=80, pil_kwargs={"quality": 70})
    encoded = base64.b64encode(picture.getvalue()).decode()
    return dg.MetadataValue.md(f"![{' and '.join(PLOTTED)}](data:image/webp;base64,{encoded})")
