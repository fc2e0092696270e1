"""Replication while a site changes the DIA tables, in the ways that docs/sizing.md gives."""

import pytest

from consdb_pipelines.prompt_products.tables import DIA_TABLES
from consdb_pipelines_tests.support.prompt_fixtures import both_backends


@pytest.fixture
def add_to_apdb(observatory):
    """Adds a column to DiaSource, and drops it after the test, since the APDB is shared."""
    apdb = observatory.apdb
    if apdb.is_live:
        execute, table = apdb.connection.execute, 'apdb."DiaSource"'
    else:
        execute, table = apdb.keyspace.execute, f'{apdb.keyspace.config.keyspace}."DiaSourceChunks2"'

    def add(column, source_id, value):
        execute(f"ALTER TABLE {table} ADD {column} int")
        observatory.callback(execute, f"ALTER TABLE {table} DROP {column}")
        key = ""
        if not apdb.is_live:
            rows = apdb.keyspace.select(
                f'SELECT "diaSourceId", apdb_replica_chunk, apdb_replica_subchunk FROM {table}'
            )
            [(_, chunk, sub_chunk)] = (row for row in rows if row[0] == source_id)
            key = f"apdb_replica_chunk = {chunk} AND apdb_replica_subchunk = {sub_chunk} AND"
        execute(f'UPDATE {table} SET {column} = {value} WHERE {key} "diaSourceId" = {source_id}')
        observatory.reopen(observatory.writer)

    return add


@both_backends
def test_a_column_is_added_to_the_ppdb_and_then_to_the_apdb(observatory, add_to_apdb):
    observatory.observe(0.1, range(3))
    assert observatory.replicate() == [0]
    observatory.sql('ALTER TABLE "DiaSource" ADD streak int')
    observatory.reopen(observatory.writer)
    observatory.observe(1.1, range(3))
    assert observatory.replicate() == [1]

    late = observatory.observe(0.2, range(3, 6)).source_id(0).diaSourceId
    add_to_apdb("streak", late, 7)
    assert observatory.replicate() == [0]
    assert observatory.sql('SELECT "diaSourceId", streak FROM "DiaSource" WHERE streak > 0') == [(late, 7)]
    assert (len(observatory.stored("DiaSource")), observatory.held()) == (9, [])
    assert observatory.prune() == {0: [], 1: []}


def test_a_site_may_partition_the_dia_tables(observatory):
    for table in DIA_TABLES:
        observatory.sql(
            f'ALTER TABLE "{table.name}" RENAME TO whole;'
            f' CREATE TABLE "{table.name}" (LIKE whole INCLUDING ALL) PARTITION BY HASH ("{table.key[0]}");'
            " DROP TABLE whole CASCADE"
        )
        for part in range(3):
            observatory.sql(
                f'CREATE TABLE "{table.name}_{part}" PARTITION OF "{table.name}"'
                f" FOR VALUES WITH (MODULUS 3, REMAINDER {part})"
            )
    observatory.observe(0.1, range(20))
    second = observatory.observe(1.1, range(15, 30))
    observatory.close_object(2.2, second, 2)
    observatory.withdraw(2.3, second, 3)
    observatory.withdraw_forced(2.4, second, 4)
    assert observatory.replicate() == [0, 1, 2]
    observatory.assert_right()
    assert observatory.prune() == {0: [], 1: [], 2: []}
