"""The focal plane as SVG, coloured by how many exposures each detector is at fault in.

Only numbers and our own names go into it, so nothing needs escaping.
"""

from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from consdb_pipelines.consdb.checking import Report, Violation
from consdb_pipelines.consdb.instruments import LSSTCAM, Instrument
from consdb_pipelines.consdb.rules import Rule
from consdb_pipelines.overview import geometry
from consdb_pipelines.wording import counted

SOUND, KNOWN = "#e4e9ee", "#8fbfe8"
# They darken steadily, so that they can be ranked without seeing their hues.
SHADES = ("#fde3a7", "#fbb969", "#f28444", "#d9482b", "#9e1420")
_INK = "#4b5563"
_HALF_WIDTH = 330


@dataclass(frozen=True)
class Tally:
    """In how many exposures each detector is at fault."""

    instrument: Instrument
    fault: str
    unexpected: Counter[int]
    known: Counter[int]

    def __bool__(self) -> bool:
        return bool(self.unexpected or self.known)

    def ranking(self) -> list[tuple[int, bool, str]]:
        """Each count, whether it is of known gaps, and the detectors that have it. The worst come first."""
        groups = defaultdict(list)
        for is_known, counts in ((False, self.unexpected), (True, self.known)):
            for detector, count in counts.most_common():
                groups[count, is_known].append(detector)
        return [(*key, self.instrument.describe_detectors(found)) for key, found in groups.items()]


def tally(report: Report, rules: Sequence[Rule], violations: Sequence[Violation] | None = None) -> Tally:
    """For rules that find the same kind of fault, over the whole night or some of its violations."""
    names = {rule.name for rule in rules}
    counts = Tally(report.instrument, rules[0].detector_fault or "", Counter(), Counter())
    chosen = [
        each for each in (report.violations if violations is None else violations) if each.rule in names
    ]
    for seq_num, of_exposure in groupby(sorted(chosen, key=attrgetter("seq_num")), attrgetter("seq_num")):
        unexpected, known = set[int](), set[int]()
        for violation in of_exposure:
            real = report.instrument.detectors.intersection(violation.detectors)
            expected = report.known_gaps.expected_detectors(violation.rule, seq_num, violation.detectors)
            unexpected |= real - expected
            known |= real & expected
        counts.unexpected.update(unexpected)
        counts.known.update(known)
    return counts


def as_markdown(report: Report, rule: Rule) -> str | None:
    """A picture that needs no server, if there is anything to see in it."""
    if report.instrument is not LSSTCAM or not (counts := tally(report, [rule])):
        return None
    encoded = b64encode(draw(counts, tooltips=False).encode()).decode()
    return f"![The focal plane](data:image/svg+xml;base64,{encoded})"


def draw(counts: Tally, *, tooltips: bool = True) -> str:
    """LSSTCam's. The shades span the counts that occur, so that a dead raft stands out on a bad night too."""
    low, high = min(counts.unexpected.values(), default=0), max(counts.unexpected.values(), default=0)
    parts = [_sensor(counts, detector, low, high, tooltips) for detector in sorted(LSSTCAM.detectors)]
    parts += map(_raft, sorted({sensor.partition("_")[0] for sensor in LSSTCAM.sensors}))
    side, height = 2 * _HALF_WIDTH, 2 * _HALF_WIDTH + 30
    corner = f"{-_HALF_WIDTH} {-_HALF_WIDTH} {side} {height}"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{corner}" width="{side}" height="{height}"'
        f' role="img" aria-label="The focal plane" font-family="sans-serif" font-size="11"'
        f' text-anchor="middle" fill="{_INK}">'
        f'<rect x="{-_HALF_WIDTH}" y="{-_HALF_WIDTH}" width="{side}" height="{height}" rx="8" fill="#fff"/>'
        f"{''.join(parts)}{_legend(counts, low, high)}</svg>"
    )


def _shade(count: int, low: int, high: int) -> str:
    return SHADES[round((count - low) / (high - low) * (len(SHADES) - 1)) if high > low else -1]


def _sensor(counts: Tally, detector: int, low: int, high: int, tooltips: bool) -> str:
    name, unexpected, known = LSSTCAM.sensors[detector], counts.unexpected[detector], counts.known[detector]
    x, y, width, height = geometry.place_of(name)
    colour = _shade(unexpected, low, high) if unexpected else KNOWN if known else SOUND
    shape = (
        f'<rect x="{x - width / 2:.0f}" y="{-y - height / 2:.0f}" width="{width - 1:.0f}"'
        f' height="{height - 1:.0f}" fill="{colour}"/>'
    )
    if tooltips or unexpected or known:
        style = ' fill="#fff"' if colour in SHADES[-2:] else ' opacity=".55"' if colour == SOUND else ""
        size = ' font-size="9"' if width < height else ""
        shape += f'<text x="{x:.0f}" y="{-y + 4:.0f}"{style}{size}>{detector}</text>'
    if not tooltips:
        return shape
    among = f", {known} of them acknowledged" if known else ""
    tip = f"{detector} ({name}): {counts.fault} in {counted(unexpected + known, 'exposure')}{among}"
    return f'<g data-detector="{detector}"><title>{tip}</title>{shape}</g>'


def _raft(raft: str) -> str:
    """Its name is at its upper left, or for a corner raft in the place that has no sensor."""
    x, y = geometry.raft_centre(raft)
    if geometry.is_corner(raft):
        return f'<text x="{x:.0f}" y="{-y + 4:.0f}" font-weight="bold">{raft}</text>'
    left, top, side = x - geometry.RAFT_PITCH / 2, -y - geometry.RAFT_PITCH / 2, geometry.RAFT_PITCH
    return (
        f'<path d="M{left:g} {top:g}h{side:g}v{side:g}h-{side:g}z" fill="none" stroke="#8793a1"/>'
        f'<rect x="{left:g}" y="{top:g}" width="27" height="13" fill="{_INK}"/>'
        f'<text x="{left + 13.5:g}" y="{top + 10:g}" font-size="10" fill="#fff">{raft}</text>'
    )


def _legend(counts: Tally, low: int, high: int) -> str:
    entries: list[tuple[Sequence[str], str]] = [((SOUND,), f"not {counts.fault}")]
    if high:
        shades, since = (SHADES, f"{low} to ") if high > low else (SHADES[-1:], "")
        entries.append((shades, f"{counts.fault} in {since}{counted(high, 'exposure')}"))
    if counts.known:
        entries.append(((KNOWN,), "known gap"))
    x, y, parts = 12 - _HALF_WIDTH, _HALF_WIDTH + 2, []
    for colours, label in entries:
        for colour in colours:
            parts.append(f'<rect x="{x}" y="{y}" width="16" height="16" fill="{colour}"/>')
            x += 16
        parts.append(f'<text x="{x + 6}" y="{y + 13}" font-size="13" text-anchor="start">{label}</text>')
        x += 7 * len(label) + 24
    return "".join(parts)
