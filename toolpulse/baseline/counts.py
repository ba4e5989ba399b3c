"""One signal's counts, by outcome."""

from math import log
from typing import Final

from toolpulse.profile.arrays import Array
from toolpulse.profile.vocabulary import Signal

Counts = dict[str | int, float]

SEEN: Final = "(seen)"  # the key of the calls in which the signal was seen


def counts_of(signal: Signal, by_cell: Array) -> Counts:
    cells = signal.cells | {SEEN: signal.seen}
    return {name: float(by_cell[cell]) for name, cell in cells.items() if by_cell[cell]}


def added(first: Counts, second: Counts) -> Counts:
    return first | {name: first.get(name, 0) + count for name, count in second.items()}


def shares(counts: Counts) -> Counts:
    """The outcomes' counts, scaled to add up to 1."""
    total = sum(count for name, count in counts.items() if name != SEEN)
    return {name: count / total for name, count in counts.items() if name != SEEN and count}


def g_score(first: Counts, second: Counts) -> float:
    """The log likelihood ratio of two distributions against one."""
    both = added(first, second)
    total = sum(both.values())
    return sum(
        count * log(count * total / (sum(sample.values()) * both[name]))
        for sample in (first, second)
        for name, count in sample.items()
        if count > 0
    )
