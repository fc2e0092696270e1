"""How one domain stands: what `status` prints, the front page shows and the metrics export."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from consdb_pipelines import postgres, settings

COMMAND = "consdb-pipelines"
QUERY_TIMEOUT_SECONDS = 10
CONNECTION_LABEL = "consdb-pipelines status"


@dataclass(frozen=True)
class Finding:
    """One that has a remedy needs attention."""

    subject: str
    text: str
    remedy: str | None = None
    page: str | None = None  # relative to the root of `serve`


class Sample(NamedTuple):
    metric: str
    value: float
    labels: dict[str, str]


@dataclass
class Standing:
    """A probe fills it in as it goes, so what it has learnt survives a server that stops answering."""

    name: str
    title: str
    to_configure: str
    configured: bool
    # Why the probe did not finish. It may name a host, so it is for the terminal and the log only.
    error: str | None = None
    server: str = "the database"  # the one being asked
    last_success: datetime | None = None
    lag_seconds: float | None = None
    backlog: int | None = None
    rejected: int | None = None
    successes_of_others: dict[str, datetime] = field(default_factory=dict)  # by domain
    findings: list[Finding] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)

    @property
    def reachable(self) -> bool:
        return self.configured and not self.error

    @property
    def needs_attention(self) -> bool:
        return bool(self.error) or any(finding.remedy for finding in self.findings)

    @property
    def verdict(self) -> str:
        if not self.reachable:
            return "unreachable" if self.configured else "not configured"
        return "needs attention" if self.needs_attention else "ok"

    @property
    def last_success_text(self) -> str | None:
        if self.last_success:
            return when(self.last_success)
        if not self.reachable or self.name == "dagster":
            return None
        in_dagster = self.name != "replication" and not settings.dagster_storage_url()
        return "unknown without DAGSTER_POSTGRES_URL" if in_dagster else "none on record"

    def note(self, subject: str, text: str, remedy: str | None = None, page: str | None = None) -> None:
        self.findings.append(Finding(subject, text, remedy, page))

    def measure(self, metric: str, value: float, **labels: str) -> None:
        self.samples.append(Sample(metric, value, labels))


@contextmanager
def reading(database: settings.Database) -> Iterator[postgres.Connection]:
    with (
        postgres.connect(database, label=CONNECTION_LABEL) as connection,
        postgres.read_only(connection, QUERY_TIMEOUT_SECONDS),
    ):
        yield connection


def span(seconds: float) -> str:
    """Rounded to a unit that a person would use."""
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def when(moment: datetime) -> str:
    age = (datetime.now(UTC) - moment).total_seconds()
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC, {span(age)} ago"
