"""What the world does to a polled feed, where a change in the tool would reach every record.

One record is in call after call, so a finding's calls say little here. It is weighed by the records of its
latest bad call.
"""

from typing import Final

import numpy as np

from toolpulse.baseline.polling import MANY_RECORDS, in_list
from toolpulse.calls import DAY
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.detectors.enums import other_spelling
from toolpulse.detect.detectors.shape import was_free_text
from toolpulse.detect.interface import NEARLY_ALL, ToolView
from toolpulse.paths import ITEM, contains
from toolpulse.profile.bins import edge
from toolpulse.profile.vocabulary import Aspect, Signal

MOST_RECORDS: Final = 0.5
ODD_ITEM_SHARE: Final = 0.10  # where requests repeat, though the answers are not known to
LEAD_IN: Final = 2 * DAY  # before an onset, in which the first odd records may have come
LAST_RECORDS: Final = 4  # that may well leave a list between two polls

_BLANKS: Final = ("null", "empty")


def is_odd_record(view: ToolView, alarm: Alarm) -> bool:
    """Some records lack what the others have. Another type breaks a parser however few have it."""
    field = view.field(alarm)
    if view.signal(alarm).aspect is Aspect.TYPE and alarm.recovery.outcome != "null":
        return False
    if not view.polling.polled:
        return view.call_pattern.repetitive and ITEM in field.path and alarm.item_share < ODD_ITEM_SHARE
    return _in_few_records(view, alarm) or _in_a_minority(view, alarm)


def is_new_record(view: ToolView, alarm: Alarm) -> bool:
    """A record that joins a list brings its own name and place, and whatever was typed into it."""
    if view.signal(alarm).aspect is Aspect.VALUE:
        return other_spelling(alarm) is None and _in_few_records(view, alarm)
    return was_free_text(view, alarm) and (_in_few_records(view, alarm) or _in_a_minority(view, alarm))


def was_seen_before(view: ToolView, alarm: Alarm) -> bool:
    """An enum value that returns is no news, nor is a gap in a polled feed unless it is in most records."""
    signal, outcome, polled = view.signal(alarm), alarm.recovery.outcome, view.polling.polled
    if not view.known.peak(signal, outcome) and not (polled and outcome in alarm.recovery.normal):
        return False
    if signal.aspect is Aspect.VALUE:
        return other_spelling(alarm) is None
    if not polled or alarm.finding.side == "request":
        return False
    if outcome in _BLANKS:
        return alarm.items < MANY_RECORDS or _in_a_minority(view, alarm)
    return signal.aspect is not Aspect.TYPE and _in_a_minority(view, alarm)


def has_run_out(view: ToolView, alarm: Alarm) -> bool:
    """A list whose last few records have left is empty because there is nothing to list."""
    if not view.polling.polled or view.signal(alarm).aspect is not Aspect.EMPTY:
        return False
    layout, changing = view.layout, False
    for number in np.flatnonzero(layout.signals_with(Aspect.COUNT) & layout.in_response).tolist():
        sizes = layout.signals[number]
        if not in_list(layout.field(sizes)) and (last := _last_size(view, sizes, alarm.finding.onset)):
            if last > LAST_RECORDS:
                return False
            changing |= len(view.baseline.shares(sizes).keys() - {0}) > 1 or bool(view.known.peak(sizes, 0))
    return changing


def _last_size(view: ToolView, sizes: Signal, time: float) -> float:
    """About how many records the list had when it last had any before this time, or 0."""
    bins = np.array(list(sizes.cells))
    held = view.history.columns(list(sizes.cells.values()), view.history.starts <= time) * (bins > 0)
    return edge(bins[held[held.any(axis=1)][-1] > 0].min()) if held.any() else 0.0


def _in_a_minority(view: ToolView, alarm: Alarm) -> bool:
    return _is_of_records(view, alarm) and alarm.item_share < MOST_RECORDS


def _in_few_records(view: ToolView, alarm: Alarm) -> bool:
    if not _is_of_records(view, alarm) or alarm.items >= MANY_RECORDS:
        return False
    came_record_by_record = _came_record_by_record(view, alarm)
    if alarm.item_share < NEARLY_ALL:
        return True
    # Where records come and go, the only ones that are left may be the odd ones. But a field or a format
    # that every record changed at once is the tool's doing.
    is_content = view.signal(alarm).aspect is Aspect.VALUE or alarm.recovery.outcome in _BLANKS
    is_their_own = is_content or was_free_text(view, alarm) or came_record_by_record
    return is_their_own and _records_come_and_go(view, alarm)


def _came_record_by_record(view: ToolView, alarm: Alarm) -> bool:
    """Whether some answer had the new format beside the old."""
    signal = view.signal(alarm)
    if signal.aspect is not Aspect.FORMAT or alarm.recovery.outcome not in signal.cells:
        return False
    cells = [signal.seen, signal.cells[alarm.recovery.outcome], *signal.cells.values()]
    rows = view.history.columns(cells, view.history.ends > alarm.finding.onset - LEAD_IN)
    if ((rows[:, 1] > 0) & (rows[:, 2:].sum(axis=1) > rows[:, 0] + 0.5)).any():
        alarm.finding.evidence["beside_old"] = True  # the history is about to lose those calls
    return "beside_old" in alarm.finding.evidence


def _is_of_records(view: ToolView, alarm: Alarm) -> bool:
    return view.polling.polled and alarm.finding.side == "response" and in_list(view.field(alarm))


def _records_come_and_go(view: ToolView, alarm: Alarm) -> bool:
    field = view.field(alarm)
    return any(
        len(view.baseline.shares(other.signals.get(Aspect.COUNT))) > 1
        for other in view.layout.vocabulary.fields
        if other is not field and other.root == field.root and contains(other.path, field.path)
    )
