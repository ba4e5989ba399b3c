"""Has a number, a length or a latency moved within one slice?

Each sample is scored by its rank in the slice's past, on a normal scale. A block of samples whose mean score
is far from zero begins a shift, which goes on while the next blocks lean the same way.
"""

from collections.abc import Container, Iterator
from functools import reduce
from math import log, sqrt
from typing import Final

import numpy as np

from toolpulse.baseline.counts import SEEN, Counts, added, shares
from toolpulse.baseline.slices import THE_REST, Columns, Division, Shift, Slice
from toolpulse.detect.fast_test import NEW_SCORE
from toolpulse.detect.scope import MOST_SLICES_NAMED
from toolpulse.detect.shifts import LEAP, centre, is_scaled

FEWEST_PAST: Final = 20  # samples
HIGHEST_SCORE: Final = 2.5
LOGISTIC_SCALE: Final = 1.8  # which gives the logit of a rank a variance of 1
BEGINS_AT: Final = 2.5  # a block's z-score
GOES_ON_AT: Final = 0.5
TELLING_Z: Final = 3.0  # for a slice to be named along with one that fired
LONGEST_SHIFT: Final = 16  # blocks, after which one that raised nothing joins the past
LEAST_DISTANCE: Final = 1.5  # bins, of which two make a doubling
FEWEST_BLOCKS: Final = 5
# The mean squared z-score of a slice's blocks is 1 if its samples are independent. Wandering values give
# more.
INDEPENDENT: Final = (0.4, 2.0)
BLOCK_MEMORY: Final = 200
ONE_BIN_SHARE: Final = 0.7
SPARED_BELOW: Final = 0.6  # of the shift's mean score, by two standard errors
VARIED_FROM: Final = 0.5


def score_block(columns: Columns, part: Slice, alarmed: Container[int]) -> Iterator[int]:
    """Take the counts of shifts out of the slice's block. Yields the signals whose shift goes on."""
    if not columns.measures:
        return
    starts, owner = columns.starts, columns.measure_of
    past, block = part.past[columns.bins].astype(float), part.block[columns.bins]
    known, samples = np.add.reduceat(past, starts), np.add.reduceat(block, starts)
    below = past.cumsum() - past / 2 - (known.cumsum() - known)[owner]
    rank = (below + 0.5) / (known[owner] + 1)
    score = np.clip(np.log(rank / (1 - rank)) / LOGISTIC_SCALE, -HIGHEST_SCORE, HIGHEST_SCORE)
    usual, total = np.add.reduceat(score * past, starts), np.add.reduceat(score * block, starts)
    part.scored_since = part.block_start
    measures = (columns.measures, known.tolist(), samples.tolist(), usual.tolist(), total.tolist())
    for signal, before, size, usual_sum, block_sum in zip(*measures, strict=True):
        if before < FEWEST_PAST:
            continue
        _, _, blocks, squares = part.scores.get(signal, (0, 0, 0, 0))
        mean = block_sum / size - usual_sum / before if size else 0.0
        if size:
            z, shift = mean / sqrt(1 / size + 1 / before), part.shifts.get(signal)
            if shift:
                shift.is_alarmed |= signal in alarmed
            if shift and shift.sign * z >= GOES_ON_AT and (shift.blocks < LONGEST_SHIFT or signal in alarmed):
                shift.counts = added(shift.counts, _taken(columns, part, signal))
                shift.total, shift.squares = shift.total + shift.sign * mean * size, shift.squares + z * z
                shift.blocks += 1
                yield signal
            elif not shift and abs(z) >= BEGINS_AT:
                first = _taken(columns, part, signal)
                part.shifts[signal] = Shift(
                    part.block_start, part.block_call, 1 if z > 0 else -1, first, squares=z * z
                )
            else:
                blocks, squares = blocks + 1, squares + z * z
                if shift and not part.shifts.pop(signal).is_alarmed:
                    blocks, squares = blocks + shift.blocks, squares + shift.squares
                    for outcome, count in added(shift.first, shift.counts).items():
                        part.block[columns.signals[signal][outcome]] += count
                if blocks > BLOCK_MEMORY:
                    blocks, squares = blocks / 2, squares / 2
        part.scores[signal] = (size, mean, blocks, squares)


def z_score(columns: Columns, part: Slice, signal: int) -> float:
    shift = part.shifts.get(signal)
    if not shift or not shift.samples:
        return 0.0
    return (
        shift.total / shift.samples / sqrt(1 / shift.samples + 1 / part.past[columns.signals[signal][SEEN]])
    )


def threshold(slices: int) -> float:
    return sqrt(2 * (NEW_SCORE + log(slices)))


def is_a_change(columns: Columns, part: Slice, signal: int, slices: int, needs_leap: bool) -> bool:
    """A value that wanders or rests, as one station's or one share's does, must leap for it to count."""
    if (z := z_score(columns, part, signal)) < threshold(slices):
        return False
    now, usual = shares(part.shifts[signal].counts), shares(columns.counts(signal, part.past))
    _, _, blocks, squares = part.scores[signal]
    dispersion = squares / max(blocks, 1)
    least = 0 if part.variety >= VARIED_FROM else INDEPENDENT[0]
    if (
        blocks >= FEWEST_BLOCKS
        and least <= dispersion <= INDEPENDENT[1]
        and max(usual.values()) <= ONE_BIN_SHARE
    ):
        distance = abs(centre(now) - centre(usual))
        is_far = distance >= (LEAP if needs_leap else LEAST_DISTANCE) or max(map(int, now)) <= 0 < min(
            map(int, usual)
        )
        return is_far and z >= threshold(slices) * sqrt(max(dispersion, 1))
    low, high = min(map(int, usual)), max(map(int, usual))
    is_outside = all(int(place) > 0 and not low - LEAP < int(place) < high + LEAP for place in now)
    return low > 0 and is_outside and is_scaled(usual, now)


def shifted_slices(columns: Columns, division: Division, part: Slice, signal: int) -> list[Slice]:
    """The slices that moved with this one, if they are few and the others are seen to have stayed."""
    shift = part.shifts[signal]
    moved, others = [], []
    for other in division.slices.values():
        is_alike = signal in other.shifts and other.shifts[signal].sign == shift.sign
        if is_alike and z_score(columns, other, signal) >= TELLING_Z:
            moved.append(other)
        elif signal in other.scores and other.scored_since >= shift.onset:
            others.append(other.scores[signal][:2])
    if len(moved) > MOST_SLICES_NAMED or any(other.key == THE_REST for other in moved):
        return []
    if not (samples := sum(size for size, _ in others)):
        return []
    lean = shift.sign * sum(size * mean for size, mean in others) / samples
    return moved if lean + 2 / sqrt(samples) < SPARED_BELOW * shift.total / shift.samples else []


def has_spread(z_scores: dict[int, float], named: Container[int], slices: int) -> bool:
    return any(z >= threshold(slices) for key, z in z_scores.items() if key not in named)


def counts_of_shift(columns: Columns, parts: list[Slice], signal: int) -> tuple[Counts, Counts]:
    """Since it began, and before."""
    sides = ((part.shifts[signal].counts, columns.counts(signal, part.past)) for part in parts)
    now, usual = (reduce(added, side) for side in zip(*sides, strict=True))
    return now, usual


def _taken(columns: Columns, part: Slice, signal: int) -> Counts:
    counts = columns.counts(signal, part.block)
    part.block[list(columns.signals[signal].values())] = 0
    return counts
