"""Holds calls against a pinned baseline one by one, for CI, which has too few calls for statistics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from toolpulse.baseline.pinned_relations import PinnedRelation
from toolpulse.baseline.pins import Pin, PinnedCounts
from toolpulse.calls import Breach, Call, Side
from toolpulse.detect.detection import DEFAULT_MAX_FIELDS
from toolpulse.paths import render
from toolpulse.profile.arrays import Array
from toolpulse.profile.call_pattern import CallPattern
from toolpulse.profile.layout import Layout
from toolpulse.profile.profiler import Profile, Profiler
from toolpulse.profile.relations.facts import Facts
from toolpulse.profile.relations.interface import Kind, Memory
from toolpulse.profile.relations.measures import Repeats
from toolpulse.profile.relations.registry import RELATION_KINDS
from toolpulse.profile.vocabulary import OTHER, PINNED, Aspect, Vocabulary

_CALL_RULES: Final = dict.fromkeys(
    (Aspect.ERROR_BODY, Aspect.ERROR_TEXT), "an error body under a success status"
)

FEWEST_LOOSE_BREAKS: Final = 3  # of a relation that healthy calls may break, as 20.00 has no decimals


@dataclass
class RelationResult:
    pinned: PinnedRelation
    memory: Memory = field(default_factory=dict)
    checks: int = 0
    breaks: list[float] = field(default_factory=list)  # the times of those calls

    @property
    def breach(self) -> Breach | None:
        relation, kind = self.pinned.relation, RELATION_KINDS[self.pinned.kind]
        fewest = FEWEST_LOOSE_BREAKS if self.pinned.broken or kind.tolerance > Kind.tolerance else 1
        if len(self.breaks) < max(fewest, (self.pinned.broken + kind.least_rise) * self.checks):
            return None
        return Breach(render(relation.field), kind.statement(relation, broken=True), "response")


class Conformance:
    """A call fails if it shows a type, absence, format or enum value that the baseline lacks."""

    def __init__(self, pin: Pin, shape_only: bool) -> None:
        vocabulary = Vocabulary()
        self.relations = {
            each.relation: RelationResult(each) for each in pin.relations if each.kind != Repeats.name
        }
        self._pinned = PinnedCounts(pin, vocabulary)
        self._profiler = Profiler(
            vocabulary, CallPattern(), vocabulary.live_fields + DEFAULT_MAX_FIELDS, shape_only
        )

    def breaches(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Breach]]:
        times = np.array([call.time for call in calls])
        for profile in self._profiler.profile(calls, times, late=np.ones(len(calls), bool)):
            self._check_relations(profile)
            layout, counts = profile.layout, self._pinned.vector(profile.layout)
            unknown = layout.cells_with(*PINNED, *_CALL_RULES) & (counts == 0)
            for cell in np.flatnonzero(unknown & (counts[layout.seen_of] > 0)).tolist():
                if breach := _breach(layout, counts, cell):
                    yield from (
                        (profile.calls[int(at)], breach) for at in np.flatnonzero(profile.counts[cell])
                    )

    def _check_relations(self, profile: Profile) -> None:
        for call, fields, shape in zip(profile.calls, profile.fields, profile.shapes.tolist(), strict=True):
            facts = Facts(call, fields)
            for relation, result in self.relations.items() if shape else ():
                kind = RELATION_KINDS[relation.kind]
                if (
                    relation.applies_to(facts)
                    and (share := kind.check(relation, facts, result.memory)) is not None
                ):
                    result.checks += 1
                    if kind.is_broken_by(share):
                        result.breaks.append(call.time)


def _breach(layout: Layout, counts: Array, cell: int) -> Breach | None:
    signal, outcome = layout.signal(cell), layout.outcomes[cell]
    owner = layout.field(signal)
    usual = [str(name) for name, other in signal.cells.items() if counts[other]]
    if signal.aspect in _CALL_RULES:
        rule = _CALL_RULES[signal.aspect]
    elif signal.aspect is Aspect.PRESENCE:
        if outcome != "absent":
            return None
        rule = "missing"
    elif signal.aspect is Aspect.POSITION:
        rule = f"column {outcome}, not {usual[0]}"
    elif signal.aspect is Aspect.VALUE:
        rule = "a value of another kind" if outcome == OTHER else f'the new value "{outcome}"'
    else:
        rule = f"{outcome}, not {' or '.join(usual)}"
    if signal.aspect is Aspect.FORMAT and "text" in usual and (owner.path or outcome != "html"):
        return None  # free text can look like anything
    if signal.aspect is Aspect.TYPE and usual == ["null"]:
        return None
    side: Side = "request" if owner.root == "request" else "response"
    return Breach(owner.name, rule, side)
