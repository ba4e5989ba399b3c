"""A tool that agents have stopped calling."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, Final

import numpy as np

from toolpulse.calls import DAY, MINUTE, WINDOW
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.baseline import TIME_TO_LEARN
from toolpulse.detect.history import History
from toolpulse.detect.phrases import duration
from toolpulse.detect.scene import Detector, Scene, Stretch

SHORTEST_SILENCE: Final = 30 * MINUTE
GAP_FACTOR: Final = 1.5
EXPECTED_CALLS: Final = 100
GAP_MEMORY: Final = 28 * DAY
FIRST_WEEK: Final = 8 * DAY  # its silences may be the weekly cycle, so they count as normal gaps
LONGEST_SILENCE: Final = 7 * DAY


class SilenceDetector(Detector):
    name: ClassVar[str] = "silence"
    gaps: dict[int, float] = {}  # the longest of each day
    last_call: float = 0.0
    raised: bool = False  # for the present gap
    interrupted: bool = False  # by the monitor's own downtime

    def on_calls(self, scene: Scene, stretch: Stretch) -> Iterable[Alarm]:
        times = stretch.profile.times[stretch.start : stretch.stop]
        first = float(times[0])
        normal = not self.interrupted and (not self.raised or first - scene.first_seen < FIRST_WEEK)
        if self.last_call and normal and first - self.last_call > WINDOW:
            day = int(first // DAY)
            self.gaps = {when: gap for when, gap in self.gaps.items() if (day - when) * DAY < GAP_MEMORY}
            self.gaps[day] = max(self.gaps.get(day, 0.0), first - self.last_call)
        self.last_call, self.raised, self.interrupted = float(times[-1]), False, False
        return ()

    def on_downtime(self, seconds: float) -> None:
        self.last_call += seconds if self.last_call else 0
        self.interrupted = True

    def on_idle(self, scene: Scene, since: float, until: float) -> Iterator[Alarm]:
        history = scene.history
        if self.raised or not len(history.starts) or scene.last_call - history.starts[0] < TIME_TO_LEARN:
            return
        longest = max(self.gaps.values(), default=0.0)
        earliest = max(since, self.last_call + max(SHORTEST_SILENCE, GAP_FACTOR * longest))
        for time in range(
            int(earliest // WINDOW + 1) * WINDOW, int(min(until, earliest + LONGEST_SILENCE)) + 1, WINDOW
        ):
            expected = _expected_calls(history, self.last_call, time)
            if expected >= EXPECTED_CALLS:
                self.raised = True
                alarm = scene.alarm(self, "silence", self.last_call, time)
                alarm.finding.before, alarm.finding.after = f"about {expected:.0f} calls", "none"
                alarm.headline = (
                    f"no calls for {duration(time - self.last_call)}, where {alarm.finding.before} were due"
                )
                alarm.finding.evidence = {"test": "silence", "expected_calls": round(expected)}
                alarm.finding.evidence["longest_gap_seconds"] = round(longest)
                yield alarm
                return

    def has_healed(self, scene: Scene, alarm: Alarm, start: float, end: float) -> bool:
        return scene.calls > alarm.onset_call


def _expected_calls(history: History, start: float, end: float) -> float:
    """The mean number of calls between these times of day, over the days that the history covers."""
    known_from, known_until = float(history.starts[0]), float(history.ends[-1])
    days = np.arange(np.ceil((end - known_until) / DAY), (start - known_from) // DAY + 1)[:, None] * DAY
    if not len(days):
        return float(history.calls.sum() * (end - start) / (known_until - known_from))
    overlap = np.minimum(history.ends, end - days) - np.maximum(history.starts, start - days)
    return float((np.maximum(overlap, 0) / history.spans @ history.calls).mean())
