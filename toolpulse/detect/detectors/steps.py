"""Values of a polled feed that all changed at once.

The world changes a feed's records one by one, or replaces them, and may take its values anywhere in time. A
change in the tool rewrites the same records from one poll to the next, and then stays.
"""

from collections.abc import Iterator
from math import log2
from typing import ClassVar, Final

import numpy as np

from toolpulse.baseline.counts import SEEN, Counts, counts_of, shares
from toolpulse.baseline.polling import DISTRIBUTED, MANY_RECORDS, in_list
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.interface import ToolView
from toolpulse.detect.shift_wording import ShiftDetector
from toolpulse.detect.shifts import LEAP, centre, is_prose, is_scaled, stored_aspect
from toolpulse.paths import ITEM
from toolpulse.profile.arrays import Array
from toolpulse.profile.bins import edge
from toolpulse.profile.layout import Layout
from toolpulse.profile.vocabulary import BINNED, SHAPE, WHOLE, Aspect, Field, Signal

ROWS: Final = 4  # one before the step, one that may hold calls of both sides, and two after it
LEAST_MOVED: Final = 0.3  # the share of a signal's counts that the step puts in other cells
PASSING_SHARE: Final = 0.2  # of the row between, in cells that neither side has: the value was on its way
STEP_FACTOR: Final = 2.0  # times the largest step of the baseline
# In bins, of which two make a doubling.
LEAST_STEP: Final = 2.0
LIST_LEAP: Final = 11.0  # one record may well give way to another that is ten times its size
SETTLED_WITHIN: Final = 1.0
SAME_SIZE_WITHIN: Final = 1.0

_NOT_MISSED: Final = ("null", "absent", "empty", WHOLE)


class StepDetector(ShiftDetector):
    name: ClassVar[str] = "steps"

    def on_close(self, view: ToolView, window: Array, time: float) -> Iterator[Alarm]:
        layout, history = view.layout, view.history
        types = layout.vocabulary.root("response").signals.get(Aspect.TYPE)
        if not view.polling.polled or types is None or not window[types.seen]:
            return
        places = np.arange(max(len(history.starts) - ROWS, 0), len(history.starts))
        latest = history.rows(places, layout.width)
        if np.count_nonzero(latest[:, types.seen]) < ROWS:
            places = history.columns([types.seen]).nonzero()[0][-ROWS:]
            if len(places) < ROWS or places[-1] != len(history.starts) - 1:
                return
            latest = history.rows(places, layout.width)
        # Only outcomes that the first row had can have lost any share.
        cells = (latest[0] * layout.derived(_steppable_cells)).nonzero()[0]
        rates = latest.take(cells, axis=1) / np.maximum(latest.take(layout.seen_of[cells], axis=1), 1e-9)
        owners, testable = layout.signal_of[cells], view.baseline.mature
        for lost in np.maximum(rates[0] - rates[2:], 0):
            testable = testable & (np.bincount(owners, lost, len(testable)) >= LEAST_MOVED)
        if not np.count_nonzero(testable):
            return
        testable &= view.polling.repeating(layout) & latest.take(layout.seen_cell, axis=1).all(axis=0)
        for alarm in view.alarms:
            testable[alarm.signal] = False
        for number in testable.nonzero()[0].tolist():
            signal = layout.signals[number]
            step = _Step(view, signal, slice(places[0] + 1), latest)
            if step.is_telling() and not view.past.changed_since(signal.id, float(history.starts[places[0]])):
                yield from self._alarm(view, signal, latest, places, time)

    def _alarm(
        self, view: ToolView, signal: Signal, latest: Array, places: Array, time: float
    ) -> Iterator[Alarm]:
        history, cells = view.history, list(signal.cells.values())
        before, between, after = (row[cells] / row[signal.seen] for row in latest[:3])
        first = (
            places[2]
            if np.abs(between - before).sum() < LEAST_MOVED * np.abs(after - before).sum()
            else places[1]
        )
        alarm = view.alarm(self, "distribution", float(history.starts[first]), time, signal)
        alarm.onset_call -= round(history.calls[first:].sum())
        alarm.usual = counts_of(signal, latest[0])
        alarm.recovery.normal = shares(alarm.usual)
        alarm.recovery.bad = counts_of(signal, latest[2:].sum(axis=0))
        alarm.finding.evidence = {"test": "step", "aspect": stored_aspect(signal)}
        alarm.finding.evidence["records"] = round(_records(view, view.layout.field(signal), latest[0]))
        if self.can_describe(view, alarm):
            yield alarm


def _steppable_cells(layout: Layout) -> Array:
    mask: Array = layout.cells_with(*DISTRIBUTED) & ~layout.cells_with(Aspect.VALUE)
    return mask


class _Step:
    """One signal in the `latest` rows, of which the first is also the last of the `earlier` ones."""

    def __init__(self, view: ToolView, signal: Signal, earlier: slice, latest: Array) -> None:
        self.view, self.signal, self.earlier, self.latest = view, signal, earlier, latest
        self.field = view.layout.field(signal)
        self.before, self.after = (shares(counts_of(signal, latest[row])) for row in (0, -1))

    def is_telling(self) -> bool:
        aspect = self.signal.aspect
        if aspect not in BINNED:
            return self._has_lost_an_outcome()
        start, end = centre(self.before), centre(self.after)
        if not start or abs(end - start) < LEAST_STEP:
            return False
        if aspect is Aspect.NUMBER and end and self._has_left_its_range():
            return True
        if not self._is_abrupt() or (aspect is Aspect.LENGTH and not is_prose(self.view, self.field)):
            return False
        if aspect is Aspect.COUNT and end < start and ITEM not in self.field.path:
            sizes = [int(n) for n in shares(self.view.history.counts_of(self.signal, self.earlier))]
            telling = _size(self.before) >= MANY_RECORDS and max(sizes) - min(sizes) <= SAME_SIZE_WITHIN
        elif self._has_same_records() and not self._is_mostly_blank():
            telling = end < start if aspect is Aspect.LENGTH else is_scaled(self.before, self.after)
            telling |= not end and 0 not in self.before
        else:
            return False
        return telling and abs(end - start) >= STEP_FACTOR * self._largest_step()

    def _is_abrupt(self) -> bool:
        """Whether the value went from one place to the other at once, and has stayed there."""
        between, next_row = (shares(counts_of(self.signal, row)) for row in self.latest[1:3])
        passing = sum(share for n, share in between.items() if n not in self.before | next_row | self.after)
        return passing < PASSING_SHARE and abs(centre(next_row) - centre(self.after)) <= SETTLED_WITHIN

    def _has_left_its_range(self) -> bool:
        """Whether both ends of the range have leapt. A storm brings large values, but the small ones stay."""
        view, signal, next_row = self.view, self.signal, shares(counts_of(self.signal, self.latest[2]))
        distance = min(abs(centre(row) - centre(self.before)) for row in (next_row, self.after))
        listed = in_list(self.field)
        if (
            not centre(next_row)
            or distance < (LIST_LEAP if listed else LEAP)
            or not (listed or self._is_abrupt())
        ):
            return False
        usual = view.history.counts_of(signal, self.earlier)
        known = [abs(int(n)) for n in signal.cells if n and (n in usual or view.known.peak(signal, n))]
        now = [abs(int(n)) for n in next_row | self.after if n]
        moves = (min(now) - min(known), max(now) - max(known))
        return min(moves) >= LEAP or max(moves) <= -LEAP

    def _has_lost_an_outcome(self) -> bool:
        """Whether a long list has lost a type, a format, a flag or a field that it was never without."""
        cells = [cell for outcome, cell in self.signal.cells.items() if outcome not in _NOT_MISSED]
        lost = [cell for cell in cells if self.latest[0, cell] and not self.latest[2:, cell].any()]
        if not lost or not self._has_same_records():
            return False
        rows = self.view.history.columns([self.signal.seen, *lost], self.earlier)
        return bool(rows[rows[:, 0] > 0, 1:].all(axis=0).any())

    def _has_same_records(self) -> bool:
        """Whether the field is in many records, of a list that kept its size."""
        before, after = (_records(self.view, self.field, self.latest[row]) for row in (0, -1))
        return min(before, after) >= MANY_RECORDS and 2 * abs(log2(after / before)) <= SAME_SIZE_WITHIN + 1e-6

    def _is_mostly_blank(self) -> bool:
        """Whether some records lack the value, and its shares are so coarse that only a few may have it."""
        signals = [self.field.signals[aspect] for aspect in SHAPE if aspect in self.field.signals]
        outcomes = {name for signal in signals for name in counts_of(signal, self.latest[0])}
        return min(self.before.values()) > 1 / MANY_RECORDS and not outcomes.isdisjoint(("null", "absent"))

    def _largest_step(self) -> float:
        rows = self.view.history.columns(list(self.signal.cells.values()), self.earlier)
        rows, numbers = rows[rows.any(axis=1)], np.abs(list(self.signal.cells))
        centres = (rows * numbers).sum(axis=1) / np.maximum((rows * (numbers > 0)).sum(axis=1), 1e-9)
        if self.signal.aspect is not Aspect.COUNT:
            centres = centres[centres > 0]  # a gauge that rests at zero has no scale meanwhile
        return float(np.abs(np.diff(centres)).max(initial=0.0))


def _records(view: ToolView, field: Field, row: Array) -> float:
    """About how many times one answer of this row holds the field."""
    fields, records = view.layout.vocabulary.fields, 1.0
    while field.parent is not None:
        is_item, field = field.path[-1] == ITEM, fields[field.parent]
        if is_item and (sizes := field.signals.get(Aspect.COUNT)):
            records *= _size(shares(counts_of(sizes, row)))
        elif (types := field.signals.get(Aspect.TYPE)) and not row[types.seen]:
            return 0.0
    return records


def _size(sizes: Counts) -> float:
    return sum(edge(int(number)) * share for number, share in sizes.items() if number != SEEN)
