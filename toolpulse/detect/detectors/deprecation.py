"""A server's `Deprecation` and `Sunset` headers. One answer is enough, since it is the server's own word."""

from collections.abc import Iterator
from datetime import UTC, datetime
from math import inf
from typing import ClassVar, Final

from toolpulse.calls import ANY_SITE, DAY, Deprecation
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.interface import CallRange, Detector, ToolView
from toolpulse.detect.recovery import HEALING_TIME

REMINDER: Final = 7 * DAY  # before the sunset
FEWEST_PLAIN_CALLS: Final = 10
PLAIN_GAPS: Final = (
    5  # times the longest run of calls without the headers, since some arguments may earn them
)


class DeprecationDetector(Detector):
    name: ClassVar[str] = "deprecation"
    notice: Deprecation | None = None  # the latest
    noticed_at: float = 0.0
    plain_calls: int = 0  # that succeeded since then
    longest_gap: int = 0
    known: Deprecation | None = None  # that was accepted or adopted
    known_at: float = 0.0

    def on_calls(self, view: ToolView, call_range: CallRange) -> Iterator[Alarm]:
        profile = call_range.profile
        calls = profile.calls[call_range.start : call_range.stop]
        if view.tool == ANY_SITE or not (self.notice or any(call.deprecation for call in calls)):
            return
        raised = next((alarm for alarm in view.alarms if alarm.detector == self.name), None)
        for position, call in enumerate(calls, call_range.start):
            if call.deprecation is None:
                self.plain_calls += not call.failed
                continue
            time = float(profile.times[position])
            self.longest_gap = max(self.longest_gap, self.plain_calls)
            self.notice, self.noticed_at, self.plain_calls = call.deprecation, time, 0
            if raised is None and self._is_news(call.deprecation, time):
                raised = view.alarm(self, "deprecation", time, time)
                raised.position, raised.onset_call = position, view.calls + position - call_range.start
                yield raised
            if raised:
                raised.note_call(call, hit=True)
                raised.finding.calls += 1

    def _is_news(self, notice: Deprecation, time: float) -> bool:
        """What was accepted is told again if its end is brought forward, and once as it draws near."""
        if self.known is None:
            return True
        sunset = notice.sunset or inf
        return sunset < (self.known.sunset or inf) - DAY or (
            self.known_at < (self.known.sunset or inf) - REMINDER and sunset - REMINDER <= time
        )

    def describe(self, view: ToolView, alarm: Alarm) -> None:
        finding, notice, now = alarm.finding, self.notice or Deprecation(), self.noticed_at
        said = []
        if notice.since is not None:
            said.append(f"{'will be' if notice.since > now else 'is'} deprecated as of {_date(notice.since)}")
        if notice.sunset is not None:
            due = "will stop" if notice.sunset > now else "was due to stop"
            said.append(f"{due} answering on {_date(notice.sunset)} (its sunset)")
        finding.summary = f"the server says that the tool {' and '.join(said) or 'is deprecated'}"
        finding.before = "supported"
        finding.after = "deprecated" if notice.sunset is None else f"sunset on {_date(notice.sunset)}"
        dates = {"deprecated": notice.since, "sunset": notice.sunset}
        finding.evidence = {name: _date(time) for name, time in dates.items() if time is not None}

    def has_healed(self, view: ToolView, alarm: Alarm, start: float, end: float) -> bool:
        enough = max(FEWEST_PLAIN_CALLS, PLAIN_GAPS * self.longest_gap)
        return self.plain_calls >= enough and end - self.noticed_at >= HEALING_TIME

    def on_taken_as_normal(self, alarm: Alarm) -> None:
        self.known, self.known_at = self.notice, self.noticed_at

    def on_reopened(self, alarm: Alarm) -> None:
        self.known = None


def _date(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).date().isoformat()
