"""A relation that always held has stopped holding. `profile/relations` learns and checks them."""

from collections.abc import Iterator
from typing import ClassVar, Final

import numpy as np

from toolpulse.baseline.counts import SEEN
from toolpulse.baseline.normal import TIME_TO_LEARN
from toolpulse.calls import HOUR, MINUTE
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.fast_test import FastTestDetector, HitSeries, Score
from toolpulse.detect.interface import CallRange, ToolView
from toolpulse.findings import LearnedRelation
from toolpulse.paths import render
from toolpulse.profile.arrays import Array
from toolpulse.profile.profiler import Profile
from toolpulse.profile.relations.facts import Facts
from toolpulse.profile.relations.interface import Kind, Relation
from toolpulse.profile.relations.learner import BREAK
from toolpulse.profile.relations.measures import AGE_LEEWAY, Age, Repeats
from toolpulse.profile.relations.registry import RELATION_KINDS
from toolpulse.profile.vocabulary import Aspect, Signal
from toolpulse.wording import count

FEWEST_CHECKS: Final = 60
FEWEST_BURSTS: Final = 5
GIVEN_UP_FROM: Final = 0.6  # of the baseline's checks
UNFAMILIAR_BELOW: Final = 0.005  # of calls
WHOLE_HOUR_WITHIN: Final = 5 * MINUTE

_ARGUMENT_ASPECTS: Final = (Aspect.PRESENCE, Aspect.TYPE, Aspect.FORMAT, Aspect.VALUE, Aspect.FLAG)


class RelationDetector(FastTestDetector):
    name: ClassVar[str] = "relations"
    aspects: ClassVar[tuple[Aspect, ...]] = (Aspect.RELATION,)
    watched_below: ClassVar[float] = GIVEN_UP_FROM
    forgives_blips: ClassVar[bool] = True

    def tested(self, view: ToolView, call_range: CallRange) -> Array:
        layout, rates = view.layout, view.baseline.rates
        cells: Array = layout.cells_with(Aspect.RELATION) & (call_range.totals > 0)
        for cell in cells.nonzero()[0].tolist():
            cells[cell] = rates[cell] < GIVEN_UP_FROM and is_learned(view, layout.signal(cell))
        return cells

    def least_rise(self, view: ToolView, signal: Signal) -> float:
        return _kind(view, signal).least_rise

    def suffices(self, view: ToolView, signal: Signal, series: HitSeries, result: Score) -> bool:
        bursts = len({entry.burst for entry in series.entries[result.first :]})
        return bursts >= FEWEST_BURSTS and _held(_kind(view, signal), series.usual_hits, series.usual_calls)

    def explain(self, view: ToolView, call_range: CallRange, alarm: Alarm) -> bool:
        signal, finding = view.signal(alarm), alarm.finding
        relation, kind = _relation(view, signal), _kind(view, signal)
        if not view.baseline.pinned[signal.id] and _has_an_excuse(view, relation, call_range, alarm):
            return False
        finding.kind, finding.field = "relation", render(relation.field)
        alarm.headline = kind.statement(relation, broken=True)
        checks = finding.evidence.setdefault("baseline_calls", 0)
        if not view.baseline.pinned[signal.id] and finding.evidence["test"] == "fast":
            earlier = view.history.counts_of(signal, view.history.ends <= finding.onset)
            checks = finding.evidence["baseline_calls"] = round(earlier.get(SEEN, checks))
            finding.evidence["baseline_hits"] = round(earlier.get(BREAK, 0))
        finding.evidence["relation"] = relation.name
        finding.before, finding.after = "held", "broken"
        _note_detail(relation, alarm, call_range.profile, alarm.position)
        return True

    def follow(self, view: ToolView, alarm: Alarm, call_range: CallRange, after: int) -> None:
        super().follow(view, alarm, call_range, after)
        if BREAK in (signal := view.signal(alarm)).cells and _name(view, signal) in view.relations.learned:
            first = max(call_range.start, after + 1)
            breaks = call_range.profile.evidence[signal.cells[BREAK], first : call_range.stop].nonzero()[0]
            if len(breaks):
                _note_detail(_relation(view, signal), alarm, call_range.profile, first + int(breaks[-1]))

    def describe(self, view: ToolView, alarm: Alarm) -> None:
        super().describe(view, alarm)
        finding, unit = alarm.finding, _kind(view, view.signal(alarm)).unit
        facts, breaks = finding.evidence, round(alarm.recovery.current.get(BREAK, 0))
        earlier, earlier_breaks, latest = facts["baseline_calls"], facts["baseline_hits"], finding.calls
        if unit == Repeats.unit:  # a long chain was also counted as it began
            earlier, latest = earlier - earlier_breaks, max(latest - breaks, breaks)
        finding.summary = (
            f"{alarm.headline}{f' ({alarm.detail})' if alarm.detail else ''}: it held in "
            f"{earlier - earlier_breaks:,} of {count(earlier, unit)}, "
            f"and in {latest - breaks:,} of the last {latest:,}"
        )


def is_learned(view: ToolView, signal: Signal) -> bool:
    """Whether the baseline has enough of it for a test."""
    if _name(view, signal) not in view.relations.learned:
        return False
    return bool(view.baseline.mature[signal.id]) or (
        view.baseline.seen(signal) >= FEWEST_CHECKS
        and bool(view.history.seen_over(np.array([signal.seen]), TIME_TO_LEARN)[0])
    )


def holding(view: ToolView, counts: Array) -> Iterator[tuple[Relation, Signal, float, float]]:
    """The relations that hold by these counts, each with its signal, its checks and its breaks."""
    fields = view.layout.vocabulary.root("call").children
    for name, learned in view.relations.learned.items():
        if field := fields.get(name):
            signal, kind = field.signals[Aspect.RELATION], RELATION_KINDS[learned.relation.kind]
            checks, breaks = (float(counts[cell]) for cell in (signal.seen, signal.cells[BREAK]))
            accepted = any(normal.get(BREAK) for normal in view.new_normals(signal))
            if not accepted and _held(kind, breaks, checks):
                yield learned.relation, signal, checks, breaks


def listing(view: ToolView) -> list[LearnedRelation]:
    alarmed = {alarm.signal for alarm in view.alarms if not alarm.over}
    return [
        LearnedRelation(
            name=relation.name,
            statement=RELATION_KINDS[relation.kind].statement(relation),
            state=(
                "broken"
                if signal.id in alarmed
                else "pinned"
                if view.baseline.pinned[signal.id]
                else "watched"
                if is_learned(view, signal)
                else "learning"
            ),
            held=round(checks - breaks),
            checks=round(checks),
        )
        for relation, signal, checks, breaks in holding(view, view.baseline.counts)
    ]


def _held(kind: Kind, breaks: float, checks: float) -> bool:
    return breaks <= kind.tolerance * checks + 1


def _name(view: ToolView, signal: Signal) -> str:
    return str(view.layout.field(signal).path[-1])


def _relation(view: ToolView, signal: Signal) -> Relation:
    return view.relations.learned[_name(view, signal)].relation


def _kind(view: ToolView, signal: Signal) -> Kind:
    return RELATION_KINDS[_name(view, signal).partition("(")[0]]


def _has_an_excuse(view: ToolView, relation: Relation, call_range: CallRange, alarm: Alarm) -> bool:
    """Whether the relation was never shown to hold for a call like this one."""
    layout, history = view.layout, view.history
    if relation.kind == Repeats.name:
        return not view.call_pattern.varied  # its callers repeat themselves by design
    field = layout.vocabulary.root("response")
    for segment in relation.field:
        field = field.children.get(segment, field)
    if field.path and (types := field.signals.get(Aspect.TYPE)) and view.baseline.left_out[types.id]:
        return True  # its keys follow the arguments, as a SQL tool's do
    shown = layout.cells_with(*_ARGUMENT_ASPECTS) & (call_range.profile.counts[:, alarm.position] > 0)
    asked = [
        cell
        for cell in shown.nonzero()[0].tolist()
        if (argument := layout.field(signal := layout.signal(cell))).root == "request"
        and not (signal.aspect is Aspect.VALUE and argument.free_text)
    ]
    earlier = history.ends <= alarm.finding.onset
    if not asked or not earlier.any():
        return False
    rarest = history.columns(asked, earlier).sum(axis=0).min()
    return bool(rarest < UNFAMILIAR_BELOW * history.calls[earlier].sum() and rarest < FEWEST_BURSTS)


def _note_detail(relation: Relation, alarm: Alarm, profile: Profile, position: int) -> None:
    kind, facts = RELATION_KINDS[relation.kind], Facts(profile.calls[position], profile.fields[position])
    alarm.detail = kind.detail(relation, facts)
    if isinstance(kind, Age) and (age := kind.measure(relation, facts, {})) is not None:
        first_age = alarm.finding.evidence.setdefault("age_seconds", round(age))
        elapsed, hours = facts.time - alarm.finding.detected_at, round(age / HOUR)
        if elapsed >= AGE_LEEWAY and age > 0 and abs(age - first_age - elapsed) < elapsed / 4:
            alarm.detail += ", and has gone stale"
        elif elapsed >= AGE_LEEWAY and all(
            abs(each - hours * HOUR) < WHOLE_HOUR_WITHIN for each in (age, first_age)
        ):
            alarm.detail += ", as if its time zone changed" * (0 < abs(hours) <= 14)
