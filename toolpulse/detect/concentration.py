"""Finds the slices in which an open alarm's outcome is concentrated, and restates the alarm within them."""

from math import log, sqrt
from typing import Final, NamedTuple

import msgspec

from toolpulse.baseline.counts import SEEN, Counts
from toolpulse.baseline.slices import THE_REST, Division, Slice
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.blame import TELLING_HITS
from toolpulse.detect.scope import MOST_SLICES_NAMED, Scope

FEWEST_HITS: Final = 4
LEAST_SURPRISE: Final = 7.0  # plus the logarithm of the number of slices
AFFECTED_FROM: Final = 0.25  # of the worst slice's rise
STRAY_SHARE: Final = 0.05  # of the hits inside, that may fall outside
CLEARLY_BETTER: Final = 1.15  # an earlier dimension is kept, unless another's slices are hit this much harder


class Tally(msgspec.Struct, array_like=True):
    """One slice's samples since an alarm."""

    samples: int = 0
    seen: int = 0  # those that showed the signal at all
    hits: int = 0
    expected: float = 0.0  # hits, by its own past

    @property
    def excess(self) -> float:
        return self.hits - self.expected


class Concentration(NamedTuple):
    keys: list[int]
    inside: Tally


def summed(tallies: list[Tally]) -> Tally:
    return Tally(*map(sum, zip(*map(msgspec.structs.astuple, tallies), strict=True))) if tallies else Tally()


def concentration(tallies: dict[int, Tally], is_by_operation: bool, slices: int) -> Concentration | None:
    """The few slices that have all the hits, if chance would not have put them there."""
    rises = {key: t.excess / t.seen for key, t in tallies.items() if t.excess > 1.5 + 2 * sqrt(t.expected)}
    keys = [key for key, rise in rises.items() if rise >= AFFECTED_FROM * max(rises.values())]
    if not 0 < len(keys) <= MOST_SLICES_NAMED or THE_REST in keys:
        return None
    inside, outside = _split(tallies, keys)
    if inside.excess < FEWEST_HITS - 0.5 or outside.excess > _stray(inside, outside):
        return None
    # A field that only one operation has is spared by all the others.
    within, without = inside.seen, outside.seen
    if not without and is_by_operation:
        within, without = inside.samples, outside.samples
    surprise = inside.excess * log(1 + without / within)
    is_telling = inside.excess / within * without >= TELLING_HITS
    return Concentration(keys, inside) if is_telling and surprise >= LEAST_SURPRISE + log(slices) else None


def has_spread(tallies: dict[int, Tally], keys: list[int]) -> bool:
    inside, outside = _split(tallies, keys)
    return outside.excess > 1.5 + _stray(inside, outside)


def confine(
    alarm: Alarm, division: Division, parts: list[Slice], is_only: bool, bad: Counts, normal: Counts
) -> None:
    """`bad` and `normal` are the signal's counts and usual shares within the slices."""
    recovery, earlier, dimension = alarm.recovery, alarm.scope, division.dimension
    known = earlier.labels if earlier and earlier.dimension == dimension else {}
    labels = {
        p.key: known.get(p.key) or (dimension.label(*p.value) if p.value else f"#{p.key:06x}") for p in parts
    }
    if earlier and labels.keys() == known.keys():
        earlier.is_only |= is_only
        return
    whole = (earlier.whole, earlier.whole_normal) if earlier else (recovery.current, recovery.normal)
    alarm.scope = Scope(dimension, labels, is_only, *whole)
    if alarm.finding.exemption == "was_common":  # the slice's past is no news to callers that know the whole
        alarm.doubt = alarm.finding.exemption
    _restart(alarm, bad, normal)


def widen(alarm: Alarm) -> None:
    """The change has turned out to be no matter of a few slices."""
    if scope := alarm.scope:
        alarm.scope, alarm.usual = None, {}
        _restart(alarm, scope.whole, scope.whole_normal)


def counts_within(alarm: Alarm, inside: Tally) -> tuple[Counts, Counts]:
    """All the alarm's hits so far were the slices', and their samples say among how many calls."""
    outcome, recovery = alarm.recovery.outcome, alarm.recovery
    assert outcome is not None
    hits = max((alarm.scope.whole if alarm.scope else recovery.bad).get(outcome, 0), inside.hits)
    if recovery.normal.get(outcome, 0) or alarm.scope:
        hits = inside.hits  # some of them were the usual ones of other slices
    normal = recovery.normal | {outcome: inside.expected / inside.seen}
    return {outcome: hits, SEEN: hits * inside.seen / inside.hits}, {k: v for k, v in normal.items() if v}


def _restart(alarm: Alarm, bad: Counts, normal: Counts) -> None:
    recovery = alarm.recovery
    recovery.bad, recovery.normal, recovery.calm, recovery.window = dict(bad), dict(normal), {}, {}
    recovery.calm_since = recovery.bad_rate = recovery.pause = recovery.longest_pause = 0.0


def _split(tallies: dict[int, Tally], keys: list[int]) -> tuple[Tally, Tally]:
    inside, outside = ([t for key, t in tallies.items() if (key in keys) == side] for side in (True, False))
    return summed(inside), summed(outside)


def _stray(inside: Tally, outside: Tally) -> float:
    """How many hits the other slices may have beyond their usual ones."""
    return max(STRAY_SHARE * inside.excess, 3 * sqrt(outside.expected))
