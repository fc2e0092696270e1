"""Applying the rules to one instrument's night."""

from dataclasses import dataclass
from operator import attrgetter

from consdb_pipelines import postgres
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.consdb.inventory import take_inventory
from consdb_pipelines.consdb.ranges import format_ranges
from consdb_pipelines.consdb.rules import rules_for


@dataclass(frozen=True)
class Violation:
    """One rule broken by one exposure. These fields are what `consdb check --json` prints."""

    instrument: str
    rule: str
    day_obs: int
    seq_num: int
    detail: str
    detectors: list[int]


@dataclass(frozen=True)
class Report:
    instrument: Instrument
    day_obs: int
    exposures: int
    violations: list[Violation]  # by rule name, then seq_num

    def by_rule(self) -> dict[str, list[Violation]]:
        """The broken rules only, by name."""
        grouped: dict[str, list[Violation]] = {}
        for violation in self.violations:
            grouped.setdefault(violation.rule, []).append(violation)
        return grouped


def check_night(connection: postgres.Connection, instrument: Instrument, day_obs: int) -> Report:
    exposures = take_inventory(connection, instrument, day_obs)
    violations = [
        Violation(
            instrument.name, rule.name, day_obs, exposure.seq_num, found.detail, sorted(found.detectors)
        )
        for rule in sorted(rules_for(instrument), key=attrgetter("name"))
        for exposure in exposures
        if (found := rule.test(instrument, exposure))
    ]
    return Report(instrument, day_obs, len(exposures), violations)


def group_by_detail(violations: list[Violation]) -> list[tuple[str, str]]:
    """Ranges of seq_nums with the detail that they share, so that one dead raft reads as one fault."""
    alike: dict[str, list[int]] = {}
    for violation in violations:
        alike.setdefault(violation.detail, []).append(violation.seq_num)
    return [(format_ranges(seq_nums), detail) for detail, seq_nums in alike.items()]
