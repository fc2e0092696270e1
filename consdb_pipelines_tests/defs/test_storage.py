"""Dagster's storage, as our dagster.yaml sets it up."""

import dagster as dg

from consdb_pipelines.defs.storage import IDLE_CONNECTIONS
from consdb_pipelines_tests.support.nights import select

OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


def writers(storage):
    """The server processes that have stored events."""
    return select(storage, "SELECT count(*), count(DISTINCT writer) FROM event_logs")


def observe(instance):
    instance.report_runless_asset_event(dg.AssetObservation("anything"))


def test_events_share_a_connection_across_instances_and_outlive_it(storage):
    dg.DagsterInstance.get().dispose()
    storage.execute("ALTER TABLE event_logs ADD writer integer DEFAULT pg_backend_pid()")
    for _ in range(10):
        with dg.DagsterInstance.get() as instance:
            observe(instance)
    [(events, connections)] = writers(storage)
    assert events == 10
    assert connections <= IDLE_CONNECTIONS

    with dg.DagsterInstance.get() as instance:
        observe(instance)
        assert (True,) in select(storage, f"SELECT pg_terminate_backend(pid, 5000) {OTHERS}")
        observe(instance)
    assert writers(storage)[0][0] == 12


def test_a_transaction_leaves_later_statements_committed(storage):
    with dg.DagsterInstance.get() as instance:
        for _ in range(IDLE_CONNECTIONS + 1):
            observe(instance)
            instance.add_run(dg.DagsterRun("job"))
        assert select(storage, "SELECT count(*) FROM runs") == [(IDLE_CONNECTIONS + 1,)]
        assert not select(storage, f"SELECT pid {OTHERS} AND state = 'idle in transaction'")
