"""Columns that changed places, which breaks whatever takes them by position."""

from typing import ClassVar, Final

import numpy as np

from toolpulse.baseline.counts import counts_of
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.fast_test import FastTestDetector
from toolpulse.detect.interface import CallRange, ToolView
from toolpulse.paths import render
from toolpulse.profile.arrays import Array
from toolpulse.profile.columns import ABOVE, BELOW, OVERLAP
from toolpulse.profile.vocabulary import Aspect

NEVER: Final = 0.005  # of calls
LEAST_OVERLAP: Final = 0.5  # of calls


class ColumnPlaceDetector(FastTestDetector):
    """For columns with a header. A new one at the end moves none."""

    name: ClassVar[str] = "column places"
    aspects: ClassVar[tuple[Aspect, ...]] = (Aspect.POSITION,)
    watched_below: ClassVar[float] = NEVER

    def explain(self, view: ToolView, call_range: CallRange, alarm: Alarm) -> bool:
        finding, field = alarm.finding, view.field(alarm)
        usual = [str(place) for place, share in alarm.recovery.normal.items() if share >= NEVER]
        if len(usual) != 1:
            return False  # its callers already cope with that
        finding.kind, finding.before, finding.after = "column_moved", usual[0], str(alarm.recovery.outcome)
        alarm.headline = f"`{finding.field}` moved from column {finding.before} to {finding.after}"
        counts = call_range.profile.counts[:, alarm.position]
        for other in view.layout.vocabulary.fields[field.parent or 0].children.values():
            places = other.signals.get(Aspect.POSITION)
            if places and finding.before in counts_of(places, counts):
                alarm.headline += f", and `{other.name}` took its place"
        return True


class ColumnOrderDetector(FastTestDetector):
    """For columns without one. A high is never below its low, though it is below the lows of other rows."""

    name: ClassVar[str] = "column order"
    aspects: ClassVar[tuple[Aspect, ...]] = (Aspect.ORDER,)
    watched_below: ClassVar[float] = NEVER

    def watched(self, view: ToolView) -> Array:
        layout, rates = view.layout, view.baseline.rates
        cells: Array = layout.cells_with(Aspect.ORDER)
        overlaps = cells & layout.cells_named(OVERLAP)
        close = np.zeros(len(layout.signals), bool)
        close[layout.signal_of[overlaps & (rates >= LEAST_OVERLAP)]] = True
        mask: Array = cells & ~overlaps & close[layout.signal_of] & (rates < NEVER)
        return mask

    def explain(self, view: ToolView, call_range: CallRange, alarm: Alarm) -> bool:
        finding, (*row, column) = alarm.finding, view.field(alarm).path
        now = str(alarm.recovery.outcome)
        neighbour = render((*row, int(column) - 1))
        finding.kind, finding.before, finding.after = "column_order", ABOVE if now == BELOW else BELOW, now
        alarm.headline = f"the columns may have changed places: `{finding.field}` is now {now} `{neighbour}`"
        return True
