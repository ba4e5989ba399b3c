"""What is normal for one tool, fixed for the length of a window."""

from collections.abc import Callable
from functools import cached_property
from typing import Final

import numpy as np

from toolpulse.baseline.frame import left_out
from toolpulse.baseline.history import History
from toolpulse.calls import DAY
from toolpulse.profile.arrays import Array
from toolpulse.profile.layout import Layout
from toolpulse.profile.vocabulary import PINNED, Aspect, Signal

CALLS_TO_LEARN: Final = 150
TIME_TO_LEARN: Final = DAY
BUSY_BURSTS: Final = 300


class Baseline:
    def __init__(self, layout: Layout, history: History, rho: Callable[[], Array], pin: Array | None) -> None:
        """`pin` is the counts of a pinned baseline."""
        self.layout, self._rho = layout, rho
        self.counts = history.totals(layout.width)
        self.span = (
            float(history.starts[-1] + history.spans[-1] - history.starts[0]) if len(history.starts) else 0.0
        )
        self.mature: Array = self.counts[layout.seen_cell] >= CALLS_TO_LEARN - 0.5
        if len(enough := self.mature.nonzero()[0]):
            self.mature[enough] = history.seen_over(layout.seen_cell[enough], TIME_TO_LEARN)
        self.left_out = left_out(layout, self.counts, self.mature)
        self.mature &= ~self.left_out
        self.pinned = np.zeros(len(layout.signals), bool)
        if pin is not None:
            # A pin fixes the shape and the relations for good, but rates only until the tool's own are known.
            fixed = layout.signals_with(*PINNED, Aspect.RELATION)
            self.pinned = (pin[layout.seen_cell] > 0) & (fixed | ~self.mature)
            self.counts = np.where(self.pinned[layout.signal_of], pin, self.counts)
            self.mature |= self.pinned
        self.rates: Array = self.counts / np.maximum(self.counts[layout.seen_of], 1e-9)
        self.tested: Array = self.mature[layout.signal_of] & layout.is_outcome  # by cell

    @cached_property
    def rho(self) -> Array:
        """By signal. Most windows of a quiet tool never ask."""
        return self._rho()

    @property
    def is_busy(self) -> bool:
        """Whether the fast test is keener than the session test."""
        return self.traffic("bursts") >= BUSY_BURSTS and self.span >= 2 * DAY

    def seen(self, signal: Signal | None) -> float:
        return float(self.counts[signal.seen]) if signal else 0.0

    def shares(self, signal: Signal | None) -> dict[str | int, float]:
        """Of the outcomes that occur, commonest first."""
        cells = signal.cells.items() if signal else ()
        found = ((outcome, float(self.rates[cell])) for outcome, cell in cells if self.counts[cell])
        return dict(sorted(found, key=lambda item: (-item[1], str(item[0]))))

    def traffic(self, outcome: str) -> float:
        signal = self.layout.vocabulary.root("call").signals.get(Aspect.TRAFFIC)
        return float(self.counts[signal.cells[outcome]]) if signal else 0.0

    def design_effect(self, signal: Signal) -> float:
        """How many calls are worth one independent call."""
        burst_size = self.traffic("crowding") / max(self.traffic("chains"), 1)
        return 1 + float(self.rho[signal.id]) * max(burst_size - 1, 0)
