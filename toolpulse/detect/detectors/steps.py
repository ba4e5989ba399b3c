"""Values of a polled feed that all changed at once.

The world changes a feed's records one by one, or replaces them, and may take its values anywhere in time. A
change in the tool rewrites the same records from one poll to the next, and then stays.
"""

from collections.abc import Iterator
from typing import ClassVar, Final

import numpy as np

from toolpulse.baseline.counts import SEEN, Counts, counts_of, shares
from toolpulse.baseline.polling import MANY_RECORDS
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.interface import ToolView
from toolpulse.detect.shift_wording import ShiftDetector
from toolpulse.detect.shifts import LEAP, OUTSIDE_SHARE, centre, is_prose, is_scaled, stored_aspect
from toolpulse.paths import ITEM
from toolpulse.profile.arrays import Array
from toolpulse.profile.bins import edge
from toolpulse.profile.vocabulary import BINNED, SHAPE, WHOLE, Aspect, Field, Signal

ROWS: Final = 4  # one before the step, one that may hold calls of both sides, and two after it
LEAST_MOVED: Final = 0.3  # the share of a signal's counts that the step puts in other cells
PASSING_SHARE: Final = 0.2  # of the row between, in cells that neither side has: the value was on its way
STEP_FACTOR: Final = 2.0  # times the largest step of the baseline
# In bins, of which two make a doubling.
LEAST_STEP: Final = 2.0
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
        places = history.columns([types.seen]).nonzero()[0][-ROWS:]
        if len(places) < ROWS or places[-1] != len(history.starts) - 1:
            return
        latest = history.rows(places, layout.width)
        testable = view.polling.repeating(layout) & view.baseline.mature & ~layout.signals_with(Aspect.VALUE)
        testable &= latest.take(layout.seen_cell, axis=1).all(axis=0)
        for alarm in view.alarms:
            testable[alarm.signal] = False
        rates = latest / np.maximum(latest.take(layout.seen_of, axis=1), 1e-9)
        for lost in np.maximum(rates[0] - rates[2:], 0):
            testable &= layout.per_signal(lost) >= LEAST_MOVED
        if not testable.any():
            return
        passing = layout.per_signal(rates[1] * ~rates[[0, 2, 3]].any(axis=0))
        for number in np.flatnonzero(testable & (passing < PASSING_SHARE)).tolist():
            signal, earlier = layout.signals[number], slice(places[0] + 1)
            if not view.past.changed_since(signal.id, float(history.starts[places[0]])) and (
                _has_leapt(view, signal, earlier, latest)
                if signal.aspect in BINNED
                else _has_lost_an_outcome(view, signal, earlier, latest)
            ):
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


def _has_leapt(view: ToolView, signal: Signal, earlier: slice, latest: Array) -> bool:
    before, _, *after = (shares(counts_of(signal, row)) for row in latest)
    field, aspect = view.layout.field(signal), signal.aspect
    start, (middle, end) = centre(before), map(centre, after)
    step = abs(end - start)
    if not start or step < LEAST_STEP or abs(end - middle) > SETTLED_WITHIN:
        return False
    if (aspect is Aspect.LENGTH and not is_prose(view, field)) or _is_mostly_blank(view, signal, latest[0]):
        return False
    if aspect is Aspect.COUNT and end < start and ITEM not in field.path:
        sizes = [int(n) for n in shares(view.history.counts_of(signal, earlier))]
        telling = _size(before) >= MANY_RECORDS and max(sizes) - min(sizes) <= SAME_SIZE_WITHIN
    elif _same_records(view, field, latest):
        telling = end < start if aspect is Aspect.LENGTH else is_scaled(before, after[-1])
        telling |= not end and 0 not in before
    else:
        telling = aspect is Aspect.NUMBER and bool(end) and is_scaled(before, after[-1])
        telling = telling and _is_unheard_of(view, signal, earlier, after[-1])
    return telling and step >= STEP_FACTOR * _largest_step(view, signal, earlier)


def _is_unheard_of(view: ToolView, signal: Signal, earlier: slice, after: Counts) -> bool:
    """Whether the values lie far outside all that healthy traffic has ever shown."""
    shown = view.history.columns(list(signal.cells.values()), earlier).any(axis=0).tolist()
    known = [
        abs(int(number))
        for number, in_baseline in zip(signal.cells, shown, strict=True)
        if number and (in_baseline or view.known.peak(signal, number))
    ]
    low, high = min(known) - LEAP, max(known) + LEAP
    return sum(share for n, share in after.items() if n and not low < abs(int(n)) < high) >= OUTSIDE_SHARE


def _largest_step(view: ToolView, signal: Signal, earlier: slice) -> float:
    rows = view.history.columns(list(signal.cells.values()), earlier)
    rows, numbers = rows[rows.any(axis=1)], np.abs(list(signal.cells))
    centres = (rows * numbers).sum(axis=1) / np.maximum((rows * (numbers > 0)).sum(axis=1), 1e-9)
    if signal.aspect is not Aspect.COUNT and len(signal.cells) > 1 and (centres == 0).any():
        centres = centres[centres > 0]  # a gauge that rests at zero has no scale meanwhile
    return float(np.abs(np.diff(centres)).max(initial=0.0))


def _has_lost_an_outcome(view: ToolView, signal: Signal, earlier: slice, latest: Array) -> bool:
    """Whether a long list has lost a type, a format, a flag or a field that it was never without."""
    cells = [cell for outcome, cell in signal.cells.items() if outcome not in _NOT_MISSED]
    lost = [cell for cell in cells if latest[0, cell] and not latest[2:, cell].any()]
    if not lost or not _same_records(view, view.layout.field(signal), latest):
        return False
    rows = view.history.columns([signal.seen, *lost], earlier)
    return bool(rows[rows[:, 0] > 0, 1:].all(axis=0).any())


def _same_records(view: ToolView, field: Field, latest: Array) -> bool:
    """Whether the field is in many records, of a list that kept its size."""
    before, after = _records(view, field, latest[0]), _records(view, field, latest[-1])
    return min(before, after) >= MANY_RECORDS and 2 * abs(np.log2(after / before)) <= SAME_SIZE_WITHIN + 1e-6


def _is_mostly_blank(view: ToolView, signal: Signal, row: Array) -> bool:
    """Whether some records lack the value, and its shares are so coarse that only a few may have it."""
    signals = view.layout.field(signal).signals
    outcomes = {name for aspect in SHAPE if aspect in signals for name in counts_of(signals[aspect], row)}
    coarse = min(shares(counts_of(signal, row)).values()) > 1 / MANY_RECORDS
    return coarse and not outcomes.isdisjoint(("null", "absent"))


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
