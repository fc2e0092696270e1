"""Applying the rules to one instrument's night."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from consdb_pipelines import postgres
from consdb_pipelines.consdb.acknowledgements import KnownGaps
from consdb_pipelines.consdb.acknowledgements_file import known_gaps
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.consdb.inventory import take_inventory
from consdb_pipelines.consdb.ranges import format_ranges
from consdb_pipelines.consdb.rules import rules_for
from consdb_pipelines.wording import counted


@dataclass(frozen=True)
class Violation:
    """One rule broken by one exposure."""

    rule: str
    day_obs: int
    seq_num: int
    detail: str
    detectors: list[int]
    acknowledged: str | None = None  # the reason, for a known gap

    def as_json(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Report:
    instrument: Instrument
    day_obs: int
    img_types: Mapping[int, str | None]  # of every exposure, in order of seq_num
    violations: list[Violation]  # by rule name, then seq_num; known gaps included
    known_gaps: KnownGaps

    @property
    def exposures(self) -> int:
        return len(self.img_types)

    @property
    def unacknowledged(self) -> list[Violation]:
        return unacknowledged(self.violations)

    @property
    def summary(self) -> str:
        if not self.exposures:
            return "no exposures"
        alerts = len(self.unacknowledged)
        known = len(self.violations) - alerts
        counts = f"{counted(self.exposures, 'exposure')}, {counted(alerts, 'violation')}"
        return f"{counts}, {counted(known, 'known gap')}" if known else counts


def check_night(connection: postgres.Connection, instrument: Instrument, day_obs: int) -> Report:
    rules, gaps = rules_for(instrument), known_gaps(instrument, day_obs)
    img_types, violations = {}, []
    # An outage gives every exposure the same fault, which is then held once.
    faults: dict[str, tuple[str, list[int]]] = {}
    for exposure in take_inventory(connection, instrument, day_obs):
        seq_num = exposure.seq_num
        img_types[seq_num] = exposure.img_type
        for rule in rules:
            if found := rule.test(instrument, exposure):
                detail, detectors = faults.setdefault(found.detail, (found.detail, sorted(found.detectors)))
                reason = gaps.reason_for(rule.name, seq_num, detectors)
                violations.append(Violation(rule.name, day_obs, seq_num, detail, detectors, reason))
    violations.sort(key=attrgetter("rule"))
    return Report(instrument, day_obs, img_types, violations, gaps)


def unacknowledged(violations: Sequence[Violation]) -> list[Violation]:
    """Those that raise the alert and fail a check."""
    return [violation for violation in violations if not violation.acknowledged]


def by_rule(violations: Sequence[Violation]) -> dict[str, list[Violation]]:
    grouped: dict[str, list[Violation]] = {}
    for violation in violations:
        grouped.setdefault(violation.rule, []).append(violation)
    return grouped


def alike(violations: Sequence[Violation]) -> list[list[Violation]]:
    """Groups that share their detail, so that one dead raft reads as one fault.

    The largest come first, as a list may be cut short, and known gaps last.
    """
    groups: dict[tuple[str, str | None], list[Violation]] = {}
    for violation in violations:
        groups.setdefault((violation.detail, violation.acknowledged), []).append(violation)
    return sorted(groups.values(), key=lambda group: (bool(group[0].acknowledged), -len(group)))


def group_by_detail(violations: Sequence[Violation]) -> list[tuple[str, str]]:
    """Ranges of seq_nums, each with its detail and the mark of a known gap."""
    return [
        (
            format_ranges(violation.seq_num for violation in group),
            group[0].detail + (f" [acknowledged: {reason}]" if (reason := group[0].acknowledged) else ""),
        )
        for group in alike(violations)
    ]
