from dataclasses import replace

import psycopg
import pytest
from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.copying import binary_pages, copied_pages, copy_binary
from consdb_pipelines_tests.support.nights import select


@pytest.mark.parametrize("rows", [0, 1, 1999, 2000, 2001, 30_000])
def test_binary_rows_arrive_once_each_whatever_the_last_page_holds(connection, database, rows):
    connection.execute("CREATE TABLE t (n int, text text)")
    query = sql.SQL("SELECT n, repeat('x', n % 300) FROM generate_series(1, {}) AS n").format(rows)
    with postgres.connect(database) as source:
        copy_binary(connection, sql.Identifier("t"), ["n", "text"], binary_pages(source, query))
        assert select(source, "TABLE t ORDER BY 1") == [(n, "x" * (n % 300)) for n in range(1, rows + 1)]


@pytest.mark.parametrize("last", [1, 5, 50_000])
def test_an_error_part_way_is_raised_and_not_taken_for_the_end(connection, last):
    query = sql.SQL("SELECT 1 / ({} - n) FROM generate_series(1, 60000) AS n").format(last)
    with pytest.raises(psycopg.errors.DivisionByZero):
        list(copied_pages(connection, query, "FORMAT csv"))
    assert select(connection, "SELECT 1") == [(1,)]


def test_a_server_that_goes_away_part_way_is_an_error(connection, database):
    with postgres.connect(database) as source:
        pages = copied_pages(source, sql.SQL("SELECT generate_series(1, 100000000)"), "FORMAT csv")
        next(pages)
        connection.execute("SELECT pg_terminate_backend(%s)", [source.info.backend_pid])
        with pytest.raises(psycopg.OperationalError):
            list(pages)


def test_a_urls_options_may_repeat_our_own(database):
    options = {"host": database.host, "application_name": "theirs", "client_encoding": "latin1"}
    with postgres.connect(replace(database, host="", options=options), label="ours") as connection:
        assert select(connection, "SHOW client_encoding") == [("UTF8",)]
