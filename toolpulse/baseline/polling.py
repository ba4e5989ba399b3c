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
from toolpulse.profile.call_pattern import CallPattern
from toolpulse.profile.layout import Layout
from toolpulse.profile.vocabulary import BINNED, SHAPE, Aspect, Field

POLLED_BELOW: Final = 2.5  # standard errors under 1, for the turnover of all of an answer's signals together
FRESH_FROM: Final = 0.85  # the turnover of one signal, which is then tested call by call all the same
FRESH_CHANGES: Final = 0.3  # the share of rows in which it must change, as one blip has a turnover of 1 too
SMALLEST_CHANGE: Final = 1e-5  # squared; below it lies the rounding of the history's shares
FEWEST_ROWS: Final = 12
MOST_ROWS: Final = 256
RENEWED_SHARE: Final = 0.25  # of those rows, from one measurement to the next
MANY_RECORDS: Final = 8  # fewer may do the same thing at once by chance

DISTRIBUTED: Final = (*SHAPE, Aspect.VALUE, Aspect.FLAG, Aspect.PRECISION, *BINNED)


class Polling(msgspec.Struct):
    polled: bool = False
    fresh: set[int] = set()  # the signals of a polled tool that are drawn afresh for each answer
    due_in: int = 0  # windows

    def close_window(self, baseline: Baseline, history: History, call_pattern: CallPattern) -> None:
        self.due_in -= 1
        if call_pattern.varied or len(history.starts) < FEWEST_ROWS:
            self.polled, self.fresh, self.due_in = False, set(), 0
        elif self.due_in <= 0:
            self._measure(baseline, history)
            self.due_in = round(RENEWED_SHARE * min(len(history.starts), MOST_ROWS))

    def repeating(self, layout: Layout) -> Array:
        """A mask over signals: those whose calls show the same records again and again."""
        mask: Array = layout.derived(_of_answers) & self.polled
        if self.fresh:
            mask[list(self.fresh)] = False
        return mask

    def _measure(self, baseline: Baseline, history: History) -> None:
        layout = baseline.layout
        answers = layout.derived(_of_answers)
        shown = (history.totals(layout.width) > 0) & layout.is_outcome
        varying = answers & (layout.per_signal(shown) > 1)
        rows = min(len(history.starts), MOST_ROWS)
        between_next, between_any, changes, pairs = _differences(
            layout, history, shown & varying[layout.signal_of]
        )
        highest = 1 - POLLED_BELOW / rows**0.5
        self.polled, self.fresh = (
            bool(between_next.sum() <= highest * between_any.sum() + SMALLEST_CHANGE),
            set(),
        )
        if not self.polled:
            return
        fresh = (between_next >= FRESH_FROM * between_any) & (pairs >= rows / 2)
        fresh &= changes >= FRESH_CHANGES * np.maximum(pairs, FEWEST_ROWS)
        fresh &= ~layout.signals_with(Aspect.COUNT)  # how many records there are is up to the world
        for number in np.flatnonzero(
            answers & layout.signals_with(Aspect.NUMBER) & (between_any < SMALLEST_CHANGE)
        ):
            signal = layout.signals[number]
            fresh[number] = not in_list(layout.field(signal)) and jitters(baseline, signal)
        self.fresh = set(np.flatnonzero(fresh).tolist())


def _of_answers(layout: Layout) -> Array:
    mask: Array = layout.in_response & layout.signals_with(*DISTRIBUTED)
    return mask


def _differences(layout: Layout, history: History, wanted: Array) -> Array:
    """By signal, over the pairs of successive rows that both saw it, and the cells of the mask.

    The squared differences within the pairs, those expected between any two rows, how many of the pairs
    differ, and how many there are.
    """
    result, latest = np.zeros((4, len(layout.signals))), slice(-MOST_ROWS, None)
    if len(cells := layout.by_signal[wanted[layout.by_signal]]):
        numbers, firsts, owner = np.unique(layout.signal_of[cells], return_index=True, return_inverse=True)
        seen = history.columns(layout.seen_cell[numbers], latest)
        rates = history.columns(cells, latest) / np.maximum(seen, 1e-9).take(owner, axis=1)
        means = rates.sum(axis=0) / np.maximum(np.count_nonzero(seen, axis=0), 1)[owner]
        spread = np.add.reduceat((rates - means) ** 2, firsts, axis=1)
        paired = (seen[1:] > 0) & (seen[:-1] > 0)
        steps = np.add.reduceat(np.diff(rates, axis=0) ** 2, firsts, axis=1) * paired
        sums = (steps, (spread[1:] + spread[:-1]) * paired, steps > SMALLEST_CHANGE, paired)
        result[:, numbers] = [each.sum(axis=0) for each in sums]
    return result


def in_list(field: Field) -> bool:
    """Whether one answer may hold the field many times, once for each record."""
    return ITEM in field.path or ANY_KEY in field.path
