"""The three routes into the TSDB."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from consdb_pipelines.defs.common import Results, plain_failures, run_label
from consdb_pipelines.defs.kpf import checks
from consdb_pipelines.defs.kpf.checks import FILE_CHECKS, WATCHER_CHECKS, check_specs
from consdb_pipelines.defs.kpf.night_metadata import describe_night
from consdb_pipelines.defs.quality import KpfValues
from consdb_pipelines.defs.runbook import linked
from consdb_pipelines.kpf import live, queue, reprocessing, scan
from consdb_pipelines.kpf.ingestion import Outcome, Tsdb, open_tsdb

LIVE = dg.AssetKey(["kpf", "live_observations"])
NIGHT = dg.AssetKey(["kpf", "tsdb_observations"])
REPROCESSED = dg.AssetKey(["kpf", "reprocessed_night"])
# The recipes take hours, where other runs are ended after two.
MAX_REPROCESSING_SECONDS = 48 * 3600
REPROCESSING_POOL = "kpf_reprocessing"

_GROUP, _KINDS = "kpf", {"postgres"}


class IngestConfig(dg.Config):
    force: bool = False
    """Also read the files that have not changed."""


class ReprocessConfig(dg.Config):
    only_drift: bool = False
    """Leave out the main recipe."""
    restart: bool = False
    """Start afresh, even if this night was interrupted."""


@dg.asset(
    key=LIVE,
    check_specs=linked(check_specs(FILE_CHECKS | WATCHER_CHECKS, LIVE)),
    group_name=_GROUP,
    kinds=_KINDS,
)
def live_observations(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
    """The observations that the watcher has queued, once their files are quiet."""
    with _tsdb(context) as tsdb:
        outcomes = live.ingest_batch(tsdb)
        backlog = queue.backlog(tsdb.connection)
        watcher = checks.watcher_results(tsdb.connection, backlog)
    read = sum(outcome.read for outcome in outcomes)
    yield dg.MaterializeResult(
        metadata={"observations_read": read, "still_queued": backlog.waiting},
        check_results=[*checks.file_results(outcomes), *watcher],
    )


def night_assets(partitions: dg.DailyPartitionsDefinition) -> list[dg.AssetsDefinition]:
    values = KpfValues(NIGHT)

    def night_asset(key: dg.AssetKey, pool: str | None = None) -> Callable[..., dg.AssetsDefinition]:
        specs = linked(
            check_specs(FILE_CHECKS, key, partitions) + (values.specs(partitions) if key == NIGHT else [])
        )
        return dg.asset(
            key=key, partitions_def=partitions, check_specs=specs, group_name=_GROUP, kinds=_KINDS, pool=pool
        )

    @night_asset(NIGHT)
    def tsdb_observations(context: dg.AssetExecutionContext, config: IngestConfig) -> Results:
        """Every observation of one UT date, at every level."""
        with _tsdb(context) as tsdb:
            outcome = tsdb.ingest(int(context.partition_key), force=config.force)
            if config.force:
                scan.mark_done(tsdb.connection, outcome.datecode)
            yield _night_result(tsdb, outcome, forced=config.force)
            yield from values.results(tsdb.connection, outcome.datecode)

    # No dependency joins it to the others, so that materializing them with their downstream spares it.
    @night_asset(REPROCESSED, pool=REPROCESSING_POOL)
    def reprocessed_night(
        context: dg.AssetExecutionContext, config: ReprocessConfig
    ) -> Iterator[dg.MaterializeResult[None]]:
        """Rewrites one UT date's files: the main recipe, an ingest, the drift recipe and an ingest."""
        # A backfill's runs take no tags from the definitions.
        context.instance.add_run_tags(
            context.run.run_id, {"dagster/max_runtime": str(MAX_REPROCESSING_SECONDS)}
        )
        with _tsdb(context) as tsdb:
            night = int(context.partition_key)
            request = reprocessing.Request(night, night, config.only_drift)
            [done] = reprocessing.reprocess(tsdb, request, context.log.info, restart=config.restart)
            if done.failure:
                raise dg.Failure(f"{night}: {done.failure}. The files that it left were ingested")
            yield _night_result(tsdb, done.outcome, steps=", ".join(done.steps_run))

    return [tsdb_observations, reprocessed_night]


@contextmanager
def _tsdb(context: dg.AssetExecutionContext) -> Iterator[Tsdb]:
    with plain_failures(), open_tsdb(run_label(context)) as tsdb:
        yield tsdb


def _night_result(tsdb: Tsdb, outcome: Outcome, **metadata: Any) -> dg.MaterializeResult[None]:
    is_empty = not (outcome.observations or outcome.problems)
    return dg.MaterializeResult(
        metadata=describe_night(tsdb.connection, outcome) | metadata,
        check_results=checks.empty_night_results(outcome.datecode)
        if is_empty
        else checks.file_results([outcome]),
    )
