"""An error in the PPDB while the APDB is being read leaves nothing waiting for that reading."""

from concurrent.futures import Future
from threading import Thread

import psycopg
import pytest

from consdb_pipelines.copying import copied_pages
from consdb_pipelines.prompt_products import replication
from consdb_pipelines.prompt_products.config import open_both
from consdb_pipelines.prompt_products.ppdb import ledger, records
from consdb_pipelines.prompt_products.ppdb.rows import copy_directly
from consdb_pipelines.prompt_products.replication import replicate
from consdb_pipelines.prompt_products.tables import DIA_TABLES
from consdb_pipelines.prompt_products.verification import verify
from consdb_pipelines.settings import Waits


@pytest.mark.parametrize(
    ("module", "amid"), [(ledger, "xxh3_64_intdigest"), (records, "parse")], ids=["rows", "records"]
)
@pytest.mark.parametrize("work", ["first copy", "second copy", "verification"])
def test_the_reading_is_ended_and_does_not_block_the_rollback(observatory, monkeypatch, work, module, amid):
    if work != "first copy":
        observatory.observe(0.05, range(3))
        observatory.replicate()
    # With pages of two rows, the APDB's connection is still in its COPY at the failure.
    monkeypatch.setattr(copied_pages, "__defaults__", (2,))
    observatory.withdraw(0.2, observatory.observe(0.1, range(9)), 0)
    if work == "verification":
        observatory.replicate()
    outcome = Future()

    def fail(item):
        raise psycopg.OperationalError("the PPDB has gone")

    def attempt():
        try:
            with open_both() as (apdb, ppdb):
                list(verify(apdb, ppdb, Waits())) if work == "verification" else replicate(
                    apdb, ppdb, Waits()
                )
        except Exception as error:
            outcome.set_result(error)

    with monkeypatch.context() as patch:
        patch.setattr(module, amid, fail)
        Thread(target=attempt, daemon=True).start()
        assert str(outcome.result(timeout=60)) == "the PPDB has gone"
    observatory.replicate()
    observatory.assert_right()


@pytest.mark.parametrize("refused", DIA_TABLES, ids=lambda table: table.name)
def test_a_table_that_is_refused_before_its_last_page_costs_no_row(observatory, monkeypatch, refused):
    monkeypatch.setattr(copied_pages, "__defaults__", (2,))
    observatory.observe(0.1, range(9))
    outcome = Future()

    def refusing(ppdb, table, columns, pages):
        if table is refused:
            next(pages)
            raise psycopg.DataError
        copy_directly(ppdb, table, columns, pages)

    def attempt():
        with open_both() as (apdb, ppdb):
            outcome.set_result(replicate(apdb, ppdb, Waits()).added)

    monkeypatch.setattr(replication, "copy_directly", refusing)
    Thread(target=attempt, daemon=True).start()
    added = outcome.result(timeout=60)
    assert [added[table.name] for table in DIA_TABLES] == [9, 9, 9]
    observatory.assert_right()
