"""One tool's detection: moves through its calls and windows in their own time, and asks the detectors."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from math import inf
from typing import Final

import msgspec
import numpy as np

from toolpulse.baseline.correlation import Correlation
from toolpulse.baseline.counts import SEEN, counts_of
from toolpulse.baseline.history import History
from toolpulse.baseline.known import KnownOutcomes
from toolpulse.baseline.normal import Baseline
from toolpulse.baseline.past import PastChanges
from toolpulse.baseline.pins import Pin, PinnedCounts
from toolpulse.baseline.polling import Polling
from toolpulse.calls import MINUTE, WINDOW, Call
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.detectors import DETECTORS
from toolpulse.detect.following import follow
from toolpulse.detect.interface import CallRange, Detector, ToolView
from toolpulse.detect.late_calls import unsurprising
from toolpulse.detect.open_alarms import OpenAlarms
from toolpulse.findings import UNDO_WITHIN, Finding, Report
from toolpulse.profile.arrays import Array, widened
from toolpulse.profile.call_pattern import CallPattern, Recent
from toolpulse.profile.profiler import Profile, Profiler
from toolpulse.profile.relations.learner import Relations
from toolpulse.profile.replies import Replies
from toolpulse.profile.vocabulary import VOID, Vocabulary

LATE_AFTER: Final = 15 * MINUTE  # a call that ended this long before the tool's latest can't raise an alarm
DEFAULT_MAX_FIELDS: Final = 1000


def _no_counts() -> Array:
    return np.zeros(1)


class DetectionState(msgspec.Struct):
    """All that is saved of a tool's detection, besides its vocabulary, history and detectors."""

    tool: str
    environment: str
    first_seen: float = 0.0
    last_call: float = 0.0
    clock: float = 0.0  # how far time has passed, with calls or without
    calls: int = 0
    window: np.ndarray = msgspec.field(default_factory=_no_counts)  # the open window's counts
    window_calls: int = 0
    lifetime: np.ndarray = msgspec.field(default_factory=_no_counts)
    call_pattern: CallPattern = msgspec.field(default_factory=CallPattern, name="rhythm")  # as stored
    correlation: Correlation = msgspec.field(default_factory=Correlation)
    replies: Replies = msgspec.field(default_factory=Replies)
    relations: Relations = msgspec.field(default_factory=Relations)
    past: PastChanges = msgspec.field(default_factory=PastChanges)
    polling: Polling = msgspec.field(default_factory=Polling)
    known: KnownOutcomes = msgspec.field(default_factory=KnownOutcomes)
    alarms: list[Alarm] = []
    accepted: dict[str, tuple[float, list[Alarm]]] = {}  # when, and what an undo would reopen, by finding


class Detection:
    def __init__(
        self,
        state: DetectionState,
        vocabulary: Vocabulary | None = None,
        history: History | None = None,
        detectors: dict[str, Detector] | None = None,
    ) -> None:
        self.state, self.history = state, history or History()
        self.profiler = Profiler(
            vocabulary or Vocabulary(),
            state.call_pattern,
            DEFAULT_MAX_FIELDS,
            replies=state.replies,
            relations=state.relations,
        )
        self.detectors = {kind.name: (detectors or {}).get(kind.name) or kind() for kind in DETECTORS}
        self.pinned: PinnedCounts | None = None
        self._baseline: Baseline | None = None

    def pin(self, pin: Pin | None) -> None:
        self.pinned = PinnedCounts(pin, self.profiler.vocabulary) if pin else None
        self.state.relations.pin([each.relation for each in pin.relations] if pin else [])
        self._baseline = None

    def profile(self, calls: Sequence[Call]) -> Iterator[Profile]:
        """Each profile's `call_ranges` must be tested before the next is asked for."""
        state = self.state
        began = np.array([call.time for call in calls])
        deadline = began + LATE_AFTER + np.array([call.duration_ms or 0 for call in calls]) / 1000
        late = np.maximum.accumulate(np.maximum(began, state.last_call)) > deadline
        if (deadline[~late] < state.clock).any():  # a backlog, which is tested in its own time
            state.clock = state.last_call
        times = np.maximum.accumulate(np.maximum(began, state.clock))
        for profile in self.profiler.profile(calls, times, late):
            if profile.late.any():
                self._learn_late_calls(profile)
            yield profile

    def test(self, profile: Profile, start: int, stop: int) -> list[Report]:
        """Take in one of the profile's `call_ranges`, once time has been advanced to its first call."""
        state, width = self.state, profile.layout.width
        state.first_seen = state.first_seen or float(profile.times[start])
        view = self.view()
        call_range = CallRange(profile, start, stop, widened(state.lifetime, width))
        for alarm in state.alarms:
            follow(self.detectors[alarm.detector], view, alarm, call_range, -1)
        alarms = [a for detector in self.detectors.values() for a in detector.on_calls(view, call_range)]
        reports = OpenAlarms(view, self.detectors).open(alarms, call_range) if alarms else []
        state.correlation.observe(profile, start, stop)
        sums = call_range.totals
        state.window, state.lifetime = widened(state.window, width) + sums, call_range.before + sums
        state.window_calls += stop - start
        state.calls += stop - start
        state.clock = state.last_call = float(profile.times[stop - 1])
        return reports

    def advance(self, time: float, expects_calls: bool = True) -> list[Report]:
        """Let time pass, closing the open window if it has ended."""
        state, reports = self.state, []
        end = window_end(state.clock)
        if time >= end and state.calls:
            reports += self.close_window(end)
            view = self.view()
            detectors = self.detectors.values() if expects_calls else ()
            if alarms := [a for detector in detectors for a in detector.on_idle(view, end - 1, time)]:
                reports += OpenAlarms(view, self.detectors).open(alarms)
        state.clock = max(state.clock, time)
        return reports

    def close_window(self, time: float) -> list[Report]:
        """Judge the open window at `time`. If it has not ended by then, further calls may still join it."""
        state, history, end = self.state, self.history, window_end(self.state.clock)
        if not state.window_calls:
            return []
        reports = self._open_alarms().close_window(end - WINDOW, time) if state.alarms else []
        layout = self.profiler.layout
        counts = widened(state.window, layout.width)
        for normal in state.past.filling():
            state.past.fill(normal, counts_of(layout.signals[normal.signal], counts))
        history.add(end - WINDOW, counts, state.window_calls)
        state.correlation.close(self._exclude_alarmed())
        state.window, state.window_calls = _no_counts(), 0
        self._age_history(end)
        state.known.learn_healed(layout, state.past.healed)
        state.past.age(end)
        state.accepted = {name: kept for name, kept in state.accepted.items() if end - kept[0] < UNDO_WITHIN}
        self._baseline = self._build_baseline()
        state.polling.close_window(self._baseline, history, state.call_pattern)
        view = self.view()
        if alarms := [
            a for detector in self.detectors.values() for a in detector.on_close(view, counts, time)
        ]:
            reports += OpenAlarms(view, self.detectors).open(alarms)
            self._exclude_alarmed()
        return reports

    def resume(self, time: float) -> list[Report]:
        """Carry on at `time` after the monitor was off or the clock stepped: no fault of the tool's."""
        state, downtime = self.state, time - self.state.clock
        if not state.calls:
            return []
        reports = self.close_window(window_end(state.clock))
        if downtime < 0:
            self.forget(time, inf)
            state.last_call = min(state.last_call, time)
            state.call_pattern.chains, state.call_pattern.bursts = Recent(), Recent()
        for detector in self.detectors.values():
            detector.on_downtime(downtime)
        state.clock = time
        return reports

    def reports(self) -> list[Report]:
        """The open findings as they stand."""
        return self._open_alarms().reports(self.state.clock) if self.state.alarms else []

    def take_as_normal(self, finding: Finding) -> None:
        """The finding was accepted or adopted."""
        assert finding.ended_at is not None
        self._exclude_alarmed()
        alarms = self._open_alarms().take_as_normal(finding.id, finding.ended_at)
        if alarms and finding.severity != "notice":
            self.state.relations.relearn()
        if alarms and finding.ending == "accepted":
            self.state.accepted[finding.id] = (finding.ended_at, alarms)

    def reopen(self, finding: str) -> bool:
        """Undo an accept, and all that was learned because of it. False if that is no longer possible."""
        _, alarms = self.state.accepted.pop(finding, (0.0, []))
        self._open_alarms().reopen(alarms)
        self._exclude_alarmed()
        return bool(alarms)

    def forget(self, since: float, until: float, findings: Iterable[str] = ()) -> None:
        """Drop what was learned in this time, and these findings, without a report."""
        if since < self.state.known.learned_until and until > self.state.first_seen:
            self.state.known = KnownOutcomes()  # it does not say when it saw what
        self.history.forget(since, until)
        for detector in self.detectors.values():
            detector.on_purged(since, until)
        state, self._baseline = self.state, None
        for finding in findings:
            state.accepted.pop(finding, None)
            for alarm in self._open_alarms().remove(finding):
                self.detectors[alarm.detector].on_forgotten(alarm)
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
        counts: Array = self.history.totals(width) + window
        layout, view = self.profiler.layout, self.view()
        for signal in (layout.signals[number] for number in {c.signal for c in self.state.past.normals}):
            for normal in view.new_normals(signal) if signal.seen != VOID else ():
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
        unused = (self.view().baseline.counts == 0) & (widened(state.window, vocabulary.width) == 0)
        for alarm in state.alarms:
            unused[list(vocabulary.signals[alarm.signal].cells.values())] = False
        unused &= ~state.known.cells_to_keep(self.profiler.layout)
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
            state.known.keep_cells(kept)
            state.correlation.keep_cells(kept)
            self.profiler.cells_renumbered()
        return kept is not None

    def view(self) -> ToolView:
        state, layout = self.state, self.profiler.layout
        if self._baseline is None or self._baseline.layout is not layout:
            self._baseline = self._build_baseline()
        who = (state.tool, state.environment, state.first_seen, state.last_call, state.calls)
        return ToolView(
            *who,
            self.history,
            self._baseline,
            state.call_pattern,
            state.past,
            state.alarms,
            state.polling,
            state.known,
            state.relations,
        )

    def _build_baseline(self) -> Baseline:
        layout = self.profiler.layout
        pin = self.pinned.vector(layout) if self.pinned else None
        return Baseline(layout, self.history, partial(self.state.correlation.rho, layout), pin)

    def _age_history(self, time: float) -> None:
        self.history.age(time, partial(self.state.known.learn_leaving, self.profiler.layout, self.history))

    def _open_alarms(self) -> OpenAlarms:
        return OpenAlarms(self.view(), self.detectors)

    def _learn_late_calls(self, profile: Profile) -> None:
        """Old calls still teach, so that a log can be replayed after live traffic has begun."""
        late, baseline = np.flatnonzero(profile.late), self.view().baseline
        windows = np.array([profile.calls[index].time for index in late.tolist()]) // WINDOW * WINDOW
        for window in np.unique(windows).tolist():
            members = late[windows == window]
            counts = profile.evidence[:, members].sum(axis=1, dtype=float)
            self.history.add(window, unsurprising(counts, baseline), len(members))
        self._age_history(self.state.clock)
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


def window_end(time: float) -> float:
    return (time // WINDOW + 1) * WINDOW


def call_ranges(profile: Profile) -> Iterator[tuple[int, int]]:
    """The start and stop of each range of calls that are on time and share a window."""
    windows = np.where(profile.late, -1, profile.times // WINDOW)
    cuts = [0, *(np.flatnonzero(np.diff(windows)) + 1).tolist(), len(windows)]
    return ((start, stop) for start, stop in pairwise(cuts) if windows[start] >= 0)
