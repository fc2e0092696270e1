"""The periodic scan's clock and its place."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from consdb_pipelines.kpf import scan
from consdb_pipelines.kpf.ingestion import open_tsdb
from consdb_pipelines.kpf.levels import Level

HOUR = timedelta(hours=1)
START = scan.period_start(datetime(2024, 5, 31, 12, tzinfo=UTC))
NIGHTS = [20240424, 20240423, 20240422]


def make_folders(tsdb, nights):
    for night in nights:
        (tsdb.roots[Level.L0] / str(night)).mkdir()


def scanned(moment, *, failing=(), at_most=10):
    """Each night through a new connection, as after a restart."""
    taken = []
    while len(taken) < at_most:
        with open_tsdb() as tsdb:
            if not (night := scan.take_night(tsdb, NIGHTS[-1], moment)):
                break
            taken.append(night)
            if night not in failing:
                scan.mark_done(tsdb.connection, night)
    return taken


@given(st.datetimes(datetime(2022, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)))
def test_periods_are_48_hours_whatever_the_month(moment):
    start = scan.period_start(moment)
    assert start <= moment < start + 48 * HOUR
    assert scan.period_start(start + 48 * HOUR) == start + 48 * HOUR
    assert scan.period_start(start + 48 * HOUR - timedelta.resolution) == start


def test_one_scan_a_period_newest_first_however_late_the_last_began(tsdb):
    # Dagster has no partition for the first or the last of these.
    make_folders(tsdb, [20240421, *NIGHTS, 20990101])
    assert scanned(START + 40 * HOUR) == NIGHTS
    assert scanned(START + 47 * HOUR) == []
    assert scanned(START + 48 * HOUR) == NIGHTS
    assert scanned(START + 1000 * HOUR) == NIGHTS
    assert scanned(START + 1001 * HOUR) == []


def test_a_scan_reaches_the_oldest_night_before_the_next_begins(tsdb):
    make_folders(tsdb, NIGHTS)
    assert scanned(START, at_most=1) == NIGHTS[:1]
    assert scanned(START + 48 * HOUR) == NIGHTS[1:] + NIGHTS


def test_a_failed_night_is_tried_again_last_and_ends_nothing(tsdb):
    make_folders(tsdb, NIGHTS)
    assert scanned(START, failing=NIGHTS[:1]) == [*NIGHTS, NIGHTS[0]]
    assert scan.progress(tsdb.connection) == (START, 3, 2, 0)
    assert scanned(START + 48 * HOUR) == NIGHTS
