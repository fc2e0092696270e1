from concurrent.futures import ThreadPoolExecutor

import pytest

from consdb_pipelines import postgres
from consdb_pipelines.staging import Changes, Merge, Stage
from consdb_pipelines_tests.support.command import wait_for
from consdb_pipelines_tests.support.nights import select


@pytest.fixture
def table(connection):
    connection.execute('CREATE TABLE t (key int PRIMARY KEY, "Odd %.name" int, untouched int)')
    return postgres.describe_tables(connection, "public")["t"]


def merge(connection, table, rows, how):
    with connection.transaction():
        stage = Stage(connection, table, ["key", "Odd %.name"])
        stage.copy_rows(rows)
        return stage.merge(["key"], how)


@pytest.mark.parametrize(
    ("how", "expected", "updated"),
    [
        (Merge.FILL, [1, 20, 3, 40], 1),
        (Merge.PREFER, [10, 20, 3, 40], 2),
        (Merge.REPLACE, [10, 20, None, 40], 3),
    ],
)
def test_each_way_of_merging(connection, table, how, expected, updated):
    connection.execute("INSERT INTO t VALUES (1, 1, 7), (2, NULL, 7), (3, 3, 7)")
    rows = [(1, 10), (2, 20), (3, None), (4, 40)]
    assert merge(connection, table, rows, how) == Changes(added=1, updated=updated)
    assert select(connection, "SELECT * FROM t ORDER BY 1") == list(
        zip([1, 2, 3, 4], expected, [7, 7, 7, None], strict=True)
    )
    assert merge(connection, table, rows, how) == Changes()


def test_a_row_that_another_writer_adds_meanwhile_is_merged(connection, database, table):
    with postgres.connect(database) as other, ThreadPoolExecutor(1) as background:
        with other.transaction():
            other.execute("INSERT INTO t VALUES (1, 1, 7), (2, NULL, 7)")
            merging = background.submit(merge, connection, table, [(1, 10), (2, 20)], Merge.FILL)
            wait_for(lambda: select(other, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        merging.result()
    assert select(connection, "SELECT * FROM t ORDER BY 1") == [(1, 1, 7), (2, 20, 7)]
