"""Known gaps: violations that an operator expects, and that raise no alert."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from consdb_pipelines.consdb.instruments import Instrument


@dataclass(frozen=True)
class Acknowledgement:
    """A selector that is None restricts nothing."""

    instrument: Instrument
    rules: frozenset[str]
    days: Sequence[range]
    seq_nums: Sequence[range] | None
    detectors: frozenset[int] | None
    reason: str
    expires: date | None  # the last UTC date on which it holds

    def is_about(self, instrument: Instrument, day_obs: int) -> bool:
        return instrument is self.instrument and _within(day_obs, self.days)

    def has_expired(self, today: date) -> bool:
        return self.expires is not None and today > self.expires

    def covers(self, rule: str, seq_num: int) -> bool:
        return rule in self.rules and (self.seq_nums is None or _within(seq_num, self.seq_nums))


@dataclass(frozen=True)
class KnownGaps:
    """What the file says of one night. A faulty file gives its `error`, and nothing else."""

    in_force: Sequence[Acknowledgement] = ()
    expired: Sequence[Acknowledgement] = ()
    error: str | None = None

    def reason_for(self, rule: str, seq_num: int, detectors: Sequence[int]) -> str | None:
        """None unless the whole violation is expected, so that a new fault cannot hide behind a known one."""
        reasons, unexplained = [], set(detectors)
        for entry in self.in_force:
            if not entry.covers(rule, seq_num):
                continue
            if entry.detectors is None:
                return entry.reason
            if unexplained & entry.detectors:
                reasons.append(entry.reason)
                unexplained -= entry.detectors
        return "; ".join(dict.fromkeys(reasons)) if reasons and not unexplained else None

    def expected_detectors(self, rule: str, seq_num: int, detectors: Sequence[int]) -> set[int]:
        """Those of a violation that some entry names, even if others keep it an alert."""
        return set().union(
            *(
                detectors if entry.detectors is None else entry.detectors.intersection(detectors)
                for entry in self.in_force
                if entry.covers(rule, seq_num)
            )
        )


def _within(number: int, spans: Sequence[range]) -> bool:
    return any(number in span for span in spans)
