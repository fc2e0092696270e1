"""How replication stands after a run."""

from dataclasses import dataclass

from consdb_pipelines.prompt_products import quarantine
from consdb_pipelines.prompt_products.apdb.source import Apdb
from consdb_pipelines.prompt_products.backlog import survey
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.replication import Replicated
from consdb_pipelines.prompt_products.validity import objects_with_broken_intervals
from consdb_pipelines.settings import Waits

# Beyond the longer wait. A replicator that needs more than a chunk's window is falling behind.
LAG_ALLOWANCE_SECONDS = 600
_EXAMPLES = 100


@dataclass(frozen=True)
class Health:
    lag_seconds: float
    lag_limit_seconds: float
    ready: int
    too_young: int
    held: quarantine.Counts
    first_held: list[quarantine.Held]
    broken_objects: list[int]

    @property
    def is_late(self) -> bool:
        return self.lag_seconds > self.lag_limit_seconds

    @property
    def has_backlog(self) -> bool:
        # One may have become ready during the run.
        return self.ready > 1

    @property
    def is_behind(self) -> bool:
        return self.is_late or self.has_backlog


def lag_limit_seconds(waits: Waits) -> float:
    return waits.otherwise + LAG_ALLOWANCE_SECONDS


def examine(apdb: Apdb, ppdb: Ppdb, waits: Waits, run: Replicated) -> Health:
    backlog = survey(apdb, ppdb, waits, recount_seconds=0)
    return Health(
        run.lag_seconds,
        lag_limit_seconds(waits),
        len(backlog.ready),
        len(backlog.too_young),
        quarantine.count(ppdb, quarantine.Selection()),
        list(quarantine.held(ppdb, quarantine.Selection(), _EXAMPLES)),
        objects_with_broken_intervals(ppdb, [chunk.id for chunk in run.chunks]),
    )
