"""What a detector can see, and what it must offer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, Final

import msgspec
import numpy as np

from toolpulse.baseline.counts import SEEN, Counts, added, counts_of
from toolpulse.baseline.history import History
from toolpulse.baseline.known import KnownOutcomes
from toolpulse.baseline.normal import Baseline
from toolpulse.baseline.past import PastChanges
from toolpulse.baseline.polling import Polling
from toolpulse.calls import DAY, Side
from toolpulse.detect.alarm import Alarm, stable_id
from toolpulse.findings import Finding
from toolpulse.profile.arrays import Array
from toolpulse.profile.call_pattern import CallPattern
from toolpulse.profile.layout import Layout
from toolpulse.profile.profiler import Profile
from toolpulse.profile.relations.learner import Relations
from toolpulse.profile.vocabulary import VOID, Aspect, Field, Signal
from toolpulse.wording import percent

NEARLY_ALL: Final = 0.95
YOUNG_FIELD: Final = 7 * DAY


@dataclass(slots=True)
class ToolView:
    """One tool, as of the start of the open window."""

    tool: str
    environment: str
    first_seen: float
    last_call: float
    calls: int
    history: History
    baseline: Baseline
    call_pattern: CallPattern
    past: PastChanges
    alarms: list[Alarm]
    polling: Polling
    known: KnownOutcomes
    relations: Relations

    @property
    def layout(self) -> Layout:
        return self.baseline.layout

    def signal(self, alarm: Alarm) -> Signal:
        return self.layout.signals[alarm.signal]

    def field(self, alarm: Alarm) -> Field:
        return self.layout.field(self.signal(alarm))

    def is_young(self, field: Field, time: float) -> bool:
        """A field that was added lately: taking it away again is a revert."""
        parent_born = max(self.layout.vocabulary.fields[field.parent or 0].born, self.first_seen)
        return field.born > parent_born + DAY and time - field.born < YOUNG_FIELD

    def usual_shares(self, signal: Signal, onset: float) -> Counts:
        """The baseline's shares, commonest first, without the windows from the onset on."""
        earlier = self.history.ends <= onset
        seen, *counts = (
            self.history.columns([signal.seen, *signal.cells.values()])[earlier].sum(axis=0).tolist()
        )
        if self.baseline.pinned[signal.id] or not seen:
            return self.baseline.shares(signal)
        found = [
            (name, min(1.0, count / seen)) for name, count in zip(signal.cells, counts, strict=True) if count
        ]
        return dict(sorted(found, key=lambda item: (-item[1], str(item[0]))))

    def new_normals(self, signal: Signal) -> list[Counts]:
        start = float(self.history.starts[0]) if len(self.history.starts) else 0.0
        return self.past.new_normals(signal.id, 0.0 if self.baseline.pinned[signal.id] else start)

    def alarm(
        self, detector: "Detector", kind: str, onset: float, time: float, signal: Signal | None = None
    ) -> Alarm:
        """A new alarm. Its kind and the exemptions give it its severity when it opens."""
        field = self.layout.field(signal) if signal else None
        side: Side = "request" if field and field.root == "request" else "response"
        finding = Finding(
            id="",
            tool=self.tool,
            environment=self.environment,
            kind=kind,
            side=side,
            field=field.name if field and field.root != "carrier" else None,
            severity="warning",
            onset=onset,
            detected_at=time,
            summary="",
        )
        alarm = Alarm(detector=detector.name, finding=finding, signal=signal.id if signal else VOID)
        alarm.onset_call = self.calls
        if signal:
            alarm.recovery.normal = self.usual_shares(signal, onset)
            alarm.recovery.design_effect = self.baseline.design_effect(signal)
            alarm.adoptable = not self.baseline.pinned[signal.id]
        return alarm

    def identify(self, alarm: Alarm) -> None:
        found = alarm.finding
        about = (found.kind, found.side, found.field, alarm.recovery.outcome, alarm.headline)
        found.id = stable_id(self.tool, self.environment, about, found.detected_at)


class CallRange:
    """The calls of a profile that lie in one window."""

    def __init__(self, profile: Profile, start: int, stop: int, before: Array) -> None:
        """`before` is every cell's count over the tool's earlier calls."""
        self.profile, self.start, self.stop, self.before = profile, start, stop, before
        self.totals = self.sums()  # by cell
        self._lowest_rates: dict[Aspect, float] = {}

    def shows(self, aspects: Iterable[Aspect], below: float, baseline: Baseline) -> bool:
        """Whether a call has an outcome of these aspects whose usual rate is below that. Most have none."""
        if not self._lowest_rates:
            layout = self.profile.layout
            cells = ((self.totals > 0) & layout.is_outcome).nonzero()[0]
            self._lowest_rates = layout.lowest_by_aspect(cells, baseline.rates)
        return min(map(self._lowest_rates.__getitem__, aspects)) < below

    def sums(self, after: int = -1) -> Array:
        """Each cell's count, over the calls past the position `after`."""
        calls = self.profile.evidence[:, max(self.start, after + 1) : self.stop]
        sums: Array = calls[:, 0].astype(float) if calls.shape[1] == 1 else calls.sum(axis=1, dtype=float)
        return sums

    def running(self, cell: int) -> list[float]:
        """The cell's count over all of the tool's calls, up to and including each call here."""
        totals = self.profile.evidence[cell, self.start : self.stop].cumsum(dtype=float) + self.before[cell]
        return list(totals.tolist())

    def hits(self, cells: Array) -> Iterator[tuple[int, list[tuple[int, float]]]]:
        """For each of `cells` that occurs here: its positions, and its signal's running count at each."""
        for cell in cells[self.totals[cells] > 0].tolist():
            seen = self.running(self.profile.layout.seen_of[cell])
            places = self.profile.evidence[cell, self.start : self.stop].nonzero()[0].tolist()
            yield cell, [(self.start + at, seen[at]) for at in places]


class Detector(msgspec.Struct):
    """Its fields are its state for one tool, and are saved. It overrides the hooks that it needs."""

    name: ClassVar[str]

    def on_calls(self, view: ToolView, call_range: CallRange) -> Iterable[Alarm]:
        """Test each call. An alarm's `position` is the call that set it off."""
        return ()

    def on_close(self, view: ToolView, window: Array, time: float) -> Iterable[Alarm]:
        """Test a finished window, which has just joined the history. `window` is its counts, by cell."""
        return ()

    def on_idle(self, view: ToolView, since: float, until: float) -> Iterable[Alarm]:
        """Time has passed without a call."""
        return ()

    def on_downtime(self, seconds: float) -> None:
        """The monitor was off for this long. Below zero, the clock was set back."""

    def on_taken_as_normal(self, alarm: Alarm) -> None:
        """The alarm was accepted or adopted."""

    def on_reopened(self, alarm: Alarm) -> None:
        """Its acceptance was undone."""

    def on_purged(self, since: float, until: float) -> None:
        """What was learned in this time is to be dropped."""

    def on_forgotten(self, alarm: Alarm) -> None:
        """The alarm was purged."""

    def strength(self, time: float) -> float:
        """The strongest evidence of late, as a share of what it takes to raise an alarm."""
        return 0.0

    def follow(self, view: ToolView, alarm: Alarm, call_range: CallRange, after: int) -> None:
        """Count the calls past the position `after` towards an open alarm."""
        if alarm.signal == VOID:
            return
        signal, recovery, profile = view.signal(alarm), alarm.recovery, call_range.profile
        recovery.window = added(recovery.window, counts_of(signal, call_range.sums(after)))
        first = max(call_range.start, after + 1)
        cell = signal.seen if recovery.outcome is None else signal.cells.get(recovery.outcome, VOID)
        seen, hit = profile.evidence[[signal.seen, cell], first : call_range.stop] > 0
        if recovery.outcome is not None:
            # A retry is a hit on a call that is not itself counted, so it takes the index of the one before.
            indexes = np.maximum(seen.cumsum()[hit] - 1, 0)
            if (last := recovery.last_bad_call(indexes.tolist())) >= 0:
                position = first + int(np.flatnonzero(hit)[indexes <= last][-1])
                bad = call_range.sums(after) - call_range.sums(position)
                recovery.add_bad(counts_of(signal, bad), float(profile.times[position]))
                count_items(alarm, profile, signal, cell, position)
                after = position
            recovery.calm = added(recovery.calm, counts_of(signal, call_range.sums(after)))
        if recovery.outcome is not None or not recovery.calm:
            for at in np.flatnonzero(seen | hit).tolist():
                alarm.note_call(profile.calls[first + at], bool(hit[at]))

    def has_healed(self, view: ToolView, alarm: Alarm, start: float, end: float) -> bool:
        """Called once for each window with calls."""
        return alarm.recovery.close(max(start, alarm.finding.detected_at), end)

    def describe(self, view: ToolView, alarm: Alarm) -> None:
        """Bring the finding's summary and numbers up to date."""
        finding, recovery = alarm.finding, alarm.recovery
        finding.summary = alarm.headline
        if recovery.outcome is not None:
            counts = recovery.current
            finding.calls, finding.share = round(counts.get(SEEN, 0)), recovery.rate(counts)
            finding.baseline_share = recovery.normal.get(recovery.outcome, 0.0)
            if finding.share < NEARLY_ALL:
                finding.summary += f" in {percent(finding.share)} of calls"


def count_items(alarm: Alarm, profile: Profile, signal: Signal, cell: int, position: int) -> None:
    items = profile.items[:, position]
    alarm.items = int(items[cell])
    alarm.item_share = float(items[cell] / max(items[list(signal.cells.values())].sum(), 1))
