"""Whether a shift in a distribution is large enough to matter, and how to put it in words."""

from itertools import accumulate, pairwise
from math import ceil, log2
from typing import Final

from toolpulse.baseline.counts import Counts, shares
from toolpulse.baseline.movement import Motion, motion
from toolpulse.detect.interface import ToolView
from toolpulse.detect.phrases import subject, times
from toolpulse.findings import Finding
from toolpulse.profile.bins import BIN_OF_ONE, BINS_PER_DOUBLING, edge
from toolpulse.profile.formats import PROSE
from toolpulse.profile.vocabulary import BINNED, Aspect, Signal
from toolpulse.wording import percent

# Distances in bins, of which two make a doubling.
LIVELY_DISTANCE: Final = 0.5
STEADY_DISTANCE: Final = 1.2  # more than a hair's step over one bin's edge
LATENCY_DISTANCE: Final = 2.0
MOVING_DISTANCE: Final = 6
RANGE_SHARE: Final = 0.01
OUTSIDE_SHARE: Final = 0.3
UNITS: Final = (10, 60, 100, 1000, 3600, 1_000_000, 1_000_000_000)
ZERO_RISE: Final = 0.15
SIGN_RISE: Final = 0.25
CUT_OFF_SHARE: Final = 0.6


def is_material(view: ToolView, signal: Signal, sample: Counts, usual: Counts) -> bool:
    p, q = shares(sample), shares(usual)
    field, aspect = view.layout.field(signal), signal.aspect
    if aspect is Aspect.PRESENCE:
        return p.get("absent", 0) > q.get("absent", 0) and not view.is_young(field, view.last_call)
    if aspect is Aspect.LATENCY:
        return _centre(p) - _centre(q) >= LATENCY_DISTANCE
    if aspect is Aspect.LENGTH:
        formats = view.baseline.shares(field.signals.get(Aspect.FORMAT))
        if not field.free_text or next(iter(formats), None) not in PROSE:
            return False
    moves = motion(view.baseline, signal, q)
    if aspect not in BINNED:
        return moves is not Motion.MOVING
    p, q = _on_one_axis(p, q)
    if moves is Motion.MOVING:
        common = [int(place) for place, share in q.items() if share >= RANGE_SHARE] or list(map(int, q))
        low, high = min(common) - MOVING_DISTANCE, max(common) + MOVING_DISTANCE
        return sum(share for place, share in p.items() if not low < int(place) < high) >= OUTSIDE_SHARE
    narrow = moves is Motion.STEADY and aspect is not Aspect.COUNT
    narrow |= aspect is Aspect.LENGTH and _centre(p) > _centre(q)  # a serial number may have gained a digit
    return _earth_movers_distance(p, q) >= (STEADY_DISTANCE if narrow else LIVELY_DISTANCE)


def _on_one_axis(p: Counts, q: Counts) -> tuple[Counts, Counts]:
    """Close the gap between zero's bin and the smallest values, which would dwarf every other distance."""
    smallest = min([BIN_OF_ONE, *(abs(int(number)) for number in (*p, *q) if number)])

    def place(number: int) -> int:
        return number and (abs(number) - smallest + BINS_PER_DOUBLING) * (1 if number > 0 else -1)

    return {place(int(n)): share for n, share in p.items()}, {place(int(n)): share for n, share in q.items()}


def _earth_movers_distance(p: Counts, q: Counts) -> float:
    places = sorted(map(int, {*p, *q}))
    surplus = accumulate(p.get(place, 0) - q.get(place, 0) for place in places)
    return sum(
        abs(held) * (end - start) for held, (start, end) in zip(surplus, pairwise(places), strict=False)
    )


def _centre(distribution: Counts) -> float:
    """The mean bin of the magnitudes, zero aside."""
    sized = {abs(int(number)): share for number, share in distribution.items() if number and share > 0}
    return sum(number * share for number, share in sized.items()) / (sum(sized.values()) or 1)


def describe_shift(finding: Finding, aspect: Aspect, p: Counts, q: Counts) -> None:
    who = subject(finding)
    risen = max(p, key=lambda name: (p[name] - q.get(name, 0), str(name)))
    finding.share = sum(max(0, share - q.get(name, 0)) for name, share in p.items())
    if aspect not in BINNED or (risen == 0 and p[0] - q.get(0, 0) >= ZERO_RISE):
        finding.share, finding.baseline_share = p[risen], q.get(risen, 0.0)
        finding.before, finding.after = percent(finding.baseline_share), percent(finding.share)
        state = (
            f'"{risen}"' if aspect is Aspect.VALUE else risen or ("0" if aspect is Aspect.NUMBER else "empty")
        )
        finding.summary = f"{who} is {state} in {finding.after} of calls (normally {finding.before})"
        return
    now, usual = _what_moved(p, q)
    ratio = float(2 ** ((_centre(now) - _centre(usual)) / BINS_PER_DOUBLING))
    finding.before, finding.after = _typical(usual, aspect), _typical(now, aspect)
    if aspect is Aspect.LATENCY:
        change = f"calls take {times(ratio)} as long"
    elif aspect is Aspect.COUNT:
        change = f"{who} has {'more' if ratio > 1 else 'fewer'} items"
    elif aspect is Aspect.LENGTH:
        cut_off = ratio < 1 and max(p.values()) >= CUT_OFF_SHARE
        change = f"{who} is {'longer' if ratio > 1 else 'shorter, as if truncated' if cut_off else 'shorter'}"
    else:
        change = f"{who} {_sign_change(p, q) or _size_change(ratio)}"
    finding.summary = f"{change} (typically {finding.after}, normally {finding.before})"


def _what_moved(p: Counts, q: Counts) -> tuple[Counts, Counts]:
    """For a leap, only what was gained and lost, since the sample may still hold calls from before it."""
    gained, lost = (
        {name: share - other.get(name, 0) for name, share in side.items() if share > other.get(name, 0)}
        for side, other in ((p, q), (q, p))
    )
    leaps = _centre(gained) and _centre(lost) and abs(_centre(gained) - _centre(lost)) >= MOVING_DISTANCE
    return (gained, lost) if leaps else (p, q)


def _sign_change(p: Counts, q: Counts) -> str:
    """Sizes say nothing of a number that has crossed zero."""
    now, usual = (sum(share for number, share in side.items() if int(number) < 0) for side in (p, q))
    if abs(now - usual) < SIGN_RISE:
        return ""
    return f"is negative in {percent(now)} of values, where {percent(usual)} were"


def _size_change(ratio: float) -> str:
    factor, direction = (ratio, "larger") if ratio > 1 else (1 / ratio, "smaller")
    unit = min(UNITS, key=lambda unit: abs(log2(unit / factor)))
    if abs(log2(unit / factor)) <= 1 / BINS_PER_DOUBLING:
        return f"is about {unit}× {direction}, as if its unit changed"
    return f"is about {times(factor)} {direction}" if factor >= 1.2 else "has different values"


def _typical(distribution: Counts, aspect: Aspect) -> str:
    numbers = sorted(map(int, distribution))
    running = accumulate(distribution[number] for number in numbers)
    half = sum(distribution.values()) / 2 - 1e-9
    median = next(number for number, total in zip(numbers, running, strict=True) if total >= half)
    return bin_name(median, aspect) + {Aspect.LATENCY: " ms", Aspect.LENGTH: " characters"}.get(aspect, "")


def bin_name(number: int, aspect: Aspect) -> str:
    """The bin's range, such as "8–11" or "0.71–1"."""
    if number == 0:
        return "0"
    low, high = sorted((edge(number), edge(number + (1 if number > 0 else -1))))
    if aspect is Aspect.NUMBER:
        return f"{float(f'{low:.2g}'):g}{'–' if number > 0 else ' to '}{float(f'{high:.2g}'):g}"
    first, last = ceil(low), ceil(high) - 1
    return str(first) if first >= last else f"{first}–{last}"
