"""What a night holds: its exposures by source, its missing products and its failed quality flags."""

from collections import Counter
from dataclasses import dataclass, field

from consdb_pipelines import postgres
from consdb_pipelines.kpf import catalogue
from consdb_pipelines.kpf.catalogue import Keyword
from consdb_pipelines.kpf.levels import PRODUCTS, Level
from consdb_pipelines.kpf.selection import Filters, Selection

NO_SOURCE = "(none)"


@dataclass
class Summary:
    by_source: Counter[str] = field(default_factory=Counter)
    missing: dict[Level, list[str]] = field(default_factory=dict)
    qc_failures: dict[Keyword, list[str]] = field(default_factory=dict)


def summarise(connection: postgres.Connection, datecode: int) -> Summary:
    flags = [keyword for spec in catalogue.tables() for keyword in spec.keywords if keyword.is_quality_flag]
    names = ["Source", *(f"{level.name}_missing" for level in PRODUCTS), *(flag.name for flag in flags)]
    summary = Summary()
    for page in Selection(connection, names, Filters(datecode, datecode)).pages():
        for obs_id, source, *truths in page:
            summary.by_source[source or NO_SOURCE] += 1
            for level, is_missing in zip(PRODUCTS, truths, strict=False):
                if is_missing:
                    summary.missing.setdefault(level, []).append(obs_id)
            for flag, passed in zip(flags, truths[len(PRODUCTS) :], strict=True):
                if passed is False:
                    summary.qc_failures.setdefault(flag, []).append(obs_id)
    return summary
