"""What a relation is, and what each kind of relation must offer."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Final, NamedTuple

import msgspec

from toolpulse.paths import WHOLE_BODY, Path, render
from toolpulse.profile.arguments import NOT_GIVEN, argument_name, hashed, spelled
from toolpulse.profile.relations.facts import Facts, Survey

HELD: Final = 0.0
BROKEN: Final = 1.0
WITNESSES: Final = 12  # different chances to fail that a candidate must have passed

Memory = dict[int, int]  # what a kind keeps from call to call: sizes and checksums
When = tuple[tuple[Path, str], ...]  # enum arguments, with their values


class Relation(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: str
    field: Path = ()
    other: Path | None = None  # a second field of the answer
    argument: Path | None = None
    when: When = ()
    low: float | None = None  # the limits of a measure
    high: float | None = None

    @property
    def name(self) -> str:
        """Such as `echoes(date, date)`. It is public, since rules and pinned baselines use it."""
        paths = (path for path in (self.field, self.other, self.argument) if path is not None)
        terms = [render(path) or WHOLE_BODY for path in paths]
        terms += [f"{render(argument)}={value}" for argument, value in self.when]
        return f"{self.kind}({', '.join(terms)})"

    def applies_to(self, facts: Facts) -> bool:
        return not self.when or all(
            value in (given := spelled(facts.arguments.get(argument)), hashed(given))
            for argument, value in self.when
        )


class Witness(NamedTuple):
    """A call in which a candidate held, and need not have. Equal ones count once."""

    identity: Any
    weight: float = 1


class Sample(NamedTuple):
    """One call from which to propose candidates."""

    facts: Facts
    survey: Survey
    options: dict[Path, str]  # the value of each enum argument that the tool has


class Kind:
    name: ClassVar[str]
    wording: ClassVar[str]  # with the places {field}, {other}, {argument} and {no_longer}
    terms: ClassVar[tuple[str, ...]] = ()  # which of `other`, `argument`, `low` and `high` it needs
    is_of_list: ClassVar[bool] = False  # its field lies in the items of a list
    unit: ClassVar[str] = "call"
    tolerance: ClassVar[float] = 0.01  # of calls, which may break it while it still counts as holding
    least_rise: ClassVar[float] = 0.2  # in that share, for an alarm
    least_items: ClassVar[float] = 0.0  # the share of a call's items that must break it for the call to

    def propose(self, sample: Sample) -> Iterable[Relation]:
        """Candidates. Those that the call breaks are dropped."""
        raise NotImplementedError

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        """The share of the call's items that break the relation, or None if the call says nothing of it."""
        raise NotImplementedError

    def is_broken_by(self, share: float) -> bool:
        return share > 0 and share >= self.least_items

    def witness(self, relation: Relation, facts: Facts, before: Facts) -> Witness | None:
        """By default, the call is one if its answer would not have suited the arguments of the call
        before."""
        swapped = (facts.asked_as(before), before.asked_as(facts))
        return Witness(facts.time) if any(self.check(relation, each, {}) for each in swapped) else None

    def is_slow(self, relation: Relation, facts: Facts) -> bool:
        """Whether its witnesses may be days apart, however many calls there are."""
        return False

    def is_implied(self, relation: Relation, others: Sequence[Relation]) -> bool:
        """Whether it would add nothing to the others, which hold."""
        return False

    def statement(self, relation: Relation, broken: bool = False) -> str:
        text = self.wording.format(no_longer="no longer " * broken, **self.places(relation))
        conditions = (
            f"{argument_name(argument, '')} is {'not given' if value == NOT_GIVEN else value}"
            for argument, value in relation.when
        )
        return f"{text} when {' and '.join(conditions)}" if relation.when else text

    def places(self, relation: Relation) -> dict[str, str]:
        return {
            "field": field_name(relation.field),
            "other": field_name(relation.other or ()),
            "argument": argument_name(relation.argument or ()),
        }

    def detail(self, relation: Relation, facts: Facts) -> str:
        """A few words on what a call that breaks it shows instead. They quote no value."""
        return ""


class MeasuredKind(Kind):
    """A measure of the call stays within limits, which its trial finds."""

    def measure(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        raise NotImplementedError

    def rounded(self, measure: float) -> int:
        """Coarse enough for a small histogram."""
        return round(measure)

    def with_limits(self, relation: Relation, histogram: dict[int, int]) -> Relation | None:
        raise NotImplementedError

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        if (measure := self.measure(relation, facts, memory)) is None:
            return None
        below = relation.low is not None and measure < relation.low
        return BROKEN if below or (relation.high is not None and measure > relation.high) else HELD


def field_name(path: Path) -> str:
    return f"`{render(path)}`" if path else "the answer"


def is_repeat(memory: Memory, fingerprint: int) -> bool:
    """Whether the last call showed the same. A polled record is one observation, however often it is read."""
    last, memory[0] = memory.get(0), fingerprint & 0xFFFF
    return last == memory[0]


def quantile(histogram: dict[int, int], share: float) -> int:
    remaining = share * sum(histogram.values())
    for value in sorted(histogram):
        if (remaining := remaining - histogram[value]) <= 0:
            break
    return value
