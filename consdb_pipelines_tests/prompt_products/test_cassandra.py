"""What is particular to Cassandra: pages, layouts, and writes that are not atomic."""

import struct
from datetime import timedelta

import pytest
from cassandra import ConsistencyLevel, OperationTimedOut
from cassandra.cluster import Session
from hypothesis import given
from hypothesis import strategies as st
from lsst.dax.apdb import Apdb
from lsst.dax.apdb.cassandra.apdbCassandraSchema import ApdbCassandraSchema
from lsst.dax.apdb.cassandra.sessionFactory import SessionContext

from consdb_pipelines.local import prompt_databases
from consdb_pipelines.prompt_products.apdb import keyspace
from consdb_pipelines.prompt_products.apdb.cql_rows import RowSplitter
from consdb_pipelines.prompt_products.backlog import survey
from consdb_pipelines.settings import Waits
from consdb_pipelines_tests.support.observatory import DUSK, Observatory
from consdb_pipelines_tests.support.prompt_fixtures import CASSANDRA, on


@on(CASSANDRA)
def test_every_request_is_paged_and_at_quorum(observatory, monkeypatch):
    for step in range(3):
        visit = observatory.observe(step / 10, range(20))
    for row in range(9):
        observatory.withdraw(0.5, visit, row)
    monkeypatch.setattr(keyspace, "PAGE_ROWS", 7)
    requests, send = [], Session.execute_async

    def noting(session, statement, *arguments, **options):
        requests.append((statement.consistency_level, statement.fetch_size))
        return send(session, statement, *arguments, **options)

    monkeypatch.setattr(Session, "execute_async", noting)
    assert (observatory.replicate(), observatory.replicate()) == ([0], [])
    observatory.assert_right()
    assert observatory.prune() == {0: []}
    assert set(requests) == {(ConsistencyLevel.QUORUM, 7)}
    assert len(requests) > 3 * 180 / 7


@on(CASSANDRA)
@pytest.mark.parametrize("delay", [timedelta(0), timedelta(days=2)])
def test_rows_that_follow_their_chunk_row_are_found_by_counting(observatory, monkeypatch, delay):
    observatory.observe(0.1, range(3))
    observatory.replicate()
    observatory.sql(
        "UPDATE pipelines_ledger SET read_at = read_at - 2 * %s, counted_at = counted_at - %s", delay, delay
    )
    # The slow writer announced itself before the copy, so the chunk's unique_id stays.
    monkeypatch.setattr(observatory.writer, "_storeReplicaChunk", lambda chunk: None)
    observatory.observe(0.2, range(2, 5))
    assert "3 missing" in observatory.prune()[0][0]
    assert observatory.replicate() == [0]
    observatory.assert_right()


@on(CASSANDRA)
def test_ticks_count_a_chunk_ever_more_seldom_and_still_find_a_late_row(observatory, monkeypatch):
    observatory.observe(0.1, range(3))
    observatory.replicate()
    counts, count = [], observatory.apdb.count
    monkeypatch.setattr(observatory.apdb, "count", lambda chunk: counts.append(chunk) or count(chunk))

    def tick(minutes_since_copy, counted_at_minute):
        observatory.sql(
            "UPDATE pipelines_ledger SET read_at = now() - %s, counted_at = now() - %s",
            timedelta(minutes=minutes_since_copy),
            timedelta(minutes=minutes_since_copy - counted_at_minute),
        )
        counts.clear()
        ready = survey(observatory.apdb, observatory.ppdb, Waits(), is_tick=True).ready
        return len(counts), len(ready)

    assert [tick(1, 0), tick(2, 1), tick(4, 1), tick(9, 4)] == [(1, 0), (0, 0), (1, 0), (0, 0)]
    monkeypatch.setattr(observatory.writer, "_storeReplicaChunk", lambda chunk: None)
    observatory.observe(0.2, range(2, 5))
    assert tick(16, 4) == (1, 1)
    assert observatory.replicate() == [0]
    observatory.assert_right()


@on(CASSANDRA)
@pytest.mark.parametrize("survived", [0, 1, 6, 13, 16])
def test_a_deletion_that_is_cut_short_is_finished_by_the_next(observatory, monkeypatch, survived):
    observatory.withdraw(0.2, observatory.observe(0.1, range(3)), 0)
    observatory.replicate()
    [chunk], send, sent = observatory.apdb.chunks(), Session.execute, []

    def failing(session, statement, **options):
        if len(sent) == survived:
            raise OperationTimedOut
        sent.append(send(session, statement, **options))

    with monkeypatch.context() as patch, pytest.raises(OperationTimedOut):
        patch.setattr(Session, "execute", failing)
        observatory.prune()
    assert observatory.apdb.chunks() == [chunk]
    assert (observatory.replicate(), observatory.prune()) == ([], {0: []})
    assert (observatory.apdb.chunks(), observatory.apdb.count(chunk)) == ([], 0)
    observatory.assert_right()


@on(CASSANDRA)
def test_a_keyspace_is_read_in_the_old_layout_and_after_its_migration(
    observatory, cassandra_port, tmp_path, monkeypatch
):
    path, span = tmp_path / "old.yaml", (DUSK, DUSK + 31 * 86_400)
    new_writer = prompt_databases.create_cassandra_apdb(path, cassandra_port, "old", span, prefix="x")
    config = new_writer.getConfig()
    monkeypatch.setenv("APDB_CONFIG", str(path))
    with SessionContext(config) as session:

        def make_tables(is_new):
            tables = new_writer.schema.tableSchemas
            options = {"enable_replica": True, "has_chunk_sub_partitions": is_new, "prefix": "x"}
            ApdbCassandraSchema(session, "old", tables, **options).makeSchema()

        for name in (
            "DiaObjectChunks2",
            "DiaSourceChunks2",
            "DiaForcedSourceChunks2",
            "ApdbUpdateRecordChunks",
        ):
            session.execute(f'DROP TABLE old."x{name}"')
        make_tables(is_new=False)
        session.execute('DROP TABLE IF EXISTS old."xApdbUpdateRecordChunks"')
        new_writer.metadata.set("version:ApdbCassandraReplica", "1.0.0", force=True)
        with Observatory(Apdb.from_config(config), observatory.database) as old:
            old.observe(0.1, range(4))
            old.observe(1.1, range(4))
            assert old.replicate() == [0, 1]
            old.assert_right()

            make_tables(is_new=True)
            old.reopen(new_writer)
            old.withdraw(2.1, old.observe(1.2, range(4)), 0)
            assert old.replicate() == [1, 2]
            old.assert_right()
            assert old.prune() == {0: [], 1: [], 2: []}
        for name in ("DiaSourceChunks", "DiaSourceChunks2", "ApdbUpdateRecordChunks"):
            assert not session.execute(f'SELECT * FROM old."x{name}"').one()


_CELLS = {
    "bigint": st.binary(min_size=8, max_size=8),
    "float": st.sampled_from([b"\xff" * 4, b"\0\0\0\4", b"\n" * 4]),
    "boolean": st.sampled_from([b"\0", b"\1"]),
    "text": st.text(st.characters(codec="utf8", min_codepoint=1)).map(str.encode)
    | st.integers(60, 300).map(lambda size: b"x" * size),
}


@given(st.data(), st.lists(st.sampled_from(sorted(_CELLS)), min_size=1).map(sorted))
def test_any_page_is_split_at_the_ends_of_its_rows(data, types):
    rows = data.draw(st.lists(st.tuples(*(st.none() | _CELLS[kind] for kind in types)), max_size=5))
    encoded = [
        b"".join(
            struct.pack(">i", -1) if cell is None else struct.pack(">i", len(cell)) + cell for cell in row
        )
        for row in rows
    ]
    expected = [struct.pack(">h", len(types)) + row for row in encoded]
    assert RowSplitter(types).split(len(rows), b"".join(encoded)) == expected
