"""Refused rows and waiting updates."""

import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lsst.dax.apdb import apdbUpdateRecord as upstream

from consdb_pipelines.errors import UsageError
from consdb_pipelines.prompt_products import quarantine
from consdb_pipelines.prompt_products.apdb.source import UpdateRecord
from consdb_pipelines.prompt_products.ppdb import records
from consdb_pipelines.prompt_products.quarantine import Selection
from consdb_pipelines_tests.support.observatory import chunk
from consdb_pipelines_tests.support.prompt_fixtures import (
    CASSANDRA,
    SKIPPING_OBJECTS,
    both_backends,
    every_backend,
    on,
)


def retry(observatory, **selection):
    quarantine.retry(observatory.apdb, observatory.ppdb, Selection(**selection))


@every_backend
def test_a_refused_row_is_kept_whole_and_goes_through_once_the_cause_is_mended(observatory):
    observatory.sql('ALTER TABLE "DiaSource" ADD CONSTRAINT sane CHECK (x < 1e6)')
    observatory.sql('ALTER TABLE "DiaObject" ADD CONSTRAINT few CHECK ("nDiaSources" < 1000)')
    observatory.observe(0.1, range(9))
    visit = observatory.visit(0.2, range(9))
    visit.sources.loc[[2, 7], "x"] = np.float32(1e7 / 3)
    visit.objects.loc[4, "nDiaSources"] = 1000
    observatory.store(visit)
    observatory.withdraw(1.1, visit, 2)
    observatory.observe(1.2, range(9))
    assert observatory.replicate() == [0, 1]
    held = observatory.held()
    assert [(item.kind, item.table) for item in held] == [
        ("row", "DiaObject"),
        *[("row", "DiaSource")] * 2,
        ("update", "DiaSource"),
    ]
    assert '"sane"' in held[1].cause
    assert {item.content["diaSourceId"] for item in held[1:3]} == set(visit.sources["diaSourceId"][[2, 7]])
    assert len(observatory.stored("DiaSource")) == 25
    assert observatory.faults() == {0: ["DiaObject: 1 row in quarantine", "DiaSource: 2 rows in quarantine"]}
    assert all(observatory.prune().values())

    retry(observatory)
    assert observatory.held() == held
    observatory.sql(
        'ALTER TABLE "DiaSource" DROP CONSTRAINT sane; ALTER TABLE "DiaObject" DROP CONSTRAINT few'
    )
    retry(observatory)
    assert observatory.held() == []
    observatory.assert_right()


@on(CASSANDRA, SKIPPING_OBJECTS)
def test_what_only_cassandra_accepts_costs_one_row_each(observatory):
    visit = observatory.visit(0.1, range(5))
    visit.sources.loc[0, "x"] = np.nan
    visit.sources.loc[1, "band"] = "far too long"
    visit.sources.loc[2, "band"] = "\0"
    observatory.store(visit)
    assert observatory.replicate() == [0]
    null, long, nul = sorted(observatory.held(), key=lambda item: item.content["diaSourceId"])
    assert (null.cause, "too long" in long.cause) == ("the PPDB refuses NULL in x", True)
    assert (long.content["band"], nul.content["band"]) == ("far too long", "<NUL byte>")
    assert len(observatory.stored("DiaSource")) == 2
    assert observatory.replicate() == []
    assert observatory.faults(repair=True) == {0: ["DiaSource: 3 rows in quarantine"]}
    retry(observatory)
    assert len(observatory.held()) == 3


@both_backends
def test_a_dismissed_item_is_kept_with_its_reason_and_blocks_nothing(observatory):
    observatory.sql('ALTER TABLE "DiaSource" ADD CHECK (x < 1e6)')
    visit = observatory.visit(0.1, range(3))
    visit.sources.loc[1, "x"] = np.float32(1e7)
    observatory.store(visit)
    observatory.withdraw(0.2, visit, 1)
    observatory.replicate()
    before = observatory.held()
    with pytest.raises(UsageError, match="nothing with id 99"):
        quarantine.dismiss(observatory.ppdb, Selection([before[0].id, 99]), "typo")
    assert quarantine.dismiss(observatory.ppdb, Selection(chunk=chunk(0)), "it's a {cosmic} ray, 100%") == 2
    observatory.observe(0.3, [7])
    assert observatory.replicate() == [0]
    assert (observatory.held(), observatory.faults(repair=True)) == ([], {})
    assert observatory.prune() == {0: []}
    assert [(item.content, item.dismissed_because) for item in observatory.held(with_dismissed=True)] == [
        (item.content, "it's a {cosmic} ray, 100%") for item in before
    ]


@on(CASSANDRA, SKIPPING_OBJECTS)
@pytest.mark.parametrize("again", [0.2, 1.2])
def test_a_visit_stored_twice_does_not_stop_the_line(observatory, again):
    visit = observatory.observe(0.1, range(4))
    observatory.replicate()
    second = observatory.visit(again, range(4))
    second.sources[:], second.forced_sources[:] = visit.sources, visit.forced_sources
    second.sources.loc[3, "x"] = np.float32(-1)
    observatory.store(second)
    observatory.observe(2.1, range(4))
    assert observatory.replicate()[-1] == 2
    [rival] = observatory.held()
    assert (rival.content["x"], "stored twice" in rival.cause) == (-1, True)
    quarantine.dismiss(observatory.ppdb, Selection([rival.id]), "processed twice")
    observatory.assert_right()


@both_backends
def test_a_record_that_is_not_understood_waits_whole(observatory):
    visit = observatory.observe(0.1, [0])
    fields = asdict(visit.source_id(0)) | {"timeWithdrawnMjdTai": float("nan")}
    observatory.write_record(0.2, upstream.ApdbWithdrawDiaSourceRecord, **fields)
    observatory.replicate()
    [item] = observatory.held()
    assert (item.cause, item.content["timeWithdrawnMjdTai"]) == ("the record is not understood", "NaN")
    observatory.assert_right()


_VALUES = st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.lists(st.integers()))
_FIELDS = (
    "diaObjectId diaSourceId visit detector ssObjectId nDiaSources validityEndMjdTai timeWithdrawnMjdTai"
)


@given(
    st.sampled_from(sorted(upstream.ApdbUpdateRecord._update_types)),
    st.fixed_dictionaries({name: st.one_of(st.integers(0, 2**32), _VALUES) for name in _FIELDS.split()}),
)
def test_any_payload_gives_values_that_fit_their_columns(kind, fields):
    update = records.parse(UpdateRecord(10**18, 0, None, json.dumps(fields | {"update_type": kind})))
    assert update.kind in (kind, "not understood")
    for number in (update.target_id, update.visit, update.detector, update.new_id):
        assert number is None or (type(number) is int and abs(number) < 2**63)
    assert abs(update.new_count or 0) < 2**31
    assert np.isfinite(update.new_time or 0)


def test_a_dismissed_update_that_is_retried_in_vain_stays_dismissed(observatory):
    observatory.give_to_asteroid(0.2, observatory.visit(0.1, [0]), 0, 5)
    observatory.replicate()
    [waiting] = observatory.held()
    chosen = quarantine.Selection([waiting.id], with_dismissed=True)
    quarantine.dismiss(observatory.ppdb, chosen, "its visit was lost")
    quarantine.retry(observatory.apdb, observatory.ppdb, chosen)
    assert [item.dismissed_because for item in observatory.held(with_dismissed=True)] == [
        "its visit was lost"
    ]
