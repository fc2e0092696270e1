"""Links between our pages and Dagster's. Each is None until its setting says where the other is."""

from consdb_pipelines import settings
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.consdb.rules import Rule


def night_page(instrument: Instrument, day_obs: int, rule: Rule) -> str | None:
    base = settings.pages_url()
    return base and f"{base}/nights/{instrument.name}/{day_obs}?rule={rule.name}"


def dagster_check(instrument: Instrument, rule: Rule) -> str | None:
    base = settings.dagster_url()
    return base and f"{base}/assets/{instrument.name}/{rule.table.name}?view=checks&checkDetail={rule.name}"


def dagster_night(instrument: Instrument, day_obs: int) -> str | None:
    base = settings.dagster_url()
    return base and f"{base}/assets/{instrument.name}/exposure?view=partitions&partition={day_obs}"
