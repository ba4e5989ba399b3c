"""One tool in one environment: its watch, and what is stored about its calls."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Final, Literal

import msgspec
import numpy as np

from toolpulse import paths
from toolpulse.calls import DAY, HOUR, WINDOW, Call, Side
from toolpulse.contracts import Check
from toolpulse.detect.divergence import DivergenceDetector
from toolpulse.detect.reach import reach, still_needed
from toolpulse.detect.watch import Watch
from toolpulse.findings import Reach, Report, ToolStatus
from toolpulse.monitor.rows import Labels, Rows
from toolpulse.monitor.rules import Rules, apply_contracts
from toolpulse.profile.arrays import Array, widened
from toolpulse.profile.profiler import Profile
from toolpulse.profile.schemas import WindowSchema
from toolpulse.profile.vocabulary import YES, Aspect

EXAMPLES_PER_SHAPE: Final = 2  # a day
EXAMPLES_PER_HOUR: Final = 20


class Ledger(msgspec.Struct):
    host: str | None = None
    first_seen: float = 0.0
    last_seen: float = 0.0
    totals: dict[str, float] = {}
    fields_dropped: int = 0
    examples: dict[int, int] = {}  # taken today, by shape
    examples_until: float = 0.0
    example_hour: float = 0.0
    hour_examples: int = 0
    schema_window: float = 0.0
    schema_calls: int = 0
    aliased: set[int] = set()  # the folded fields that the store has heard of


class Stream:
    def __init__(self, watch: Watch, ledger: Ledger, rules: Rules) -> None:
        self.watch, self.ledger = watch, ledger
        self.tool, self.environment = watch.state.tool, watch.state.environment
        self.changed = False  # since the last commit
        self.saved_vocabulary = -1  # its version
        self._schemas = [WindowSchema("request"), WindowSchema("response")]
        self._outcomes: dict[float, Array] = {}
        self._labels: Labels | None = None
        self._reach: tuple[float, list[Reach]] = (0.0, [])
        self._contracts: list[tuple[Side, Check]] = []
        self.follow(rules)

    def follow(self, rules: Rules) -> None:
        self.watch.pin(rules.pin(self.tool, self.environment))
        self.watch.profiler.max_fields = rules.settings.detection.max_fields
        self.watch.profiler.shape_only = rules.policy.rule(self.tool).shape_only
        self._contracts = rules.contracts(self.tool)

    def observe(self, calls: Sequence[Call], rows: Rows) -> Iterator[int]:
        """Yields how many more of the calls have been stored."""
        self.changed, ledger = True, self.ledger
        apply_contracts(self._contracts, calls)
        for profile in self.watch.observe(calls):
            shape_only = self.watch.profiler.shape_only
            rows.add_calls(profile.calls, profile, keep_urls=not shape_only)
            yield len(profile.calls)
            began = np.array([call.time for call in profile.calls])
            ledger.host = profile.calls[-1].host or ledger.host
            ledger.first_seen = min(ledger.first_seen or np.inf, float(began.min()))
            ledger.last_seen = max(ledger.last_seen, float(began.max()))
            ledger.fields_dropped += profile.dropped_fields
            self._add_windows(profile, began // WINDOW * WINDOW, rows)
            if not shape_only:
                self._add_examples(profile, rows)

    def inherit(self, other: Ledger) -> None:
        ledger, self.changed = self.ledger, True
        ledger.totals = {
            name: ledger.totals.get(name, 0) + total for name, total in other.totals.items()
        } or ledger.totals
        ledger.host, ledger.last_seen = ledger.host or other.host, max(ledger.last_seen, other.last_seen)
        ledger.first_seen = min(ledger.first_seen or other.first_seen, other.first_seen)

    def take_reports(self) -> list[Report]:
        reports = self.watch.take_reports()
        for report in reports:
            report.finding.host = self.ledger.host
        self.changed |= bool(reports)
        return reports

    def flush(self, rows: Rows) -> None:
        """Hand over the counts that are waiting, after which the cells can be renumbered."""
        if self._outcomes:
            layout = self.watch.profiler.layout
            if self._labels is None or self._labels.layout is not layout:
                self._labels = Labels(layout)
            rows.add_outcomes(self.tool, self.environment, self._labels, self._outcomes)
            self._outcomes = {}
        if self.watch.sweep():
            for schema in self._schemas:
                schema.cells_renumbered()

    def take_field_aliases(self) -> Iterator[tuple[Side, str, str]]:
        fields = self.watch.profiler.vocabulary.fields
        for field in fields:
            if field.retired is not None and field.id not in self.ledger.aliased and field.root != "carrier":
                self.ledger.aliased.add(field.id)
                key = field
                while (parent := fields[key.parent or 0]).retired == field.retired:
                    key = parent
                folded = (*key.path[:-1], paths.ANY_KEY, *field.path[len(key.path) :])
                side: Side = "request" if field.root == "request" else "response"
                yield side, field.name or "", paths.render(folded) or ""

    def status(self) -> ToolStatus:
        watch, ledger = self.watch, self.ledger
        scene, history, clock = watch.scene(), watch.history, watch.state.clock
        errors = watch.profiler.vocabulary.root("call").signals.get(Aspect.ERROR)
        needs = still_needed(
            scene, float(widened(watch.state.window, scene.layout.width)[errors.seen]) if errors else 0
        )
        state: Literal["learning", "watching", "pinned"] = (
            "pinned" if watch.pinned else "learning" if needs else "watching"
        )
        if self._reach[0] != (calls := float(history.calls.sum())):
            self._reach = (calls, reach(scene))
        span = max(clock - (float(history.starts[0]) if calls else ledger.first_seen), HOUR)
        strength = max(detector.strength(clock) for detector in watch.detectors.values())
        divergence = watch.detectors[DivergenceDetector.name]
        assert isinstance(divergence, DivergenceDetector)
        open_divergences = [alarm.finding.evidence.get("divergence", 0.0) for alarm in watch.state.alarms]
        return ToolStatus(
            tool=self.tool,
            environment=self.environment,
            host=ledger.host,
            state=state,
            needs=needs,
            first_seen=ledger.first_seen,
            last_seen=ledger.last_seen,
            calls=round(ledger.totals.get("calls", 0)),
            errors=round(ledger.totals.get("errors", 0)),
            empties=round(ledger.totals.get("empties", 0)),
            retries=round(ledger.totals.get("retries", 0)),
            duration_seconds=ledger.totals.get("duration_ms_sum", 0) / 1000,
            calls_per_day=(calls + watch.state.window_calls) * DAY / span,
            fields=watch.profiler.vocabulary.live_fields,
            fields_dropped=ledger.fields_dropped,
            divergence=max([divergence.divergence, *open_divergences]),
            drift_score=max(strength, 1.0) if watch.state.alarms else min(strength, 0.99),
            reach=self._reach[1],
        )

    def _add_windows(self, profile: Profile, windows: Array, rows: Rows) -> None:
        ledger, vocabulary = self.ledger, profile.layout.vocabulary
        order = np.argsort(windows, kind="stable")
        starts = np.flatnonzero(np.diff(windows[order], prepend=-np.inf))
        in_order = bool((np.diff(windows) >= 0).all())
        counts = np.add.reduceat(profile.counts if in_order else profile.counts[:, order], starts, axis=1).T
        extras = np.array(
            [(call.skipped is not None, call.duration_ms or 0) for call in profile.calls], float
        )
        extras = np.add.reduceat(extras[order], starts).tolist()
        rates = {"errors": Aspect.ERROR, "empties": Aspect.EMPTY, "retries": Aspect.RETRY}
        cells = {name: vocabulary.call_signal(aspect).cells[YES] for name, aspect in rates.items()}
        for sums, (skipped, duration), (start, stop) in zip(
            counts, extras, pairwise([*starts, len(order)]), strict=True
        ):
            members = order[start:stop]
            window = float(windows[members[0]])
            self._outcomes[window] = widened(self._outcomes.get(window, np.zeros(1)), len(sums)) + sums
            totals = {name: round(float(sums[cell])) for name, cell in cells.items()}
            totals |= {"calls": len(members), "skipped": round(skipped), "duration_ms_sum": duration}
            ledger.totals = {name: ledger.totals.get(name, 0) + value for name, value in totals.items()}
            ledger.schema_calls = len(members) + (
                ledger.schema_calls if ledger.schema_window == window else 0
            )
            ledger.schema_window = window
            schemas = {
                f"{schema.side}_schema": schema.add(profile, window, members, sums)
                for schema in self._schemas
            }
            about = {"window_start": window, "tool": self.tool, "environment": self.environment}
            rows.add_window(**about, **totals, **schemas, schema_calls=ledger.schema_calls)

    def _add_examples(self, profile: Profile, rows: Rows) -> None:
        ledger = self.ledger
        # The call that raised a finding is kept, so that there is always an "after" to look at.
        raised = {finding.detected_at for finding in self.watch.recent_findings()}
        telling = set(
            np.searchsorted(profile.times, [t for t in raised if t > ledger.examples_until]).tolist()
        )
        ledger.examples_until = float(profile.times[-1])
        hours = (profile.times // HOUR).tolist()
        for position, (shape, hour) in enumerate(zip(profile.shapes.tolist(), hours, strict=True)):
            if hour != ledger.example_hour:
                if hour // 24 != ledger.example_hour // 24:
                    ledger.examples = {}
                ledger.example_hour, ledger.hour_examples = hour, 0
            taken = ledger.examples.get(shape, 0)
            if position in telling or (
                taken < EXAMPLES_PER_SHAPE and ledger.hour_examples < EXAMPLES_PER_HOUR
            ):
                ledger.examples[shape] = taken + 1
                ledger.hour_examples += 1
                rows.add_example(profile.calls[position], shape)
