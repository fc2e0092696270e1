"""A PPDB that goes away while the APDB is being read ends the work in its own error."""

from concurrent.futures import Future
from threading import Thread

import psycopg
import pytest

from consdb_pipelines.copying import copied_pages
from consdb_pipelines.prompt_products.config import open_both
from consdb_pipelines.prompt_products.ppdb import ledger, records
from consdb_pipelines.prompt_products.replication import replicate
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
