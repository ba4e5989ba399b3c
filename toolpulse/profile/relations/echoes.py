"""The answer repeats an argument, or stays on one side of it."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import Any, ClassVar, Final

from toolpulse.paths import Path
from toolpulse.profile.arguments import spelled
from toolpulse.profile.relations.facts import Facts, quantities_of, record_of
from toolpulse.profile.relations.interface import (
    BROKEN,
    HELD,
    WITNESSES,
    Kind,
    Memory,
    Relation,
    Sample,
    Witness,
)
from toolpulse.profile.relations.values import dates_in, days_of, is_day, number_of, times_of

SHORTEST_PART: Final = 2  # characters
LONGEST_TEXT: Final = 20_000
MOST_PARTS: Final = 20
MOST_PER_ARGUMENT: Final = 2
FRIDAY: Final = 4
TELLING_WEIGHT: Final = WITNESSES / 2  # of a date, or of a field that has its argument's name

_ROUNDING: Final = 1e-6


class Echoes(Kind):
    """In a list it is a filter: each item has the value that was asked for, or one of them."""

    name: ClassVar[str] = "echoes"
    wording: ClassVar[str] = "{field} {no_longer}equals {argument}"
    terms: ClassVar[tuple[str, ...]] = ("argument",)
    least_rise: ClassVar[float] = 0.1

    def propose(self, sample: Sample) -> Iterator[Relation]:
        facts = sample.facts
        firsts = {path: facts.given(path)[0] for path in sample.survey.scalars}
        plain = {path: _plain(value) for path, value in firsts.items()}
        for argument, asked in facts.arguments.items():
            allowed, is_time = _allowed(asked), bool(days_of(asked))
            for path, value in firsts.items():
                if plain[path] in allowed or (is_time and _is_same_time(value, asked, facts.time)):
                    yield Relation(self.name, path, argument=argument)

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        asked = facts.arguments.get(relation.argument or ())
        if asked in (None, "") or not (values := facts.given(relation.field)):
            return None
        if not (others := [value for value in values if value != asked]):
            return HELD
        allowed = _allowed(asked)
        others = [value for value in others if _plain(value) not in allowed]
        if others and (days := days_of(asked)):
            others = [value for value in others if not _is_same_time(value, asked, facts.time)]
            if others and any(
                _last_weekday(day) in days_of(others[0]) for day in days if day.weekday() > FRIDAY
            ):
                return None  # markets and offices answer for a weekend with its Friday
        return len(others) / len(values)

    def witness(self, relation: Relation, facts: Facts, before: Facts) -> Witness | None:
        found = super().witness(relation, facts, before)
        return found and found._replace(weight=TELLING_WEIGHT if self.is_slow(relation, facts) else 1)

    def is_slow(self, relation: Relation, facts: Facts) -> bool:
        argument = relation.argument or ()
        is_namesake = bool(relation.field) and _plain_name(relation.field) == _plain_name(argument)
        return is_namesake or _is_date(facts.arguments.get(argument))

    def is_implied(self, relation: Relation, others: Sequence[Relation]) -> bool:
        """An answer that repeats its filter at the top may still fail to apply it, so lists count apart."""
        alike = (other for other in others if (other.kind, other.argument) == (self.name, relation.argument))
        return (
            sum(record_of(other.field) == record_of(relation.field) for other in alike) >= MOST_PER_ARGUMENT
        )


class Contains(Echoes):
    """The argument, or each of its parts, is somewhere in a text, among a list's items or among a map's
    keys."""

    name: ClassVar[str] = "contains"
    wording: ClassVar[str] = "{field} {no_longer}contains {argument}"
    least_rise: ClassVar[float] = 0.3

    def propose(self, sample: Sample) -> Iterator[Relation]:
        facts = sample.facts
        paths = dict.fromkeys([*sample.survey.scalars, *sample.survey.maps, ()])
        texts = {path: _text(facts, path) for path in paths}
        for argument, asked in facts.arguments.items():
            found = (path for path, text in texts.items() if text and _has(text, asked))
            yield from (Relation(self.name, path, argument=argument) for path in found)

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        asked = facts.arguments.get(relation.argument or ())
        if asked is None or not (text := _text(facts, relation.field)):
            return None
        found = _has(text, asked)
        return (
            HELD
            if found
            else None
            if found is None or facts.is_partial or len(text) >= LONGEST_TEXT
            else BROKEN
        )

    def is_slow(self, relation: Relation, facts: Facts) -> bool:
        return _is_date(facts.arguments.get(relation.argument or ()))

    def is_implied(self, relation: Relation, others: Sequence[Relation]) -> bool:
        alike = [o for o in others if o.argument == relation.argument and o.kind in (self.name, Echoes.name)]
        # An echo says the same, unless several values were asked for and one of them is left out.
        is_echoed = any(o.field == relation.field and not record_of(o.field) for o in alike)
        return is_echoed or len(alike) >= (MOST_PER_ARGUMENT if relation.field else 1)


class From(Kind):
    """A filter such as `since` or `min_price`."""

    name: ClassVar[str] = "from"
    wording: ClassVar[str] = "{field} is {no_longer}at least {argument}"
    terms: ClassVar[tuple[str, ...]] = ("argument",)
    sign: ClassVar[int] = 1

    def propose(self, sample: Sample) -> Iterator[Relation]:
        facts = sample.facts
        listed = [path for path in sample.survey.quantities if record_of(path)]
        for argument, asked in facts.arguments.items():
            if quantities_of([asked], facts.time) != [None]:
                for path in listed:
                    values = facts.given(path)
                    if len(set(map(str, values))) > 1 and bool(days_of(values[0])) == bool(days_of(asked)):
                        yield Relation(self.name, path, argument=argument)

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        if (asked := facts.arguments.get(relation.argument or ())) is None:
            return None
        if days_of(asked):
            *values, limit = times_of([*facts.values(relation.field), asked], facts.time)
            # A date stands for its whole day, in a zone that is not known.
            is_coarse = any(is_day(each) for each in (asked, *facts.given(relation.field)[:1]))
            slack = timedelta(days=1.5 if self.sign < 0 else 1).total_seconds() * is_coarse
        else:
            values, limit, slack = facts.quantities(relation.field), number_of(asked), 0
        if limit is None or not (known := [value for value in values if value is not None]):
            return None
        return sum(self.sign * (limit - value) > slack for value in known) / len(known)

    def is_implied(self, relation: Relation, others: Sequence[Relation]) -> bool:
        alike = [other for other in others if other.argument == relation.argument]
        is_echoed = any((other.kind, other.field) == (Echoes.name, relation.field) for other in alike)
        return is_echoed or any(other.kind == self.name for other in alike)


class Until(From):
    name: ClassVar[str] = "until"
    wording: ClassVar[str] = "{field} is {no_longer}at most {argument}"
    sign: ClassVar[int] = -1


def _plain(value: Any) -> str | float:
    """The same for 7, 7.0 and "7", and for "EUR" and "eur"."""
    number = number_of(value)
    if number is None:
        return spelled(value).strip().casefold()
    return round(number / _ROUNDING) * _ROUNDING if number % 1 else number


def _parts(asked: Any) -> list[Any]:
    return (asked if type(asked) is list else asked.split(",") if type(asked) is str else [asked])[
        :MOST_PARTS
    ]


def _allowed(asked: Any) -> set[str | float]:
    return {_plain(asked), *map(_plain, asked if type(asked) is list else _parts(asked))}


def _plain_name(path: Path) -> str:
    return "".join(filter(str.isalnum, str(path[-1]).casefold()))


def _is_date(value: Any) -> bool:
    return type(value) is str and bool(days_of(value)) and is_day(value)


def _is_same_time(value: Any, asked: Any, now: float) -> bool:
    if is_day(value) or is_day(asked):
        return not set(days_of(value)).isdisjoint(days_of(asked))
    first, second = times_of([value, asked], now)
    return first is not None and second is not None and abs(first - second) < 1


def _last_weekday(day: date) -> date:
    return day - timedelta(days=day.weekday() - FRIDAY)


def _text(facts: Facts, path: Path) -> str:
    values = [facts.call.response] if not path else facts.given(path)
    parts = (
        "\n".join(value) if type(value) is dict else value for value in values if type(value) is not list
    )
    return "\n".join(str(part)[:LONGEST_TEXT] for part in parts)[:LONGEST_TEXT]


def _has(text: str, asked: Any) -> bool | None:
    """None for an argument that any text might hold."""
    if _is_date(asked):
        days, found = days_of(asked), dates_in(text)
        if asked in text or not found.isdisjoint(days):
            return True
        return None if any(day.weekday() > FRIDAY and _last_weekday(day) in found for day in days) else False
    parts = [spelled(part).strip().casefold() for part in _parts(asked)]
    if type(asked) is bool or min(map(len, parts)) < SHORTEST_PART:
        return None
    text = text.casefold()
    return all(
        part in text and (not part.isdecimal() or re.search(rf"(?<!\d){part}(?!\d)", text)) for part in parts
    )
