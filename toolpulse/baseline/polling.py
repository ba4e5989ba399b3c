"""Tells a polled feed, whose answers repeat the same few records, from a tool whose answers are fresh draws.

A signal's *turnover* is von Neumann's ratio over the history's rows: the mean squared difference between one
row and the next, over that between any two. It is 1 where rows share no records, and nears 0 as they last.
"""

from typing import Final

import msgspec
import numpy as np

from toolpulse.baseline.history import History
from toolpulse.baseline.movement import jitters
from toolpulse.baseline.normal import Baseline
from toolpulse.paths import ANY_KEY, ITEM
from toolpulse.profile.arrays import Array
from toolpulse.profile.layout import Layout
from toolpulse.profile.rhythm import Rhythm
from toolpulse.profile.vocabulary import BINNED, SHAPE, Aspect, Field

POLLED_BELOW: Final = 2.5  # standard errors under 1, for the turnover of all of an answer's signals together
FRESH_FROM: Final = 0.85  # the turnover of one signal, which is then tested call by call all the same
FRESH_CHANGES: Final = (
    0.3  # the share of rows in which it must change, since one blip has a turnover of 1 too
)
SMALLEST_CHANGE: Final = 1e-5  # squared; below it lies the rounding of the history's shares
FEWEST_ROWS: Final = 12
MOST_ROWS: Final = 256
MEASURED_EVERY: Final = 16  # windows
MANY_RECORDS: Final = 8  # fewer may do the same thing at once by chance

DISTRIBUTED: Final = (*SHAPE, Aspect.VALUE, Aspect.FLAG, *BINNED)


class Polling(msgspec.Struct):
    polled: bool = False
    fresh: set[int] = set()  # the signals of a polled tool that are drawn afresh for each answer
    due_in: int = 0  # windows

    def close_window(self, baseline: Baseline, history: History, rhythm: Rhythm) -> None:
        self.due_in -= 1
        if rhythm.varied or len(history.starts) < FEWEST_ROWS:
            self.polled, self.fresh, self.due_in = False, set(), 0
        elif self.due_in <= 0:
            self._measure(baseline, history.rows(slice(-MOST_ROWS, None), baseline.layout.width))
            self.due_in = MEASURED_EVERY

    def repeating(self, layout: Layout) -> Array:
        """A mask over signals: those whose calls show the same records again and again."""
        mask: Array = layout.in_response & layout.signals_with(*DISTRIBUTED) & self.polled
        mask[list(self.fresh)] = False
        return mask

    def _measure(self, baseline: Baseline, rows: Array) -> None:
        layout = baseline.layout
        seen = rows[:, layout.seen_of]
        counted = (seen > 0) & layout.cells_with(*DISTRIBUTED) & layout.in_response[layout.signal_of]
        rates = rows / np.maximum(seen, 1e-9)
        means = (rates * counted).sum(axis=0) / np.maximum(counted.sum(axis=0), 1)
        paired = counted[1:] & counted[:-1]
        # Both sums run over the same pairs, so a signal that some rows lack is not misjudged.
        squares = (rates - means) ** 2
        between_any = layout.per_signal(((squares[1:] + squares[:-1]) * paired).sum(axis=0))
        changes = layout.per_signal(np.diff(rates, axis=0) ** 2 * paired)
        between_next, pairs = changes.sum(axis=0), (rows[1:, layout.seen_cell] > 0).sum(axis=0)
        highest = 1 - POLLED_BELOW / len(rows) ** 0.5
        self.polled = bool(between_next.sum() <= highest * between_any.sum() + SMALLEST_CHANGE)
        changeable = (changes > SMALLEST_CHANGE).sum(axis=0) >= FRESH_CHANGES * np.maximum(pairs, FEWEST_ROWS)
        fresh = changeable & (between_next >= FRESH_FROM * between_any) & (pairs >= len(rows) / 2)
        for number in np.flatnonzero(layout.signals_with(Aspect.NUMBER) & (between_any < SMALLEST_CHANGE)):
            signal = layout.signals[number]
            fresh[number] = not in_list(layout.field(signal)) and jitters(baseline, signal)
        self.fresh = set(np.flatnonzero(fresh).tolist()) if self.polled else set()


def in_list(field: Field) -> bool:
    """Whether one answer may hold the field many times, once for each record."""
    return ITEM in field.path or ANY_KEY in field.path
