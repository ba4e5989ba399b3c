"""Every outcome that healthy traffic has shown, kept after its rows have left the baseline."""

from collections.abc import Iterable
from typing import Final

import msgspec
import numpy as np

from toolpulse.baseline.history import History
from toolpulse.baseline.past import Healed
from toolpulse.calls import DAY
from toolpulse.profile.arrays import Array, widened
from toolpulse.profile.layout import Layout
from toolpulse.profile.vocabulary import SHAPE, Aspect, Signal
from toolpulse.profile.walk import MOST_LATER_ENUM_VALUES

CALLS_FOR_A_RATE: Final = 100
MERELY_SEEN: Final = 1e-6
HIGHEST_RATE: Final = 0.5  # so that an outcome from long ago is still told if it takes over

_RETURNING: Final = (*SHAPE, Aspect.VALUE)


def _no_rates() -> Array:
    return np.zeros(1, np.float32)


class KnownOutcomes(msgspec.Struct):
    # By cell: the highest share of a day's calls, or of 100 if a day had fewer.
    peaks: np.ndarray = msgspec.field(default_factory=_no_rates)
    learned_until: float = 0.0

    def peak(self, signal: Signal, outcome: str | int | None) -> float:
        cell = None if outcome is None else signal.cells.get(outcome)
        return float(self.peaks[cell]) if cell is not None and cell < len(self.peaks) else 0.0

    def normal_rate(self, signal: Signal, outcome: str | int) -> float:
        """The share of calls in which a type, an absence, a format or an enum value may return as no news."""
        return min(self.peak(signal, outcome), HIGHEST_RATE) if signal.aspect in _RETURNING else 0.0

    def learn_leaving(self, layout: Layout, history: History, leaving: int) -> None:
        """So many of the oldest rows are `leaving`. They had about a week to be found bad, and were not."""
        while history.starts[leaving - 1] >= self.learned_until:
            first = int(history.starts.searchsorted(self.learned_until))
            enough = first + int(history.calls[first:].cumsum().searchsorted(CALLS_FOR_A_RATE)) + 1
            day = slice(first, max(enough, int(history.starts.searchsorted(history.starts[first] + DAY))))
            counts = history.rows(day, layout.width).sum(axis=0)
            rates = counts / np.maximum(counts[layout.seen_of], CALLS_FOR_A_RATE)
            self.peaks = np.maximum(widened(self.peaks, layout.width), rates, dtype=np.float32)
            self.learned_until = float(history.ends[day][-1])

    def learn_healed(self, layout: Layout, healed: Iterable[Healed]) -> None:
        """What came and went without a page has been told once, and is no news after that."""
        for each in healed:
            cells = layout.signals[each.signal].cells
            if not each.paged and each.outcome is not None and each.outcome in cells:
                self.peaks = widened(self.peaks, layout.width)
                self.peaks[cells[each.outcome]] = max(self.peaks[cells[each.outcome]], MERELY_SEEN)

    def cells_to_keep(self, layout: Layout) -> Array:
        """A mask over cells. An enum that is full gives up the values that it no longer shows."""
        values = layout.cells_with(Aspect.VALUE)
        has_room = np.bincount(layout.signal_of, values) < MOST_LATER_ENUM_VALUES
        mask: Array = (widened(self.peaks, layout.width) > 0) & has_room[layout.signal_of]
        return mask

    def keep_cells(self, cells: Array) -> None:
        self.peaks = widened(self.peaks, int(cells[-1]) + 1)[cells]
