from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from consdb_pipelines import day_obs
from consdb_pipelines.errors import UsageError


@given(st.dates(date(1000, 1, 1), date(2999, 12, 31)))
def test_both_spellings_give_the_same_day(day):
    assert day_obs.parse(day.isoformat()) == day_obs.parse(f"{day:%Y%m%d}") == int(f"{day:%Y%m%d}")
    assert day_obs.to_date(day_obs.parse(day.isoformat())) == day


@pytest.mark.parametrize(
    "text", ["20261399", "20260229", "260519", "99991231", "-1", "", "2026-0519", "2026W211", "abc"]
)
def test_an_impossible_day_is_wrong_usage(text):
    with pytest.raises(UsageError, match="is not a day"):
        day_obs.parse(text)


def test_the_night_changes_at_noon_utc_in_any_zone():
    noon = datetime(2027, 1, 1, 12, tzinfo=UTC).astimezone(timezone(timedelta(hours=-10)))
    assert day_obs.containing(noon - timedelta(microseconds=1)) == 20261231
    assert day_obs.containing(noon) == 20270101
    assert day_obs.last_finished(noon) == 20261231


def test_a_span_crosses_month_ends_and_runs_forwards_only():
    assert day_obs.span(20240228, 20240301) == [20240228, 20240229, 20240301]
    with pytest.raises(UsageError, match="before the first"):
        day_obs.span(20240301, 20240228)
    with pytest.raises(UsageError, match="check the years"):
        day_obs.span(20240301, 30240301)
