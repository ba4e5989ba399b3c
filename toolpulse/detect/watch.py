"""Watches one tool: moves through its calls and windows in their own time, and asks the detectors."""

from collections.abc import Container, Iterator, Sequence
from itertools import pairwise
from math import inf
from typing import Final

import msgspec
import numpy as np

from toolpulse.calls import MINUTE, WINDOW, Call
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.baseline import Baseline
from toolpulse.detect.course import SEEN
from toolpulse.detect.docket import Docket
from toolpulse.detect.history import History
from toolpulse.detect.likeness import Likeness
from toolpulse.detect.memory import Memory
from toolpulse.detect.pins import Pin, PinnedCounts
from toolpulse.detect.registry import DETECTORS
from toolpulse.detect.scene import Detector, Scene, Stretch, counts_of
from toolpulse.findings import Ending, Finding, Report
from toolpulse.profile.arrays import Array, widened
from toolpulse.profile.profiler import Profile, Profiler
from toolpulse.profile.rhythm import Recent, Rhythm
from toolpulse.profile.vocabulary import VOID, Vocabulary

LATE_AFTER: Final = 15 * MINUTE  # a call that ended this long before the tool's clock can't raise an alarm
DEFAULT_MAX_FIELDS: Final = 1000


def _no_counts() -> Array:
    return np.zeros(1)


class WatchState(msgspec.Struct):
    """All that is saved of a watch, besides its vocabulary, history and detectors."""

    tool: str
    environment: str
    first_seen: float = 0.0
    last_call: float = 0.0
    clock: float = 0.0
    calls: int = 0
    window: np.ndarray = msgspec.field(default_factory=_no_counts)  # the open window's counts
    window_calls: int = 0
    late_calls: int = 0
    lifetime: np.ndarray = msgspec.field(default_factory=_no_counts)
    rhythm: Rhythm = msgspec.field(default_factory=Rhythm)
    likeness: Likeness = msgspec.field(default_factory=Likeness)
    memory: Memory = msgspec.field(default_factory=Memory)
    alarms: list[Alarm] = []


class Watch:
    def __init__(
        self,
        state: WatchState,
        vocabulary: Vocabulary | None = None,
        history: History | None = None,
        detectors: dict[str, Detector] | None = None,
    ) -> None:
        self.state, self.history = state, history or History()
        self.profiler = Profiler(vocabulary or Vocabulary(), state.rhythm, DEFAULT_MAX_FIELDS)
        self.detectors = {kind.name: (detectors or {}).get(kind.name) or kind() for kind in DETECTORS}
        self.pinned: PinnedCounts | None = None
        self._docket = Docket(self.detectors)
        self._baseline: Baseline | None = None

    def pin(self, pin: Pin | None) -> None:
        self.pinned = PinnedCounts(pin, self.profiler.vocabulary) if pin else None
        self._baseline = None

    def observe(self, calls: Sequence[Call]) -> Iterator[Profile]:
        """Take in calls, and yield their profiles for whoever stores them."""
        began = np.array([call.time for call in calls])
        times = np.maximum.accumulate(np.maximum(began, self.state.clock))
        late = times - began > LATE_AFTER + np.array([call.duration_ms or 0 for call in calls]) / 1000
        for profile in self.profiler.profile(calls, times, late):
            if profile.late.any():
                self._learn_late_calls(profile)
            for start, stop in _stretches(profile):
                self.advance(float(profile.times[start]))
                self._test_calls(profile, start, stop)
            yield profile

    def advance(self, time: float) -> None:
        """Let time pass, closing the open window if it has ended."""
        state = self.state
        end = (state.clock // WINDOW + 1) * WINDOW
        if time >= end and state.calls:
            self.close_window(end)
            scene = self.scene()
            for detector in self.detectors.values():
                self._docket.open(scene, list(detector.on_idle(scene, end - 1, time)))
            self._docket.adopt_lasting(scene, time)
        state.clock = max(state.clock, time)

    def close_window(self, end: float, early: bool = False) -> None:
        """With `early`, the window is judged as it stands, and further calls may still join it."""
        state, history = self.state, self.history
        time = state.clock if early else end
        if not state.window_calls:
            return
        self._docket.close_window(self.scene(), end - WINDOW, time)
        layout = self.profiler.layout
        counts = widened(state.window, layout.width)
        for change in state.memory.filling():
            state.memory.fill(change, counts_of(layout.signals[change.signal], counts))
        history.add(end - WINDOW, counts, state.window_calls)
        state.likeness.close(self._exclude_alarmed())
        state.window, state.window_calls = _no_counts(), 0
        history.age(end)
        state.memory.age(end)
        rows = history.counts(layout.width)
        self._baseline = self._build_baseline(rows)
        scene = self.scene()
        if alarms := [
            a for detector in self.detectors.values() for a in detector.on_close(scene, rows, time)
        ]:
            self._docket.open(scene, alarms)
            self._exclude_alarmed()

    def resume(self, time: float) -> None:
        """Carry on at `time` after the monitor was off or the clock stepped: no fault of the tool's."""
        state = self.state
        if state.calls and (downtime := time - state.clock):
            self.close_window((state.clock // WINDOW + 1) * WINDOW)
            if downtime < 0:
                self.forget(time, inf)
                state.rhythm.chains, state.rhythm.bursts = Recent(), Recent()
            for detector in self.detectors.values():
                detector.on_downtime(downtime)
            for alarm in state.alarms:
                alarm.downtime += downtime
            state.clock = time

    def end_findings(self, findings: set[str], ending: Ending, time: float) -> None:
        self._exclude_alarmed()
        self._docket.end(self.scene(), findings, ending, time)

    def refresh_findings(self) -> None:
        if self.state.alarms:
            self._docket.refresh(self.scene(), self.state.clock)

    def recent_findings(self) -> list[Finding]:
        """The open ones, and those reported since the reports were last taken."""
        return [alarm.finding for alarm in self.state.alarms] + [
            report.finding for report in self._docket.reports
        ]

    def take_reports(self) -> list[Report]:
        reports, self._docket.reports = self._docket.reports, []
        return reports

    def forget(self, since: float, until: float, findings: Container[str] = ()) -> None:
        """Drop what was learned in this time, and these findings, without a report."""
        self.history.forget(since, until)
        state, self._baseline = self.state, None
        for alarm in [a for a in state.alarms if (a.lead or a.finding.id) in findings]:
            self.detectors[alarm.detector].on_forgotten(alarm)
            state.alarms.remove(alarm)
        if since <= state.clock and until > state.clock // WINDOW * WINDOW:
            state.window, state.window_calls = _no_counts(), 0

    def healthy_counts(self) -> Array:
        """The baseline with the open window, less the alarmed signals and the fields that came with them.

        A change that was taken as normal weighs as much as all that came before it.
        """
        width = self.profiler.layout.width
        alarmed = self._exclude_alarmed()
        window = widened(self.state.window, width).copy()
        window[alarmed] = 0
        counts: Array = self.history.counts(width).sum(axis=0, dtype=float) + window
        layout, scene = self.profiler.layout, self.scene()
        for signal in (layout.signals[number] for number in {c.signal for c in self.state.memory.changes}):
            for normal in scene.new_normals(signal) if signal.seen != VOID else ():
                weight = max(counts[signal.seen], 1) / max(normal.get(SEEN, 0), 1)
                for outcome, cell in ((SEEN, signal.seen), *signal.cells.items()):
                    counts[cell] += weight * normal.get(outcome, 0)
        onset = min((alarm.finding.onset for alarm in self.state.alarms), default=inf)
        counts[
            np.array([layout.field(signal).born >= onset for signal in layout.signals])[layout.signal_of]
        ] = 0
        return counts

    def sweep(self) -> bool:
        """Free the cells that will never be counted again. True if any were, which renumbers the rest."""
        state, vocabulary = self.state, self.profiler.vocabulary
        unused = (self.scene().baseline.counts == 0) & (widened(state.window, vocabulary.width) == 0)
        for alarm in state.alarms:
            unused[list(vocabulary.signals[alarm.signal].cells.values())] = False
        if self.pinned:
            unused[self.pinned.cells()] = False
        width = vocabulary.width
        kept = vocabulary.sweep(state.clock - WINDOW if not state.alarms else 0.0, unused)
        if kept is not None:
            state.window, state.lifetime = (
                widened(state.window, width)[kept],
                widened(state.lifetime, width)[kept],
            )
            self.history.keep_cells(kept)
            state.likeness.keep_cells(kept)
            self.profiler.cells_renumbered()
        return kept is not None

    def scene(self) -> Scene:
        state, layout = self.state, self.profiler.layout
        if self._baseline is None or self._baseline.layout is not layout:
            self._baseline = self._build_baseline(self.history.counts(layout.width))
        who = (state.tool, state.environment, state.first_seen, state.last_call, state.calls)
        return Scene(*who, self.history, self._baseline, state.rhythm, state.memory, state.alarms)

    def _build_baseline(self, rows: Array) -> Baseline:
        layout = self.profiler.layout
        pin = self.pinned.vector(layout) if self.pinned else None
        return Baseline(layout, self.history, rows, self.state.likeness.rho(layout), pin)

    def _test_calls(self, profile: Profile, start: int, stop: int) -> None:
        state, width = self.state, profile.layout.width
        state.first_seen = state.first_seen or float(profile.times[start])
        scene = self.scene()
        stretch = Stretch(profile, start, stop, widened(state.lifetime, width))
        for alarm in state.alarms:
            self.detectors[alarm.detector].follow(scene, alarm, stretch, -1)
        if alarms := [a for detector in self.detectors.values() for a in detector.on_calls(scene, stretch)]:
            self._docket.open(scene, alarms, stretch)
        state.likeness.observe(profile, start, stop)
        sums = stretch.sums()
        state.window, state.lifetime = widened(state.window, width) + sums, stretch.before + sums
        state.window_calls += stop - start
        state.calls += stop - start
        state.clock = state.last_call = float(profile.times[stop - 1])

    def _learn_late_calls(self, profile: Profile) -> None:
        """Old calls still teach, so that a log can be replayed after live traffic has begun."""
        late = np.flatnonzero(profile.late)
        self.state.late_calls += len(late)
        windows = np.array([profile.calls[index].time for index in late.tolist()]) // WINDOW * WINDOW
        for window in np.unique(windows).tolist():
            members = late[windows == window]
            self.history.add(window, profile.evidence[:, members].sum(axis=1, dtype=float), len(members))
        self.history.age(self.state.clock)
        self._exclude_alarmed()
        self._baseline = None

    def _exclude_alarmed(self) -> list[int]:
        """Keep each alarmed signal out of the baseline, back to its onset. Returns their cells."""
        excluded = []
        for alarm in self.state.alarms:
            signal = self.profiler.vocabulary.signals[alarm.signal]
            if signal.seen != VOID and not alarm.over:
                cells = [signal.seen, *signal.cells.values()]
                self.history.erase(cells, alarm.finding.onset)
                excluded += cells
                self._baseline = None
        return excluded


def _stretches(profile: Profile) -> Iterator[tuple[int, int]]:
    """The runs of calls that are on time and share a window."""
    windows = np.where(profile.late, -1, profile.times // WINDOW)
    cuts = [0, *(np.flatnonzero(np.diff(windows)) + 1).tolist(), len(windows)]
    return ((start, stop) for start, stop in pairwise(cuts) if windows[start] >= 0)
