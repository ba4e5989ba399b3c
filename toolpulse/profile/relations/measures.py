"""A time is as recent as usual, a number as precise, and a chain of repeats as short."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from math import copysign, log2
from typing import ClassVar, Final

from msgspec.structs import replace

from toolpulse.calls import DAY, HOUR, MINUTE
from toolpulse.profile.relations.facts import Facts, record_of
from toolpulse.profile.relations.interface import (
    BROKEN,
    HELD,
    WITNESSES,
    Kind,
    MeasuredKind,
    Memory,
    Relation,
    Sample,
    Witness,
    field_name,
    is_repeat,
    quantile,
)
from toolpulse.profile.relations.values import checksum, days_of, times_of
from toolpulse.wording import count, duration

LONGEST_AGE: Final = 35 * DAY
AGE_LEEWAY: Final = 10 * MINUTE
STEPS_PER_DOUBLING: Final = 8
REGULAR_WITHIN: Final = 1.5  # the greatest age over the one that four calls in five stay under
IRREGULAR_FACTOR: Final = 3
RENEWALS: Final = 30  # of a time that is not renewed by the hour or the day
MOST_AGES: Final = 3
MOST_DECIMALS: Final = 6
MOST_PRECISIONS: Final = 6
USUAL_DECIMALS: Final = 0.2  # the share of calls that may have fewer, as 20.00 has
LONG_NUMBER: Final = 10**9
EXACT_UP_TO: Final = 2**53
SHORTEST_LONG_CHAIN: Final = 10


class Age(MeasuredKind):
    """Of a field's newest time, against the time of the call."""

    name: ClassVar[str] = "age"
    wording: ClassVar[str] = "{field} is {no_longer}{range}"
    terms: ClassVar[tuple[str, ...]] = ("low", "high")
    least_rise: ClassVar[float] = 0.4

    def propose(self, sample: Sample) -> Iterator[Relation]:
        for path in sample.survey.quantities:
            if days_of(sample.facts.given(path)[0]):
                age = self.measure(Relation(self.name, path), sample.facts, {})
                if age is not None and abs(age) < LONGEST_AGE:
                    yield Relation(self.name, path)

    def measure(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        if (newest := _newest(relation, facts)) is None:
            return None
        age = facts.time - newest
        if age > AGE_LEEWAY or age < -AGE_LEEWAY - (facts.call.duration_ms or 0) / 1000:
            asked = filter(None, times_of(list(facts.arguments.values()), facts.time))
            if any(
                abs(time - newest) <= DAY or abs(time - facts.time) > DAY > time - newest > 0
                for time in asked
            ):
                return None  # it is the time that was asked for
            return age
        return max(age, 0)

    def rounded(self, measure: float) -> int:
        steps = round(log2(1 + min(abs(measure), 2 * LONGEST_AGE) / MINUTE) * STEPS_PER_DOUBLING)
        return int(copysign(2 ** (steps / STEPS_PER_DOUBLING) - 1, measure) * MINUTE)

    def with_limits(self, relation: Relation, histogram: dict[int, int]) -> Relation | None:
        least, most = min(histogram), max(histogram)
        if max(-least, most) >= LONGEST_AGE:
            return None
        span = most - least
        if span > REGULAR_WITHIN * (quantile(histogram, 0.8) - least):  # it waits for events
            span = max(span, 2 * (least + IRREGULAR_FACTOR * (quantile(histogram, 0.95) - least) - most))
        # The rounding of the ages is made up for. What is never ahead of its call may come as close as it
        # likes.
        leeway = max(span / 2, AGE_LEEWAY, max(-least, most) / STEPS_PER_DOUBLING)
        low = least - leeway if least < 0 or least > leeway else -AGE_LEEWAY
        return replace(relation, low=_round_age(low), high=_round_age(most + leeway))

    def witness(self, relation: Relation, facts: Facts, before: Facts) -> Witness | None:
        """A record that is never renewed is young only for a while."""
        newest, earlier = _newest(relation, facts), _newest(relation, before)
        if newest is None or earlier is None or newest == earlier:
            return None
        is_daily = abs(newest - earlier - DAY) < AGE_LEEWAY
        return Witness(newest // MINUTE, WITNESSES / (3 if is_daily else RENEWALS))

    def is_slow(self, relation: Relation, facts: Facts) -> bool:
        return True

    def is_implied(self, relation: Relation, others: Sequence[Relation]) -> bool:
        return sum(other.kind == self.name for other in others) >= MOST_AGES

    def places(self, relation: Relation) -> dict[str, str]:
        low, high = relation.low or 0, relation.high or 0
        limits = f"between {_age(low)} and {_age(high)}"
        if low == -AGE_LEEWAY:
            limits = f"within {duration(high)} of the call's time" if high < 2 * AGE_LEEWAY else ""
        newest = "the newest " if record_of(relation.field) else ""
        return {"field": newest + field_name(relation.field), "range": limits or f"up to {_age(high)}"}

    def detail(self, relation: Relation, facts: Facts) -> str:
        return f"it is {_age(self.measure(relation, facts, {}) or 0)}"


class Decimals(MeasuredKind):
    name: ClassVar[str] = "decimals"
    wording: ClassVar[str] = "{field} {no_longer}has {decimals}"
    terms: ClassVar[tuple[str, ...]] = ("low",)
    tolerance: ClassVar[float] = 0.3
    least_rise: ClassVar[float] = 0.65

    def propose(self, sample: Sample) -> Iterator[Relation]:
        for path in sample.survey.quantities:
            if self.measure(Relation(self.name, path), sample.facts, {}) and not days_of(
                sample.facts.given(path)[0]
            ):
                yield Relation(self.name, path)

    def measure(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        numbers = [number for number in facts.quantities(relation.field) if number]
        if not numbers or is_repeat(memory, checksum(numbers)):
            return None
        most = 0
        for number in numbers:
            while most < MOST_DECIMALS and round(number, most) != number:
                most += 1
        return most

    def with_limits(self, relation: Relation, histogram: dict[int, int]) -> Relation | None:
        usual = quantile(histogram, USUAL_DECIMALS)
        return replace(relation, low=usual) if usual else None

    def witness(self, relation: Relation, facts: Facts, before: Facts) -> Witness | None:
        return Witness(facts.values(relation.field), 0.5)

    def is_implied(self, relation: Relation, others: Sequence[Relation]) -> bool:
        return sum(other.kind == self.name for other in others) >= MOST_PRECISIONS

    def places(self, relation: Relation) -> dict[str, str]:
        decimals = count(relation.low, "decimal") + " or more" * (relation.low == MOST_DECIMALS)
        return {"field": field_name(relation.field), "decimals": decimals}

    def detail(self, relation: Relation, facts: Facts) -> str:
        decimals = self.measure(relation, facts, {})
        return f"it is rounded to {count(decimals, 'decimal') if decimals else 'a whole number'}"


class Digits(Kind):
    """A long id that has been through a float ends in zeros, or is a number that a float can hold."""

    name: ClassVar[str] = "digits"
    wording: ClassVar[str] = "{field} {no_longer}keeps its last digits"
    tolerance: ClassVar[float] = Decimals.tolerance
    least_rise: ClassVar[float] = Decimals.least_rise

    def propose(self, sample: Sample) -> Iterator[Relation]:
        for path in sample.survey.quantities:
            if type(sample.facts.quantities(path)[0]) is int:
                relation = Relation(self.name, path)
                yield from [relation] * (self.check(relation, sample.facts, {}) == HELD)

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        numbers = [
            int(number) for number in facts.quantities(relation.field) if number and number >= LONG_NUMBER
        ]
        if not numbers or is_repeat(memory, checksum(numbers)):
            return None
        return BROKEN if all(map(_is_rounded, numbers)) else HELD

    def witness(self, relation: Relation, facts: Facts, before: Facts) -> Witness | None:
        """A time in seconds has no digits to lose."""
        is_seconds = (facts.quantities(relation.field)[0] or 0) < 4 * LONG_NUMBER
        return None if is_seconds else Witness(facts.values(relation.field), 0.5)

    def is_implied(self, relation: Relation, others: Sequence[Relation]) -> bool:
        return sum(other.kind == self.name for other in others) >= MOST_PRECISIONS

    def detail(self, relation: Relation, facts: Facts) -> str:
        return "it is rounded"


class Repeats(Kind):
    """It is about chains, not answers, so the learner counts it itself, on every call."""

    name: ClassVar[str] = "repeats"
    wording: ClassVar[str] = "repeats of a request {no_longer}end within {calls}"
    terms: ClassVar[tuple[str, ...]] = ("high",)
    unit: ClassVar[str] = "chain"
    least_rise: ClassVar[float] = 0.004  # one chain in a hundred can make half of the calls

    def propose(self, sample: Sample) -> Iterator[Relation]:
        return iter(())

    def with_limits(self, reached: dict[int, int]) -> Relation:
        """`reached` is how many chains got to each length.

        The limit is twice what one in a hundred reaches.
        """
        limit = SHORTEST_LONG_CHAIN
        while reached.get(limit // 2, 0) > self.tolerance * reached[1]:
            limit *= 2
        return Relation(self.name, high=limit)

    def places(self, relation: Relation) -> dict[str, str]:
        return {"calls": count(relation.high, "call")}


def is_weekend(time: float) -> bool:
    """Somewhere, or until Monday's data has come."""
    return datetime.fromtimestamp(time, UTC).weekday() in (5, 6, 0)


def with_room_for(relation: Relation, age: float) -> Relation:
    return replace(relation, high=_round_age(REGULAR_WITHIN * age))


def _newest(relation: Relation, facts: Facts) -> float | None:
    values = facts.given(relation.field)
    is_text = bool(values) and type(values[0]) is str and not values[0].isdecimal()
    times = facts.quantities(relation.field) if is_text else times_of(values, facts.time)
    return max(filter(None, times), default=None)


def _round_age(seconds: float) -> int:
    """Away from the usual ages by at most half a unit, or towards them by as much."""
    unit = DAY if abs(seconds) >= 4 * DAY else HOUR if abs(seconds) >= 4 * HOUR else 5 * MINUTE
    return round(seconds / unit) * unit


def _age(seconds: float) -> str:
    return f"{duration(abs(seconds))} {'ahead' if seconds < 0 else 'old'}"


def _is_rounded(number: int) -> bool:
    if number <= EXACT_UP_TO:
        return number % 100 == 0
    return number % 100 == 0 or number in (int(float(number)), int(Decimal(repr(float(number)))))
