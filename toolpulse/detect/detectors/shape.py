"""Changes that break a parser: a field's type, its presence, or the format of its text."""

from typing import ClassVar, Final

from toolpulse.baseline.counts import counts_of
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.fast_test import FastTestDetector
from toolpulse.detect.interface import CallRange, ToolView
from toolpulse.detect.phrases import subject
from toolpulse.profile.arrays import Array
from toolpulse.profile.vocabulary import SHAPE, Aspect, Field

WATCHED_BELOW: Final = 0.10

_STRING_HOLDS: Final = {"json": "JSON in a string", "html": "HTML", "number": "a number in a string"}


class ShapeDetector(FastTestDetector):
    name: ClassVar[str] = "shape"
    aspects: ClassVar[tuple[Aspect, ...]] = SHAPE
    watched_below: ClassVar[float] = WATCHED_BELOW

    def watched(self, view: ToolView) -> Array:
        return super().watched(view) & ~view.layout.cells_named("present")

    def explain(self, view: ToolView, call_range: CallRange, alarm: Alarm) -> bool:
        finding, field, outcome = alarm.finding, view.field(alarm), str(alarm.recovery.outcome)
        usual = [str(name) for name, share in alarm.recovery.normal.items() if share >= WATCHED_BELOW]
        finding.before, finding.after = " or ".join(usual), outcome
        aspect, who = view.signal(alarm).aspect, subject(finding)
        if field.root == "carrier":
            finding.kind, finding.before = "carrier", str(field.path[-1])
            alarm.headline = f"the answer is no longer in `{finding.before}`"
        elif aspect is Aspect.PRESENCE:
            finding.kind, alarm.headline = "missing", f"{who} is missing"
        elif aspect is Aspect.FORMAT:
            finding.kind = "format"
            alarm.headline = f"{who} changed format from {finding.before} to {outcome}"
        else:
            finding.kind = "type"
            alarm.headline = f"{who} changed from {finding.before} to {outcome}"
            if outcome == "string" and (holds := _what_it_holds(call_range, alarm, field)):
                alarm.headline += f" ({holds})"
        return True


def was_free_text(view: ToolView, alarm: Alarm) -> bool:
    is_format = view.signal(alarm).aspect is Aspect.FORMAT
    return is_format and alarm.recovery.normal.get("text", 0) >= WATCHED_BELOW


def _what_it_holds(call_range: CallRange, alarm: Alarm, field: Field) -> str | None:
    formats = counts_of(field.signals[Aspect.FORMAT], call_range.profile.counts[:, alarm.position])
    return next((phrase for name, phrase in _STRING_HOLDS.items() if name in formats), None)
