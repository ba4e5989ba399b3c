"""A tool that agents have stopped calling."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, Final

from toolpulse.baseline.normal import TIME_TO_LEARN
from toolpulse.calls import DAY, MINUTE, WINDOW
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.interface import CallRange, Detector, ToolView
from toolpulse.wording import duration

SHORTEST_SILENCE: Final = 30 * MINUTE
GAP_FACTOR: Final = 1.5
EXPECTED_CALLS: Final = 100
# Where calls come in long sessions, a usual gap stands for one of them. To miss 14 is a chance of 1e-6.
EXPECTED_SESSIONS: Final = 14
GAPS_FOR_A_HABIT: Final = 3  # so that one odd gap does not count as the usual one
GAP_MEMORY: Final = 28 * DAY
FIRST_WEEK: Final = 8 * DAY  # its silences may be the weekly cycle, so they count as normal gaps
LONGEST_SILENCE: Final = 7 * DAY


class SilenceDetector(Detector):
    name: ClassVar[str] = "silence"
    gaps: dict[int, float] = {}  # the longest of each day
    pauses: dict[int, tuple[int, float]] = {}  # by day: how many gaps ended, and the calls due in them
    last_call: float = 0.0
    raised: bool = False  # for the present gap
    interrupted: bool = False  # by the monitor's own downtime

    def on_calls(self, view: ToolView, call_range: CallRange) -> Iterable[Alarm]:
        times = call_range.profile.times[call_range.start : call_range.stop]
        first = float(times[0])
        normal = not self.interrupted and (not self.raised or first - view.first_seen < FIRST_WEEK)
        if self.last_call and normal and first - self.last_call > WINDOW:
            day = int(first // DAY)
            if (day - min(self.gaps, default=day)) * DAY >= GAP_MEMORY:
                self.gaps = {when: gap for when, gap in self.gaps.items() if (day - when) * DAY < GAP_MEMORY}
            self.gaps[day] = max(self.gaps.get(day, 0.0), first - self.last_call)
            if view.baseline.span >= DAY:  # before that, nothing is known of this time of day
                for forgotten in self.pauses.keys() - self.gaps.keys():
                    del self.pauses[forgotten]
                gaps, due = self.pauses.get(day, (0, 0.0))
                self.pauses[day] = (gaps + 1, due + view.history.expected_calls(self.last_call, first))
        self.last_call, self.raised, self.interrupted = float(times[-1]), False, False
        return ()

    def on_downtime(self, seconds: float) -> None:
        self.last_call += seconds if self.last_call else 0
        self.interrupted = True

    def on_idle(self, view: ToolView, since: float, until: float) -> Iterator[Alarm]:
        history = view.history
        if self.raised or not len(history.starts) or view.last_call - history.starts[0] < TIME_TO_LEARN:
            return
        longest = max(self.gaps.values(), default=0.0)
        if (earliest := max(since, self.last_call + max(SHORTEST_SILENCE, GAP_FACTOR * longest))) >= until:
            return
        gaps, due = (sum(pause[part] for pause in self.pauses.values()) for part in (0, 1))
        needed = max(EXPECTED_CALLS, EXPECTED_SESSIONS * due / (gaps + GAPS_FOR_A_HABIT))
        for time in range(
            int(earliest // WINDOW + 1) * WINDOW, int(min(until, earliest + LONGEST_SILENCE)) + 1, WINDOW
        ):
            expected = history.expected_calls(self.last_call, time)
            if expected >= needed:
                self.raised = True
                alarm = view.alarm(self, "silence", self.last_call, time)
                alarm.finding.before, alarm.finding.after = f"about {expected:.0f} calls", "none"
                alarm.headline = (
                    f"no calls for {duration(time - self.last_call)}, where {alarm.finding.before} were due"
                )
                alarm.finding.evidence = {"test": "silence", "expected_calls": round(expected)}
                alarm.finding.evidence["longest_gap_seconds"] = round(longest)
                yield alarm
                return

    def has_healed(self, view: ToolView, alarm: Alarm, start: float, end: float) -> bool:
        return view.calls > alarm.onset_call
