"""One step per instrument and night: load what there is to load, then check.

The checks are inline and the step cannot be split, because Dagster counts a partitioned check only
for the materialization that it came with.
"""

from collections.abc import Generator

import dagster as dg

from consdb_pipelines import postgres, settings
from consdb_pipelines.consdb import alerts, problems
from consdb_pipelines.consdb.acknowledgements import KnownGaps
from consdb_pipelines.consdb.checking import check_night
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.consdb.outcome import Outcome
from consdb_pipelines.consdb.tables import EXPOSURE, HEADER_TABLES, TABLES, TableSpec, count_rows
from consdb_pipelines.defs.common import MAX_TEXT_LENGTH, Results, plain_failures, run_label
from consdb_pipelines.defs.consdb.checks import asset_key, check_results, check_specs
from consdb_pipelines.defs.quality import ConsDbValues
from consdb_pipelines.defs.runbook import linked
from consdb_pipelines.quality.gaps import seq_num_gaps
from consdb_pipelines.settings import ConsDbRoots


class NightConfig(dg.Config):
    overwrite: bool = False
    """Replace stored values with those that the files supply."""


def night_assets(instrument: Instrument, partitions: dg.DailyPartitionsDefinition) -> dg.AssetsDefinition:
    values = ConsDbValues(instrument)

    @dg.multi_asset(
        name=f"{instrument.name}_night",
        specs=[_asset_spec(instrument, table) for table in TABLES],
        check_specs=linked([*check_specs(instrument, partitions), *values.specs(partitions)]),
        partitions_def=partitions,
    )
    def night(context: dg.AssetExecutionContext, config: NightConfig) -> Results:
        exposures, gaps = yield from _load_and_check(context, instrument, config.overwrite)
        yield from values.results(int(context.partition_key), exposures, run_label(context))
        if gaps.error:
            raise dg.Failure(gaps.error)

    return night


def _load_and_check(
    context: dg.AssetExecutionContext, instrument: Instrument, overwrite: bool
) -> Generator[dg.MaterializeResult[None], None, tuple[int, KnownGaps]]:
    """It returns only these of the report, so that the suites on values can have its memory."""
    day_obs, roots = int(context.partition_key), settings.consdb_roots()
    try:
        with postgres.connect(settings.consdb_database(), label=run_label(context)) as connection:
            outcome = _load(connection, instrument, day_obs, roots, overwrite)
            unloaded = problems.recorded(connection, instrument, day_obs)
            counts = count_rows(connection, instrument, day_obs)
            gaps = seq_num_gaps(connection, instrument, day_obs)[:MAX_TEXT_LENGTH] or "none"
            report = check_night(connection, instrument, day_obs)
    except Exception as error:
        alerts.log_failure(instrument, day_obs, error)
        with plain_failures():
            raise
    alerts.log_report(report)
    results = check_results(report, unloaded, outcome.files if roots else None)
    for table in TABLES:
        key = asset_key(instrument, table)
        yield dg.MaterializeResult(
            asset_key=key,
            metadata={
                "dagster/partition_row_count": counts.get(table.name),
                **_activity(table, roots, outcome),
                **({"seq_num_gaps": gaps} if table is EXPOSURE else {}),
            },
            check_results=[result for result in results if result.asset_key == key],
        )
    return report.exposures, report.known_gaps


def _asset_spec(instrument: Instrument, table: TableSpec) -> dg.AssetSpec:
    return dg.AssetSpec(
        asset_key(instrument, table),
        deps=[asset_key(instrument, table.parent)] if table.parent else [],
        description=table.description,
        group_name=instrument.name,
        kinds={"postgres"},
        metadata={"dagster/table_name": f"{instrument.schema}.{table.name}"},
    )


def _load(
    connection: postgres.Connection, instrument: Instrument, day_obs: int, roots: ConsDbRoots, overwrite: bool
) -> Outcome:
    if not roots:
        return Outcome()
    from consdb_pipelines.consdb.ingestion import ingest_night  # Arrow is slow to import

    return ingest_night(connection, instrument, day_obs, roots, overwrite=overwrite)


def _activity(table: TableSpec, roots: ConsDbRoots, outcome: Outcome) -> dict[str, str | int]:
    if not (roots.headers if table in HEADER_TABLES else roots.quicklook):
        return {"mode": "observed"}
    changes = outcome.changes[table.name]
    return {"mode": "loaded", "rows_added": changes.added, "rows_updated": changes.updated}
