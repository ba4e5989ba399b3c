"""Estimates ρ for each signal: how alike two successive calls of one burst are.

ρ is the covariance of such pairs over their variance, summed over the signal's outcomes. At 0 each call
is fresh evidence, and at 1 a whole burst is worth one call.
"""

from typing import Final

import msgspec
import numpy as np

from toolpulse.profile.arrays import Array, widened
from toolpulse.profile.layout import Layout
from toolpulse.profile.profiler import Profile
from toolpulse.profile.vocabulary import Aspect

PAIRS_PER_WINDOW: Final = 32
MEMORY: Final = 4000  # pairs
LEAST_RHO: Final = 0.05
UNKNOWN_RHO: Final = 0.3
PRIOR_WEIGHT: Final = 4.0  # as summed variance, of which a pair of coin tosses gives 0.5
# A clock or a version is alike in every pair because time passes slowly, whoever calls.
CLOCKLIKE: Final = 0.97

_TELLING: Final = (Aspect.TYPE, Aspect.PRESENCE, Aspect.FORMAT, Aspect.VALUE, Aspect.FLAG)
_TELLING_BINS: Final = (Aspect.NUMBER, Aspect.LENGTH, Aspect.COUNT)


def _no_sums() -> Array:
    return np.zeros((3, 1), np.float32)


class Correlation(msgspec.Struct):
    # For each cell, over pairs (x, y) that both saw its signal: Σ(x + y), Σ(x² + y²) and Σxy.
    sums: np.ndarray = msgspec.field(default_factory=_no_sums)
    window: np.ndarray = msgspec.field(default_factory=_no_sums)
    window_pairs: int = 0
    last: np.ndarray | None = None  # the latest call's counts
    last_burst: int = 0

    def observe(self, profile: Profile, start: int, stop: int) -> None:
        width, memberships = profile.layout.width, profile.memberships
        firsts, seconds, previous = [], [], -1
        for index in range(start, stop):
            membership = memberships[index]
            if membership.head and membership.burst:
                if membership.burst == self.last_burst and self.window_pairs < PAIRS_PER_WINDOW:
                    self.window_pairs += 1
                    firsts.append(previous)
                    seconds.append(index)
                previous, self.last_burst = index, membership.burst
        if seconds:
            x, y = profile.evidence[:, firsts], profile.evidence[:, seconds]
            if firsts[0] < 0 and self.last is not None:
                x[:, 0] = widened(self.last, width)
            cells = ((x + y).max(axis=1) > 0).nonzero()[0]
            seen = profile.layout.seen_of[cells]
            both = x[seen] * y[seen]
            x, y = x[cells] * both, y[cells] * both
            self.window = widened(self.window, width)
            self.window[:, cells] += np.array([x + y, x * x + y * y, x * y]).sum(axis=2)
        if previous >= 0:
            self.last = profile.evidence[:, previous].copy()

    def close(self, excluded: list[int]) -> None:
        if not self.window_pairs:
            return
        self.window = widened(self.window, max(excluded, default=0) + 1)
        self.window[:, excluded] = 0
        width = max(self.sums.shape[1], self.window.shape[1])
        self.sums = widened(self.sums, width) * (1 - self.window_pairs / MEMORY) + widened(self.window, width)
        self.window, self.window_pairs = _no_sums(), 0

    def keep_cells(self, cells: Array) -> None:
        width = int(cells[-1]) + 1
        self.sums, self.window = widened(self.sums, width)[:, cells], widened(self.window, width)[:, cells]
        self.last = None if self.last is None else widened(self.last, width)[cells]

    def rho(self, layout: Layout) -> Array:
        """By signal. One that has hardly varied takes after the tool's more correlated fields."""
        total, squares, products = widened(self.sums, layout.width).astype(float)
        chance = total * total / np.maximum(2 * total[layout.seen_of], 1e-9)
        variance, covariance = layout.per_signal(squares / 2 - chance), layout.per_signal(products - chance)
        telling = (
            layout.signals_with(*_TELLING, *_TELLING_BINS) & layout.in_response & (variance > PRIOR_WEIGHT)
        )
        measured = np.sort(covariance[telling] / variance[telling])
        measured = measured[measured < CLOCKLIKE]
        typical = measured[len(measured) // 2 :].mean() if len(measured) else UNKNOWN_RHO
        prior = np.where(layout.signals_with(Aspect.ERROR, Aspect.RETRY), UNKNOWN_RHO, typical)
        rho: Array = np.clip((covariance + PRIOR_WEIGHT * prior) / (variance + PRIOR_WEIGHT), LEAST_RHO, 1)
        return rho
