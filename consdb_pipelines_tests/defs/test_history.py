"""Pruning, on Dagster's storage in PostgreSQL."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from consdb_pipelines.defs import history
from consdb_pipelines.defs.prompt_products.keys import REPLICA_CHUNKS, VERIFIED_NIGHT
from consdb_pipelines_tests.support.nights import select
from consdb_pipelines_tests.support.observatory import NIGHT
from consdb_pipelines_tests.support.runs import execute, tick

JOB = "ppdb_replication"


def test_old_runs_go_with_all_their_rows_and_what_is_read_stays(observatory, storage, monkeypatch):
    monkeypatch.setattr(history, "BATCH_RUNS", 3)
    observatory.observe(0.1, range(4))
    with dg.DagsterInstance.get() as instance:
        *old, newest_success = (execute(JOB, instance).run_id for _ in range(4))
        night = execute("ppdb_verification", instance, partition_key=str(NIGHT)).run_id
        with monkeypatch.context() as broken:
            broken.delenv("APDB_CONFIG")
            failed, newest = (execute(JOB, instance, raise_on_error=False).run_id for _ in range(2))
        unfinished = instance.add_run(dg.DagsterRun(JOB)).run_id

        assert execute(f"prune_{JOB}_history", instance).success
        assert history.prune(instance, JOB, datetime.now(UTC) - timedelta(hours=1)) == 0
        assert {*old, failed} < set(instance.get_run_ids())

        monkeypatch.setenv("DAGSTER_HISTORY_DAYS", "0")
        assert execute(f"prune_{JOB}_history", instance).success
        assert instance.get_run_ids(dg.RunsFilter(job_name=JOB)) == [unfinished, newest, newest_success]
        for table in ("event_logs", "asset_check_executions", "run_tags"):
            remaining = {run_id for (run_id,) in select(storage, f"SELECT run_id FROM {table}")}
            assert night in remaining
            assert not remaining & {*old, failed}
        assert instance.get_materialized_partitions(VERIFIED_NIGHT) == {str(NIGHT)}
        assert instance.get_latest_materialization_event(REPLICA_CHUNKS).run_id == newest_success
        assert tick("ppdb_every_minute", instance) == []
