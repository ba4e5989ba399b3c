"""Whether a shift in a distribution is large enough to matter."""

from itertools import accumulate, pairwise
from typing import Final

from toolpulse.answers.formats import PROSE
from toolpulse.baseline.counts import Counts, shares
from toolpulse.baseline.movement import Motion, motion
from toolpulse.detect.interface import NEARLY_ALL, ToolView
from toolpulse.profile.arrays import Array
from toolpulse.profile.bins import BIN_OF_ONE, BINS_PER_DOUBLING
from toolpulse.profile.vocabulary import BINNED, STORED_AS, WHOLE, Aspect, Field, Signal

# Distances in bins, of which two make a doubling.
LIVELY_DISTANCE: Final = 0.5
STEADY_DISTANCE: Final = 1.2  # more than a hair's step over one bin's edge
LATENCY_DISTANCE: Final = 2.0
LEAP: Final = 6
RANGE_SHARE: Final = 0.01
OUTSIDE_SHARE: Final = 0.3
SCALED_WITHIN: Final = 1.0
MOST_REPEATS: Final = 0.5


def is_material(view: ToolView, signal: Signal, sample: Counts, usual: Counts) -> bool:
    p, q = shares(sample), shares(usual)
    field, aspect = view.layout.field(signal), signal.aspect
    if aspect is Aspect.PRESENCE:
        return p.get("absent", 0) > q.get("absent", 0) and not view.is_young(field, view.last_call)
    if aspect is Aspect.LATENCY:
        return centre(p) - centre(q) >= LATENCY_DISTANCE
    if aspect is Aspect.LENGTH and not is_prose(view, field):
        return False
    moves = motion(view.baseline, signal, q)
    if aspect not in BINNED:
        return moves is not Motion.MOVING
    p, q = _on_one_axis(p, q)
    if moves is Motion.MOVING:
        low, high = _reached(p, q)
        return sum(share for place, share in p.items() if not low <= int(place) <= high) >= OUTSIDE_SHARE
    narrow = moves is Motion.STEADY and aspect is not Aspect.COUNT
    narrow |= aspect is Aspect.LENGTH and centre(p) > centre(q)  # a serial number may have gained a digit
    return _earth_movers_distance(p, q) >= (STEADY_DISTANCE if narrow else LIVELY_DISTANCE)


def lost_fractions(view: ToolView, precision: Signal, rows: Array) -> bool:
    """Whether the numbers of these rows are all whole, and as before in every other way.

    Prices that turn into cents, or stick at one value, are whole too, and are better told as that.
    """
    history, signals = view.history, view.layout.field(precision).signals
    numbers, steps = signals[Aspect.NUMBER], signals.get(Aspect.NUMBER_STEP)
    if shares(history.counts_of(precision, rows)).get(WHOLE, 0) < NEARLY_ALL or view.new_normals(numbers):
        return False
    sample, usual = history.counts_of(numbers, rows), history.counts_of(numbers, slice(rows[0]))
    moves = shares(history.counts_of(steps, rows)) if steps else {}
    varied = bool(moves) and moves.get("same", 0) < MOST_REPEATS
    return bool(sample and usual) and varied and not is_material(view, numbers, sample, usual)


def stored_aspect(signal: Signal) -> str:
    """The aspect in the store that shows a shift in the signal."""
    return STORED_AS[Aspect.NUMBER if signal.aspect is Aspect.PRECISION else signal.aspect]


def is_prose(view: ToolView, field: Field) -> bool:
    """Whether the length of the field's text means something."""
    formats = view.baseline.shares(field.signals.get(Aspect.FORMAT))
    return field.free_text and next(iter(formats), None) in PROSE


def is_scaled(before: Counts, after: Counts) -> bool:
    """Whether one factor could turn the one distribution into the other. A storm changes the spread too."""
    distance = round(centre(after) - centre(before))
    moved: Counts = {abs(int(n)) + distance: share for n, share in before.items() if n}
    sized: Counts = {abs(int(n)): share for n, share in after.items() if n}
    zeros_stay = abs(before.get(0, 0) - after.get(0, 0)) < OUTSIDE_SHARE
    return zeros_stay and _earth_movers_distance(shares(moved), shares(sized)) <= SCALED_WITHIN


def _reached(p: Counts, q: Counts) -> tuple[int, int]:
    """The range that a moving value has covered, from its usual places and without a leap."""
    common = [int(place) for place, share in q.items() if share >= RANGE_SHARE] or list(map(int, q))
    low, high, places = min(common), max(common), sorted(map(int, {*p, *q}))
    for place in places:
        high = place if high < place < high + LEAP else high
    for place in reversed(places):
        low = place if low - LEAP < place < low else low
    return low, high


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


def centre(distribution: Counts) -> float:
    """The mean bin of the magnitudes, zero aside."""
    sized = {abs(int(number)): share for number, share in distribution.items() if number and share > 0}
    return sum(number * share for number, share in sized.items()) / (sum(sized.values()) or 1)
