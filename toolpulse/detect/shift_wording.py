"""Puts a shift in words. Each sentence gives two figures, which differ in the way that it says."""

from itertools import accumulate
from math import ceil, log2
from typing import Final, NamedTuple

from toolpulse.baseline.counts import SEEN, Counts, shares
from toolpulse.baseline.polling import in_list
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.interface import Detector, ToolView
from toolpulse.detect.phrases import subject, times
from toolpulse.detect.shifts import LEAP, centre, is_scaled
from toolpulse.profile.bins import BINS_PER_DOUBLING, edge
from toolpulse.profile.vocabulary import BINNED, OTHER, Aspect
from toolpulse.wording import number, percent

UNITS: Final = (10, 60, 100, 1000, 3600, 1_000_000, 1_000_000_000)
LEAST_DIFFERENCE: Final = 0.02  # between two shares, for it to be worth a sentence
ZERO_RISE: Final = 0.15
SIGN_CHANGE: Final = 0.25
RISE_TOLD_FROM: Final = 0.75  # of the largest fall, which is told otherwise
CUT_OFF_SHARE: Final = 0.6

_NOUNS: Final = {
    "number": "a number",
    "string": "a string",
    "boolean": "a boolean",
    "array": "an array",
    "object": "an object",
}
_MEASURED_IN: Final = {Aspect.LATENCY: " ms", Aspect.LENGTH: " characters"}


class Shift(NamedTuple):
    summary: str
    before: str
    after: str
    share: float  # of the calls or values that it concerns
    baseline_share: float | None = None


class ShiftDetector(Detector):
    """A detector whose alarms are about a whole distribution."""

    def can_describe(self, view: ToolView, alarm: Alarm) -> bool:
        return _shift_of(view, alarm) is not None

    def describe(self, view: ToolView, alarm: Alarm) -> None:
        finding = alarm.finding
        if shift := _shift_of(view, alarm):
            finding.calls = round(alarm.recovery.current.get(SEEN, 0))
            finding.summary, finding.before, finding.after, finding.share, finding.baseline_share = shift


def _shift_of(view: ToolView, alarm: Alarm) -> Shift | None:
    usual = alarm.usual or alarm.recovery.normal | {SEEN: 1.0}
    aspect, many = view.signal(alarm).aspect, in_list(view.field(alarm))
    return describe_shift(subject(alarm.finding), aspect, alarm.recovery.current, usual, many)


def describe_shift(who: str, aspect: Aspect, now: Counts, usual: Counts, many: bool = False) -> Shift | None:
    """None if the counts differ in no way that can be stated. `many`: a call holds the field many times."""
    p, q = shares(now), shares(usual)
    if not p or not q:
        return None
    if aspect not in BINNED:
        return _outcome_shift(who, aspect, now, usual)
    among = "values" if many else "calls"
    if p.get(0, 0) - q.get(0, 0) >= ZERO_RISE:
        return _share_shift(
            f"{who} is {'0' if aspect is Aspect.NUMBER else 'empty'}", p[0], q.get(0, 0), among
        )
    negative, was_negative = (sum(share for n, share in side.items() if int(n) < 0) for side in (p, q))
    if abs(negative - was_negative) >= SIGN_CHANGE:
        return _share_shift(f"{who} is negative", negative, was_negative, among)
    return _typical_shift(who, aspect, p, q, among) or _tail_shift(who, aspect, p, q, among)


def _share_shift(claim: str, share: float, usual: float, among: str) -> Shift | None:
    before, after = percent(usual), percent(share)
    if abs(share - usual) < LEAST_DIFFERENCE:
        return None
    return Shift(f"{claim} in {after} of {among} (normally {before})", before, after, share, usual)


def _outcome_shift(who: str, aspect: Aspect, now: Counts, usual: Counts) -> Shift | None:
    """A call with a list shows several outcomes, so one can go away while no other becomes more common."""
    p, q = ({name: min(1.0, count / side[SEEN]) for name, count in side.items()} for side in (now, usual))
    changes = sorted((p.get(name, 0) - q.get(name, 0), str(name)) for name in {*p, *q} - {SEEN})
    (fall, fallen), (rise, risen) = changes[0], changes[-1]

    def state(name: str) -> str:
        if aspect is Aspect.VALUE:
            return "none of its known values" if name == OTHER else f'"{name}"'
        return _NOUNS.get(name, name) if aspect is Aspect.TYPE else name

    if rise >= -fall * RISE_TOLD_FROM:
        return _share_shift(f"{who} is {state(risen)}", p.get(risen, 0), q.get(risen, 0), "calls")
    shift = _share_shift(f"{who} is {state(fallen)}", p.get(fallen, 0), q[fallen], "calls")
    return shift and shift._replace(share=-fall, baseline_share=None)


def _typical_shift(who: str, aspect: Aspect, p: Counts, q: Counts, among: str) -> Shift | None:
    """None where the medians lie in one bin."""
    gained, lost = (
        {name: share - other.get(name, 0) for name, share in side.items() if share > other.get(name, 0)}
        for side, other in ((p, q), (q, p))
    )
    moved = sum(gained.values())
    # A leap is told by what was gained and lost, since the sample may still hold calls from before it.
    leaps = centre(gained) and centre(lost) and abs(centre(gained) - centre(lost)) >= LEAP
    now, usual = (shares(gained), shares(lost)) if leaps else (p, q)
    median, was = _median(now), _median(usual)
    if median == was or moved < LEAST_DIFFERENCE:
        return None
    distance = centre(now) - centre(usual)
    if abs(distance - (abs(median) - abs(was))) >= 1:
        distance = abs(median) - abs(was)  # a long tail pulls the mean away from the figures shown
    ratio = float(2 ** (distance / BINS_PER_DOUBLING))
    if aspect is Aspect.LATENCY:
        change = (
            f"calls take {times(ratio)} as long" if ratio > 1 else f"calls are {times(1 / ratio)} quicker"
        )
    elif aspect is Aspect.COUNT:
        change = f"{who} has {'more' if median > was else 'fewer'} items"
    elif aspect is Aspect.LENGTH:
        change = f"{who} is {'longer' if median > was else 'shorter'}"
        change += ", as if truncated" if median < was and _is_cut_off(now, q) else ""
    elif median * was <= 0:
        change = f"{who} is {'higher' if median > was else 'lower'}"
    else:
        change = f"{who} is {_size_change(ratio, is_scaled(usual, now))}"
    if max(ratio, 1 / ratio) < 1.2 and median * was > 0:
        return None  # a hair's step over one bin's edge
    if leaps and _median(p) != median:
        change += f"{',' * (', as if' in change)} in {percent(moved)} of {among}"
    before, after = (bin_name(n, aspect) + _MEASURED_IN.get(aspect, "") for n in (was, median))
    return Shift(f"{change} (typically {after}, normally {before})", before, after, moved)


def _tail_shift(who: str, aspect: Aspect, p: Counts, q: Counts, among: str) -> Shift | None:
    """By the limit at which the two distributions are furthest apart."""
    numbers = sorted(map(int, {*p, *q}))
    below, was_below = (list(accumulate(side.get(n, 0.0) for n in numbers)) for side in (p, q))
    at = max(range(len(numbers)), key=lambda index: abs(below[index] - was_below[index]))
    if at == len(numbers) - 1:
        return None
    following = numbers[at + 1]
    limit = edge(following if following >= 0 else following - 1)
    verb = (
        "calls take" if aspect is Aspect.LATENCY else f"{who} has" if aspect is Aspect.COUNT else f"{who} is"
    )
    amount = number(limit) if aspect is Aspect.NUMBER else f"{ceil(limit):,}"
    amount += f" item{'s' * (amount != '1')}" if aspect is Aspect.COUNT else _MEASURED_IN.get(aspect, "")
    if below[at] > was_below[at]:
        return _share_shift(f"{verb} under {amount}", below[at], was_below[at], among)
    return _share_shift(f"{verb} at least {amount}", max(1 - below[at], 0), max(1 - was_below[at], 0), among)


def _is_cut_off(now: Counts, usual: Counts) -> bool:
    """Lengths that varied now pile up under a limit. One text that gave way to a shorter one was not cut."""
    return now[max(map(int, now))] >= CUT_OFF_SHARE and max(usual.values()) < 1 - LEAST_DIFFERENCE


def _size_change(ratio: float, scaled: bool) -> str:
    factor, direction = (ratio, "larger") if ratio > 1 else (1 / ratio, "smaller")
    unit = min(UNITS, key=lambda unit: abs(log2(unit / factor)))
    if scaled and abs(log2(unit / factor)) <= 1 / BINS_PER_DOUBLING:
        return f"about {unit}× {direction}, as if its unit changed"
    return f"about {times(factor)} {direction}"


def _median(distribution: Counts) -> int:
    numbers = sorted(map(int, distribution))
    running = accumulate(distribution[n] for n in numbers)
    return next(n for n, total in zip(numbers, running, strict=True) if total >= 0.5 - 1e-9)


def bin_name(place: int, aspect: Aspect) -> str:
    """The bin's range, such as "8–11" or "0.71–1"."""
    if place == 0:
        return "0"
    low, high = sorted((edge(place), edge(place + (1 if place > 0 else -1))))
    if aspect is Aspect.NUMBER:
        return f"{number(low, 2)}{'–' if place > 0 else ' to '}{number(high, 2)}"
    first, last = ceil(low), ceil(high) - 1
    return str(first) if first >= last else f"{first}–{last}"
