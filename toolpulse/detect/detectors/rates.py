"""Rates of whole calls: errors, error bodies under a success status, empty answers and retries."""

from typing import ClassVar, Final

from toolpulse.detect.alarm import Alarm
from toolpulse.detect.fast_test import FastTestDetector
from toolpulse.detect.interface import CallRange, ToolView
from toolpulse.detect.phrases import times
from toolpulse.paths import render
from toolpulse.profile.vocabulary import Aspect, Signal
from toolpulse.wording import percent

RETRY_FACTOR: Final = 2.0

_OF_TEXTS: Final = (Aspect.ERROR_TEXT, Aspect.EMPTY_TEXT)
_KINDS: Final = {
    Aspect.ERROR: ("error_rate", "of calls fail"),
    Aspect.ERROR_BODY: ("error_body", "of answers are an error body under a success status"),
    Aspect.EMPTY: ("empty_rate", "of answers are empty"),
    Aspect.ERROR_TEXT: ("error_body", "of answers are an error body under a success status"),
    Aspect.EMPTY_TEXT: ("empty_rate", "of answers are empty"),
    Aspect.RETRY: ("retry_rate", "of requests are retried"),
}


class RateDetector(FastTestDetector):
    name: ClassVar[str] = "rates"
    aspects: ClassVar[tuple[Aspect, ...]] = tuple(_KINDS)
    forgives_blips: ClassVar[bool] = True

    def factor(self, signal: Signal) -> float:
        return RETRY_FACTOR if signal.aspect is Aspect.RETRY else super().factor(signal)

    def explain(self, view: ToolView, call_range: CallRange, alarm: Alarm) -> bool:
        aspect, finding = view.signal(alarm).aspect, alarm.finding
        finding.kind, alarm.headline = _KINDS[aspect]
        if (reply := call_range.profile.replies[alarm.position]) and reply.means and aspect in _OF_TEXTS:
            if reply.means == "nothing":
                alarm.headline = "of answers have nothing but a short text"
            # The rest is left to `takeover`, which knows that a polled text may tell of the world.
            return view.baseline.is_busy and not view.call_pattern.repetitive
        if finding.kind == "empty_rate":
            finding.field = render(call_range.profile.contents[alarm.position].path)
            if finding.field:
                alarm.headline = f"of answers have nothing in `{finding.field}`"
        elif aspect is Aspect.ERROR:
            call = call_range.profile.calls[alarm.position]
            finding.evidence["example"] = f"status {call.status}" if call.error is None else call.error
        return True

    def describe(self, view: ToolView, alarm: Alarm) -> None:
        super().describe(view, alarm)
        finding = alarm.finding
        now, usual = finding.share or 0.0, finding.baseline_share or 0.0
        finding.before, finding.after = percent(usual), percent(now)
        finding.summary = f"{finding.after} {alarm.headline} (normally {finding.before})"
        if view.signal(alarm).aspect is Aspect.RETRY and usual:
            finding.summary = f"retries are up {times(now / usual)} ({finding.after} of requests)"
