"""A value, or a whole answer, that used to vary and now is the same for every burst."""

from collections.abc import Iterator
from math import log
from typing import ClassVar, Final

import msgspec
import numpy as np

from toolpulse.baseline.counts import SEEN, counts_of
from toolpulse.baseline.polling import MANY_RECORDS, in_list
from toolpulse.calls import MINUTE, WINDOW
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.fast_test import DISTINCT_REQUESTS, SEEN_SCORE, other_normal_rate
from toolpulse.detect.interface import CallRange, Detector, ToolView
from toolpulse.detect.phrases import subject
from toolpulse.profile.arrays import Array
from toolpulse.profile.bins import BIN_OF_ONE
from toolpulse.profile.layout import Layout
from toolpulse.profile.vocabulary import Aspect, Signal

SAME: Final = "same"
WATCHED_BELOW: Final = 0.3
FEWEST_REPEATS: Final = 8
SHORTEST_STREAK: Final = 10 * MINUTE
STREAK_FACTOR: Final = 2
STILL_STUCK: Final = 0.7
SMALLEST_CHANCE: Final = 0.02  # repeats come in clumps, so a rarer baseline is not taken at its word


class Streak(msgspec.Struct, array_like=True):
    start: float
    call: int
    chance: float  # of a repeat, in the baseline at the start
    seen: float = 0.0
    repeats: int = 0
    requests: set[int | None] = set()


class StuckDetector(Detector):
    name: ClassVar[str] = "stuck"
    streaks: dict[int, Streak] = {}
    longest: dict[int, int] = {}  # by signal: the most repeats that a polled value has moved on from

    def on_calls(self, view: ToolView, call_range: CallRange) -> Iterator[Alarm]:
        layout, baseline = view.layout, view.baseline
        cells = layout.derived(_repeat_cells)
        cells = cells[(baseline.rates[cells] < WATCHED_BELOW) & baseline.tested[cells]]
        alarmed = {alarm.signal for alarm in view.alarms}
        for cell, hits in call_range.hits(cells):
            signal = layout.signal(cell)
            if signal.id not in alarmed and (alarm := self._follow_hits(view, call_range, signal, hits)):
                yield alarm

    def _follow_hits(
        self, view: ToolView, call_range: CallRange, signal: Signal, hits: list[tuple[int, float]]
    ) -> Alarm | None:
        profile = call_range.profile
        for position, seen in hits:
            time, streak = float(profile.times[position]), self.streaks.get(signal.id)
            if streak is None or seen > streak.seen + 1:
                if streak and view.polling.polled and streak.repeats >= FEWEST_REPEATS / STREAK_FACTOR:
                    self.longest[signal.id] = max(self.longest.get(signal.id, 0), streak.repeats)
                chance = float(view.baseline.rates[signal.cells[SAME]])
                streak = self.streaks[signal.id] = Streak(
                    time, view.calls + position - call_range.start, chance
                )
            streak.seen, streak.repeats = seen, streak.repeats + 1
            if len(streak.requests) < DISTINCT_REQUESTS:
                streak.requests.add(profile.memberships[position].request)
            if streak.repeats < max(FEWEST_REPEATS, STREAK_FACTOR * self.longest.get(signal.id, 0)):
                continue
            if (score := _score(view, signal, streak, time)) and not _is_at_rest(
                view, signal, profile.items[:, position]
            ):
                del self.streaks[signal.id]
                return self._alarm(view, signal, streak, time, score, position)
        return None

    def _alarm(
        self, view: ToolView, signal: Signal, streak: Streak, time: float, score: float, position: int
    ) -> Alarm:
        whole = signal.aspect is Aspect.ANSWER_STEP
        alarm = view.alarm(self, "same_answer" if whole else "stuck", streak.start, time, signal)
        alarm.position, alarm.onset_call = position, streak.call
        recovery, finding = alarm.recovery, alarm.finding
        recovery.outcome, recovery.level, recovery.design_effect = SAME, STILL_STUCK, 1.0
        recovery.bad = {SAME: streak.repeats, SEEN: streak.repeats}
        recovery.normal[SAME] = streak.chance
        finding.before, finding.after = "varied", "constant"
        alarm.headline = f"{subject(finding)} is stuck at one value"
        if whole:
            alarm.headline = (
                "different requests get the same answer" if view.call_pattern.varied else alarm.headline
            )
        finding.evidence = {"test": "streak", "score": round(score, 1), "threshold": SEEN_SCORE}
        finding.evidence["bursts"] = streak.repeats + 1
        return alarm


def _repeat_cells(layout: Layout) -> Array:
    steps = layout.cells_with(Aspect.NUMBER_STEP, Aspect.TEXT_STEP, Aspect.ANSWER_STEP)
    return np.flatnonzero(steps & layout.cells_named(SAME))


def _is_at_rest(view: ToolView, signal: Signal, items: Array) -> bool:
    """Whether the repeats are those of a few long-lived records, or of a gauge that is back at zero."""
    field = view.layout.field(signal)
    values = field.signals.get(Aspect.NUMBER if signal.aspect is Aspect.NUMBER_STEP else Aspect.LENGTH)
    if values is None or not view.polling.polled:
        return False
    held = counts_of(values, items)
    # Numbers in strings are not counted, so there one digit must stand for zero.
    rest = 0 if values.aspect is Aspect.NUMBER else BIN_OF_ONE
    if set(held) == {rest} and view.baseline.counts[values.cells[rest]]:
        return True
    # Samples may agree by chance on a value that many records share, while the others still differ.
    return in_list(field) and (sum(held.values()) < MANY_RECORDS or len(held) > 1)


def _score(view: ToolView, signal: Signal, streak: Streak, time: float) -> float:
    """The streak's score if it is enough for an alarm, else 0."""
    if time - streak.start < SHORTEST_STREAK:
        return 0.0
    if view.call_pattern.varied and None not in streak.requests and len(streak.requests) < DISTINCT_REQUESTS:
        return 0.0
    windows = np.arange(streak.start // WINDOW, time // WINDOW + 1) * WINDOW
    chance = max(streak.chance, other_normal_rate(view, signal, SAME, windows), SMALLEST_CHANCE)
    score = -streak.repeats * log(chance)
    return score if score >= SEEN_SCORE and chance < 2 * WATCHED_BELOW else 0.0
