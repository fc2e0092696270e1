import pytest

from consdb_pipelines.errors import UsageError
from consdb_pipelines.prompt_products.config import open_ppdb
from consdb_pipelines.quality.checks import COORDINATES
from consdb_pipelines.quality.ppdb import examine
from consdb_pipelines_tests.quality.support import findings, write_suite
from consdb_pipelines_tests.support.observatory import NIGHT

VISIT = NIGHT * 100_000


@pytest.fixture
def visits(observatory):
    """Three visits of twenty objects in the night, and one in the next, with real visit ids."""
    made = [observatory.observe(when, range(20)) for when in (0.1, 0.2, 1.5, 144.1)]
    observatory.replicate()
    for table in ("DiaSource", "DiaForcedSource"):
        observatory.sql(f'UPDATE "{table}" SET visit = {VISIT} + visit + 100000 * (visit / 4)')
    return made


def test_a_good_night_passes_for_a_read_only_session_and_an_empty_one_has_no_verdict(visits):
    with open_ppdb() as ppdb:
        ppdb.connection.execute("SET default_transaction_read_only = on")
        verdicts = examine(ppdb, NIGHT)
        assert examine(ppdb, 20260518) == {}
    assert (findings(verdicts), verdicts[COORDINATES].rows, verdicts[COORDINATES].is_sample) == (
        [],
        180,
        False,
    )


def test_each_planted_fault_is_found_by_its_key(observatory, visits):
    def change(row, assignment):
        source = visits[1].source_id(row).diaSourceId
        observatory.sql(f'UPDATE "DiaSource" SET {assignment} WHERE "diaSourceId" = {source}')
        return f"diaSourceId {source}"

    object_id = visits[0].object_id(0).diaObjectId
    [(start,)] = observatory.sql(
        'UPDATE "DiaObject" SET "validityEndMjdTai" = 1 WHERE "diaObjectId" = %s AND "validityStartMjdTai" ='
        ' (SELECT min("validityStartMjdTai") FROM "DiaObject") RETURNING "validityStartMjdTai"',
        object_id,
    )
    observatory.sql(
        'UPDATE "DiaForcedSource" SET "diaObjectId" = 7'
        f' WHERE ("diaObjectId", visit) = ({object_id}, {VISIT + 3})'
    )
    change(8, '"diaObjectId" = NULL')
    change(9, '"diaObjectId" = 0')
    wanted = {
        "DiaSource ra is outside 0 to 360": change(0, "ra = 361"),
        "DiaSource dec is NaN": change(1, "dec = 'NaN'"),
        "DiaSource midpointMjdTai is outside the night": change(2, '"midpointMjdTai" = 51544'),
        "DiaSource timeProcessedMjdTai is before midpointMjdTai": change(3, '"timeProcessedMjdTai" = 0'),
        "DiaSource visit is of another night than its time": change(4, "visit = 2025010100001"),
        "DiaSource diaObjectId is not in DiaObject": change(5, f'"diaObjectId" = {2**62 + 1}'),
        "DiaSource detector is outside 0 to 204": change(6, "detector = 205"),
        "DiaObject validityEndMjdTai is before validityStartMjdTai": (
            f"diaObjectId/validityStartMjdTai {object_id}/{start}"
        ),
        "DiaForcedSource diaObjectId is not in DiaObject": f"diaObjectId/visit/detector 7/{VISIT + 3}/0",
    }
    found = findings(examine(observatory.ppdb, NIGHT))
    assert {problem.partition(":")[0]: keys for _, problem, _, keys in found} == wanted
    assert any(problem.endswith(str(2**62 + 1)) for _, problem, *_ in found)


def test_a_large_night_is_sampled_from_every_visit_and_says_so(observatory, visits, monkeypatch):
    monkeypatch.setenv("QUALITY_PPDB_MAX_ROWS", "30")
    for table in ("DiaSource", "DiaForcedSource", "DiaObject"):
        observatory.sql(f'UPDATE "{table}" SET dec = 99')
    observatory.sql('UPDATE "DiaSource" SET ra = -visit %% 10 WHERE visit < %s', VISIT + 4)
    verdict = examine(observatory.ppdb, NIGHT)[COORDINATES]
    assert verdict.is_sample
    assert "Only a sample of DiaForcedSource, DiaObject, DiaSource" in verdict.notes[0]
    assert [(found.problem, found.rows) for found in verdict.findings] == [
        ("DiaObject dec is outside -90 to 90: 99", 20),
        ("DiaSource ra is outside 0 to 360: -1, -2, -3", 30),
        ("DiaSource dec is outside -90 to 90: 99", 30),
        ("DiaForcedSource dec is outside -90 to 90: 99", 30),
    ]
    monkeypatch.setenv("QUALITY_PPDB_MAX_ROWS", "all")
    with pytest.raises(UsageError, match="QUALITY_PPDB_MAX_ROWS"):
        examine(observatory.ppdb, NIGHT)


def test_without_the_time_index_visits_are_found_by_id_and_site_suites_run(
    observatory, visits, tmp_path, monkeypatch
):
    observatory.sql("DROP INDEX pipelines_dia_source_midpoint")
    suite = "expectations: [{type: expect_table_row_count_to_equal, kwargs: {value: 1}}]"
    write_suite(monkeypatch, tmp_path, "ppdb/diasource.yml", suite)
    verdicts = examine(observatory.ppdb, NIGHT)
    assert [found[1] for found in findings(verdicts)] == [
        "diasource.yml: expect_table_row_count_to_equal(): found 60"
    ]
    assert "ppdb init" in verdicts[COORDINATES].notes[0]
