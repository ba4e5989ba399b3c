"""Ties calls to findings. A *sign* is a hash of one unusual thing that a call showed.

Bodies are not stored, and a finding comes some calls after its onset. So every call is stored with its signs,
and a finding lists those that show it. A shift in a distribution has none, since no single call shows it.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Final
from zlib import crc32

import numpy as np

from toolpulse.answers.marks import marks
from toolpulse.baseline.dimensions import key_of
from toolpulse.calls import Call
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.detectors import enums, shape
from toolpulse.detect.detectors.contracts import ContractDetector
from toolpulse.detect.detectors.text import ERROR, TEXT, TextDetector
from toolpulse.detect.interface import Detector, ToolView
from toolpulse.profile.arrays import Array
from toolpulse.profile.layout import Layout
from toolpulse.profile.profiler import Profile
from toolpulse.profile.replies import Reply
from toolpulse.profile.vocabulary import BINNED, VOID, YES, Aspect
from toolpulse.shield.symptoms import MARK

# In a smaller baseline, the bad calls before an alarm may be a good part of all.
LARGE_BASELINE: Final = 2000
MINORITY: Final = 0.5

USUAL_FROM: Final = 0.01
REPLY: Final = "reply "
_STEPS: Final = (Aspect.NUMBER_STEP, Aspect.TEXT_STEP, Aspect.COUNT_STEP, Aspect.ANSWER_STEP)
_UNSIGNED: Final = (*BINNED, *_STEPS, Aspect.FRACTION, Aspect.FLAG, Aspect.TRAFFIC)


@lru_cache(maxsize=8192)
def sign(*about: object) -> str:
    return f"{crc32(repr(about).encode()):08x}"


def of_alarm(view: ToolView, alarm: Alarm) -> list[str]:
    if (cell := _cell(view.layout, alarm)) is not None:
        return [sign(alarm.finding.id) if is_usual_elsewhere(alarm) else _of_cell(view.layout, cell)]
    if alarm.detector == ContractDetector.name:
        return [sign(alarm.finding.evidence["key"])]
    is_text = alarm.detector == TextDetector.name
    return [sign(test) for test in alarm.tests if is_text and test.startswith((REPLY, MARK))]


def of_calls(
    view: ToolView, detectors: Mapping[str, Detector], profile: Profile, start: int, stop: int
) -> list[list[str]]:
    """For one of the profile's `call_ranges`, once it has been tested."""
    cells = _unusual_cells(view)
    found: list[list[str]] = [[] for _ in range(start, stop)]
    positions, rows = (profile.counts.T[start:stop].take(cells, axis=1) > 0).nonzero()
    shown = cells[rows].tolist()
    names = {cell: _of_cell(view.layout, cell) for cell in set(shown)}
    for cell, position in zip(shown, positions.tolist(), strict=True):
        found[position].append(names[cell])
    for alarm in filter(is_usual_elsewhere, view.alarms):
        if alarm.scope and (cell := _cell(view.layout, alarm)) is not None:
            hits = profile.counts[cell, start:stop].nonzero()[0].tolist()
            values = alarm.scope.dimension.values([profile.calls[start + at] for at in hits])
            for at, value in zip(hits, values, strict=True):
                found[at] += [sign(alarm.finding.id)] * (key_of(value) in alarm.scope.labels)
    usual_marks = None
    for signs, call, reply in zip(found, profile.calls[start:stop], profile.replies[start:stop], strict=True):
        if call.breaches:
            signs += (sign(f"{breach.side} {breach.field} {breach.rule}") for breach in call.breaches)
        if reply:
            signs += [of_reply(reply), sign(ERROR)] if reply.means == "error" else [of_reply(reply)]
        if type(call.response) is str and not call.failed and call.response.strip():
            usual_marks = _usual_marks(view, detectors) if usual_marks is None else usual_marks
            signs += map(sign, _lost_marks(call, reply, usual_marks))
    return found


def is_usual_elsewhere(alarm: Alarm) -> bool:
    """Whether healthy answers of other slices show the same, as one action lacks another's fields."""
    return bool(alarm.scope and alarm.scope.whole_normal.get(alarm.recovery.outcome or "", 0) >= USUAL_FROM)


def of_reply(reply: Reply) -> str:
    return sign(f"{REPLY}{reply.id:x}")


def _cell(layout: Layout, alarm: Alarm) -> int | None:
    if alarm.signal == VOID or alarm.recovery.outcome is None:
        return None
    signal = layout.signals[alarm.signal]
    return None if signal.aspect in _UNSIGNED else signal.cells.get(alarm.recovery.outcome)


def _of_cell(layout: Layout, cell: int) -> str:
    field = layout.field(signal := layout.signal(cell))
    return sign(field.root, field.path, signal.aspect.value, layout.outcomes[cell])


def _unusual_cells(view: ToolView) -> Array:
    layout, baseline = view.layout, view.baseline
    signed, seen_cells, always, among_few, among_many = layout.derived(_signed_cells)
    seen = baseline.counts[seen_cells]
    below = np.where(seen < LARGE_BASELINE, among_few, among_many)
    unusual: Array = signed[((baseline.rates[signed] < below) & (seen > 0)) | always]
    alarmed = [cell for alarm in view.alarms if (cell := _cell(layout, alarm)) is not None]
    return np.union1d(unusual, alarmed) if alarmed else unusual


def _signed_cells(layout: Layout) -> tuple[Array, ...]:
    """The cells that may be signs, with their cells for sightings, and whether they always are signs.

    Then the rates below which they are unusual, in a small baseline and in a large one.
    """
    signed = np.flatnonzero(
        layout.is_outcome & ~layout.cells_with(*_UNSIGNED) & ~layout.cells_named("present")
    )
    values = layout.cells_with(Aspect.VALUE)[signed]
    rates = (np.where(values, enums.WATCHED_BELOW, rate) for rate in (MINORITY, shape.WATCHED_BELOW))
    return signed, layout.seen_of[signed], layout.cells_named(YES)[signed], *rates


def _usual_marks(view: ToolView, detectors: Mapping[str, Detector]) -> list[str]:
    detector = detectors[TextDetector.name]
    assert isinstance(detector, TextDetector)
    shown = detector.sample.signs
    half = sum(shown.get(TEXT, b"")) * MINORITY
    lost = (test for alarm in view.alarms for test in alarm.tests if test.startswith(MARK))
    return sorted({*lost, *(mark for mark in detector.marks if sum(shown.get(mark, b"")) > half)})


def _lost_marks(call: Call, reply: Reply | None, usual: list[str]) -> Iterable[str]:
    if not usual or (reply and reply.means):
        return ()
    shown = {MARK + mark.hash for mark in marks(call.response)}
    return () if reply and not shown else [mark for mark in usual if mark not in shown]
