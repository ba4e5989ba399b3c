"""One tool in one environment: its detection, and what is stored about its calls."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Final, Literal

import msgspec
import numpy as np

from toolpulse import paths
from toolpulse.baseline.pinned_relations import PinnedRelation
from toolpulse.baseline.pins import Pin, pin_from
from toolpulse.calls import DAY, HOUR, WINDOW, Call, Side
from toolpulse.contracts import Check
from toolpulse.detect.detection import Detection, call_ranges
from toolpulse.detect.detectors.divergence import DivergenceDetector
from toolpulse.detect.detectors.relations import FEWEST_CHECKS, holding, listing
from toolpulse.detect.detectors.slices import SliceDetector
from toolpulse.detect.reach import reach, still_needed
from toolpulse.findings import Reach, Report, ToolStatus
from toolpulse.incidents.lifecycle import Lifecycle
from toolpulse.monitor.changes import Changes
from toolpulse.monitor.problems import Tallies, mixed_fields, problems
from toolpulse.monitor.rows import Rows
from toolpulse.monitor.rules import Rules, apply_contracts, as_ruled, is_ignored
from toolpulse.monitor.shielding.guard import Guard, GuardState
from toolpulse.profile.arrays import Array, widened
from toolpulse.profile.profiler import Profile
from toolpulse.profile.schemas import WindowSchema
from toolpulse.profile.vocabulary import YES, Aspect

EXAMPLES_PER_SHAPE: Final = 2  # a day
EXAMPLES_PER_HOUR: Final = 20
# Examples are earned by calls, or a tool whose answers keep changing shape would have most of them kept.
FIRST_EXAMPLES: Final = 2  # of a day
FEW_SHAPES: Final = 4  # in a day, below which a new one is kept unearned
CALLS_PER_EXAMPLE: Final = 20


class Usage(msgspec.Struct):
    """What is saved of a tool besides its detection."""

    host: str | None = None
    first_seen: float = 0.0
    last_seen: float = 0.0
    totals: dict[str, float] = {}
    fields_dropped: int = 0
    examples: dict[int, int] = {}  # taken today, by shape
    day_calls: int = 0
    examples_until: float = 0.0
    example_hour: float = 0.0
    hour_examples: int = 0
    schema_window: float = 0.0
    schema_calls: int = 0
    is_replaced: bool = False  # by another version of it, so no calls are due
    aliased: set[int] = set()  # the folded fields that the store has heard of
    tallies: Tallies = msgspec.field(default_factory=Tallies)
    guard: GuardState = msgspec.field(default_factory=GuardState)


class Tool:
    def __init__(self, detection: Detection, usage: Usage, rules: Rules) -> None:
        self.detection, self.usage = detection, usage
        self.name, self.environment = detection.state.tool, detection.state.environment
        self.key = (self.name, self.environment)
        self.saved_vocabulary = -1  # its version
        self._schemas = [WindowSchema("request"), WindowSchema("response")]
        self._reach: tuple[float, list[Reach]] = (0.0, [])
        self._contracts: list[tuple[Side, Check]] = []
        self.guard = Guard(detection, usage.guard, rules)
        self.follow(rules)

    @property
    def clock(self) -> float:
        return self.detection.state.clock

    def follow(self, rules: Rules) -> None:
        self.detection.pin(rules.pin(self.name, self.environment))
        self.detection.profiler.max_fields = rules.settings.detection.max_fields
        self.detection.profiler.shape_only = rules.policy.rule(self.name).shape_only
        self._contracts = rules.contracts(self.name)
        self.guard.follow(rules)
        self._rule = rules.in_force(self.name)
        rules.fix_format(*self.key, self.detection.profiler.vocabulary.format)
        self._reach = (-1.0, [])  # a pin changes it

    def has_new_rules(self, stored: ToolStatus) -> bool:
        """Whether its settings or its pin have changed since that status."""
        return (stored.rule, stored.state == "pinned") != (self._rule, self.detection.pinned is not None)

    def read(self, calls: Sequence[Call]) -> Changes:
        """Find the fields in the answers that are text. It comes before `ingest`."""
        changes = Changes()
        for reason, count in self.detection.profiler.vocabulary.read(calls).items():
            changes.counts["texts_refused", reason] += count
        return changes

    def ingest(self, calls: Sequence[Call], lifecycle: Lifecycle, clock: float) -> Iterator[Changes]:
        """Yields changes a few calls at a time, so that a fault loses none. `clock` is the monitor's."""
        usage, shape_only = self.usage, self.detection.profiler.shape_only
        apply_contracts(self._contracts, calls)
        for profile in self.detection.profile(calls):
            changes = Changes()
            for start, stop in call_ranges(profile):
                changes.reports += self.advance(float(profile.times[start]), lifecycle, clock)
                changes.reports += lifecycle.state(self.detection.test(profile, start, stop), clock)
                changes.counts.update(self.guard.observe(profile, start, stop))
                usage.is_replaced = False
            changes.rows.add_calls(profile.calls, profile, keep_urls=not shape_only)
            changes.counts["late_calls", ""] += int(profile.late.sum())
            changes.counts["overflow", "fields"] += profile.dropped_fields
            began = np.array([call.time for call in profile.calls])
            usage.host = profile.calls[-1].host or usage.host
            usage.first_seen = min(usage.first_seen or np.inf, float(began.min()))
            usage.last_seen = max(usage.last_seen, float(began.max()))
            usage.fields_dropped += profile.dropped_fields
            usage.tallies.add(profile)
            self._add_windows(profile, began // WINDOW * WINDOW, changes.rows)
            if not shape_only:
                self._add_examples(profile, changes)
            yield changes

    def advance(self, time: float, lifecycle: Lifecycle, clock: float) -> list[Report]:
        """Let the tool's time pass. What the monitor's `clock` has passed without it was not watched."""
        detection, reports = self.detection, []
        if min(time, clock) - self.clock > WINDOW:
            reports += detection.resume(min(time, clock))
        reports = lifecycle.state(reports + detection.advance(time, not self.usage.is_replaced), clock)
        if self.guard.is_up:
            lifecycle.hold(self.key, time)
        for adopted in lifecycle.adopt(self.key, time):
            detection.take_as_normal(adopted.finding)
            reports.append(adopted)
        return reports

    def learned_pin(self, environment: str | None) -> Pin | None:
        """Its healthy traffic. What is under an open finding is left out, so a break is never pinned."""
        counts = self.detection.healthy_counts()
        view = self.detection.view()
        relations = [
            PinnedRelation.of(relation, checks, breaks)
            for relation, _, checks, breaks in holding(view, counts)
            if checks >= FEWEST_CHECKS
        ]
        return pin_from(self.name, environment, view.layout, counts, relations)

    def inherit(self, other: Usage) -> None:
        usage = self.usage
        usage.totals = {
            name: usage.totals.get(name, 0) + total for name, total in other.totals.items()
        } or usage.totals
        usage.host, usage.last_seen = usage.host or other.host, max(usage.last_seen, other.last_seen)
        usage.first_seen = min(usage.first_seen or other.first_seen, other.first_seen)

    def sweep(self) -> None:
        """It may renumber the cells, so all rows that count them must have been turned into frames."""
        if self.detection.sweep():
            for schema in self._schemas:
                schema.cells_renumbered()

    def new_field_aliases(self) -> Iterator[tuple[Side, str, str]]:
        fields = self.detection.profiler.vocabulary.fields
        for field in fields:
            folded_away = field.retired is not None and not field.dropped
            if folded_away and field.id not in self.usage.aliased and field.root != "carrier":
                self.usage.aliased.add(field.id)
                key = field
                while (parent := fields[key.parent or 0]).retired == field.retired:
                    key = parent
                folded = (*key.path[:-1], paths.ANY_KEY, *field.path[len(key.path) :])
                side: Side = "request" if field.root == "request" else "response"
                yield side, field.name or "", paths.render(folded) or ""

    def status(self) -> ToolStatus:
        detection, usage = self.detection, self.usage
        view, history, clock = detection.view(), detection.history, detection.state.clock
        needs = still_needed(view, detection.detectors)
        state: Literal["learning", "watching", "pinned"] = (
            "pinned" if detection.pinned else "learning" if needs else "watching"
        )
        if self._reach[0] != (calls := float(history.calls.sum())):
            self._reach = (calls, reach(view, detection.detectors))
        # Less than a day of calls says nothing of the rest of the day.
        span = max(clock - (float(history.starts[0]) if calls else usage.first_seen), DAY)
        strength = max(detector.strength(clock) for detector in detection.detectors.values())
        divergence = detection.detectors[DivergenceDetector.name]
        assert isinstance(divergence, DivergenceDetector)
        open_divergences = [alarm.finding.evidence.get("divergence", 0.0) for alarm in detection.state.alarms]
        slicer = detection.detectors[SliceDetector.name]
        assert isinstance(slicer, SliceDetector)
        slices, slices_dropped = slicer.listing()
        # An open finding already tells of its field.
        counts = view.baseline.counts + widened(detection.state.window, view.layout.width)
        alarmed = {view.layout.field(view.signal(alarm)).name for alarm in view.alarms}
        mixed = [name for name in mixed_fields(view.layout, counts) if name not in alarmed]
        return ToolStatus(
            tool=self.name,
            environment=self.environment,
            host=usage.host,
            state=state,
            needs=needs,
            first_seen=usage.first_seen,
            last_seen=usage.last_seen,
            calls=round(usage.totals.get("calls", 0)),
            errors=round(usage.totals.get("errors", 0)),
            empties=round(usage.totals.get("empties", 0)),
            retries=round(usage.totals.get("retries", 0)),
            timed=round(usage.totals.get("timed", 0)),
            duration_seconds=usage.totals.get("duration_ms_sum", 0) / 1000,
            calls_per_day=(calls + detection.state.window_calls) * DAY / span,
            fields=detection.profiler.vocabulary.live_fields,
            fields_dropped=usage.fields_dropped,
            divergence=max([divergence.divergence, *open_divergences]),
            drift_score=max(strength, 1.0) if detection.state.alarms else min(strength, 0.99),
            reach=[each for each in self._reach[1] if not is_ignored(each, self._rule)],
            repaired=usage.guard.totals.get("repaired", 0),
            blocked=usage.guard.totals.get("blocked", 0),
            rule=self._rule,
            problems=[]
            if self._rule.get("ignore")
            else list(problems(self.name, usage.totals, usage.tallies, mixed)),
            answer_characters=usage.tallies.answer_characters,
            relations=[as_ruled(each, self._rule) for each in listing(view)],
            relations_dropped=detection.state.relations.dropped,
            slices=slices,
            slices_dropped=slices_dropped,
        )

    def _add_windows(self, profile: Profile, windows: Array, rows: Rows) -> None:
        usage, vocabulary = self.usage, profile.layout.vocabulary
        order = np.argsort(windows, kind="stable")
        starts = np.flatnonzero(np.diff(windows[order], prepend=-np.inf))
        in_order = bool((np.diff(windows) >= 0).all())
        by_cell = profile.counts.T if in_order else profile.counts.T[order]
        counts = by_cell[starts]
        for sums, (start, stop) in zip(counts, pairwise([*starts.tolist(), len(order)]), strict=True):
            if stop > start + 1:
                by_cell[start:stop].sum(axis=0, out=sums)
        rows.add_outcomes(self.key, profile.layout, windows[order[starts]], counts)
        by_call = [
            [call.skipped is not None for call in profile.calls],
            [call.duration_ms is not None for call in profile.calls],
            [call.duration_ms or 0 for call in profile.calls],
            [found.empty for found in profile.contents],
            [reply is not None and reply.means == "error" for reply in profile.replies],
        ]
        extras = np.add.reduceat(np.array(by_call, float).T[order], starts).tolist()
        rates = {"errors": Aspect.ERROR, "retries": Aspect.RETRY}
        cells = {name: vocabulary.call_signal(aspect).cells[YES] for name, aspect in rates.items()}
        for sums, (skipped, timed, duration, empties, error_texts), (start, stop) in zip(
            counts, extras, pairwise([*starts, len(order)]), strict=True
        ):
            members = order[start:stop]
            window = float(windows[members[0]])
            totals = {name: round(float(sums[cell])) for name, cell in cells.items()}
            totals["errors"] += round(error_texts)
            totals |= {
                "calls": len(members),
                "empties": round(empties),
                "skipped": round(skipped),
                "timed": round(timed),
                "duration_ms_sum": duration,
            }
            usage.totals = {name: usage.totals.get(name, 0) + value for name, value in totals.items()}
            usage.schema_calls = len(members) + (usage.schema_calls if usage.schema_window == window else 0)
            usage.schema_window = window
            schemas = {
                f"{schema.side}_schema": schema.add(profile, window, members, sums)
                for schema in self._schemas
            }
            about = {"window_start": window, "tool": self.name, "environment": self.environment}
            rows.add_window(**about, **totals, **schemas, schema_calls=usage.schema_calls)

    def _add_examples(self, profile: Profile, changes: Changes) -> None:
        usage = self.usage
        # The call that raised a finding is kept, so that there is always an "after" to look at.
        raised = {report.finding.detected_at for report in changes.reports}
        telling = set(
            np.searchsorted(profile.times, [t for t in raised if t > usage.examples_until]).tolist()
        )
        usage.examples_until = float(profile.times[-1])
        hours = (profile.times // HOUR).tolist()
        for position, (shape, hour) in enumerate(zip(profile.shapes.tolist(), hours, strict=True)):
            if hour != usage.example_hour:
                if hour // 24 != usage.example_hour // 24:
                    usage.examples, usage.day_calls = {}, 0
                usage.example_hour, usage.hour_examples = hour, 0
            taken = usage.examples.get(shape, 0)
            usage.day_calls += 1
            if position in telling or (taken < EXAMPLES_PER_SHAPE and self._has_room_for_example(taken)):
                usage.examples[shape] = taken + 1
                usage.hour_examples += 1
                changes.rows.add_example(profile.calls[position], shape)

    def _has_room_for_example(self, of_its_shape: int) -> bool:
        usage = self.usage
        if usage.hour_examples >= EXAMPLES_PER_HOUR:
            return False
        if of_its_shape and usage.day_calls < CALLS_PER_EXAMPLE:
            return False
        earned = sum(usage.examples.values()) < FIRST_EXAMPLES + usage.day_calls // CALLS_PER_EXAMPLE
        return earned or not (usage.hour_examples or of_its_shape or len(usage.examples) >= FEW_SHAPES)
