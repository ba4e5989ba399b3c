"""A change in the class of a tool's HTTP status, such as from 200 to a redirect that nobody follows."""

from collections.abc import Mapping
from typing import ClassVar, Final

import numpy as np

from toolpulse.detect.alarm import Alarm
from toolpulse.detect.detectors.shape import WATCHED_BELOW
from toolpulse.detect.fast_test import FastTestDetector
from toolpulse.detect.interface import CallRange, ToolView
from toolpulse.profile.arrays import Array
from toolpulse.profile.statuses import FAILURES, NO_CONTENT, REDIRECT
from toolpulse.profile.vocabulary import Aspect

MOSTLY: Final = 0.5


class StatusDetector(FastTestDetector):
    name: ClassVar[str] = "status"
    aspects: ClassVar[tuple[Aspect, ...]] = (Aspect.STATUS,)
    watched_below: ClassVar[float] = WATCHED_BELOW
    forgives_blips: ClassVar[bool] = True

    def watched(self, view: ToolView) -> Array:
        mask = np.zeros(view.layout.width, bool)
        if signal := view.layout.vocabulary.root("call").signals.get(Aspect.STATUS):
            usual = view.baseline.shares(signal)
            mask[[cell for name, cell in signal.cells.items() if _is_a_break(usual, name)]] = True
        return mask

    def explain(self, view: ToolView, call_range: CallRange, alarm: Alarm) -> bool:
        finding, usual, outcome = alarm.finding, alarm.recovery.normal, str(alarm.recovery.outcome)
        call = call_range.profile.calls[alarm.position]
        finding.kind, finding.after = "status", outcome
        finding.before = " or ".join(str(name) for name, share in usual.items() if share >= WATCHED_BELOW)
        alarm.headline = f"the status changed from {finding.before} to {call.status}"
        if outcome == REDIRECT:
            target = "" if call_range.profile.shape_only or not call.redirect else f" to {call.redirect}"
            alarm.headline += f" (a redirect{target}{' that is not followed' * bool(call.redirect)})"
        elif outcome == NO_CONTENT:
            alarm.headline += " (no content)"
        return _is_a_break(usual, outcome)


def _is_a_break(usual: Mapping[str | int, float], outcome: str | int) -> bool:
    if usual.get(outcome, 0.0) >= WATCHED_BELOW:
        return False
    if outcome in FAILURES:  # the error rate tells the rest, and can't rise much where most calls fail
        return sum(usual.get(name, 0.0) for name in FAILURES) >= MOSTLY
    # A success is a break only to callers who came for the redirect's address.
    return outcome in (REDIRECT, NO_CONTENT) or usual.get(REDIRECT, 0.0) > 1 - WATCHED_BELOW
