"""A list is sorted or has no duplicates, and the fields of a record are equal or in order."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations
from math import lgamma
from typing import Any, ClassVar, Final

from toolpulse.paths import ITEM, Path, render
from toolpulse.profile.relations.facts import (
    Facts,
    has_all,
    in_lists,
    list_of,
    quantities_of,
    record_of,
)
from toolpulse.profile.relations.interface import (
    HELD,
    WITNESSES,
    Kind,
    Memory,
    Relation,
    Sample,
    When,
    Witness,
    field_name,
    is_repeat,
)
from toolpulse.profile.relations.values import checksum, days_of, number_of

FEWEST_SORTED: Final = 3  # different values
MOST_SORT_KEYS: Final = 2  # of one list
MOST_OPTIONS: Final = 4
MOST_COMPARED: Final = 10  # numbers and times of one record
SOME_ITEMS: Final = 0.25  # so that one pinned or odd record breaks nothing

_SORT_OPTION = re.compile(r"sort|order|dir|asc|desc|reverse", re.IGNORECASE)
_IDENTIFIER = re.compile(
    r"(?:^|[_ -])(?i:id|uuid|guid|key|url|uri|link|sku|slug|sha|path|number)$|[a-z]I[dD]$"
)


class Ascending(Kind):
    name: ClassVar[str] = "ascending"
    is_of_list: ClassVar[bool] = True
    wording: ClassVar[str] = "{list} is {no_longer}in ascending order{key}"
    least_rise: ClassVar[float] = 0.3
    least_items: ClassVar[float] = SOME_ITEMS
    sign: ClassVar[int] = 1

    def propose(self, sample: Sample) -> Iterator[Relation]:
        options = sorted(sample.options.items(), key=lambda option: not _SORT_OPTION.search(str(option[0])))
        together = tuple(option for option in options if _SORT_OPTION.search(str(option[0])))
        conditions: list[When] = [(), *((option,) for option in options[:MOST_OPTIONS])]
        for path in in_lists(sample.survey.scalars):
            if self.check(Relation(self.name, path), sample.facts, {}) == HELD:
                yield from (Relation(self.name, path, when=when) for when in {*conditions, together})

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        steps = [
            (first > second) == (self.sign > 0)
            for keys in _sort_keys(facts, relation.field)
            for first, second in pairwise(keys)
            if first != second
        ]
        return sum(steps) / len(steps) if steps else None

    def witness(self, relation: Relation, facts: Facts, before: Facts) -> Witness | None:
        """The same few records may keep one order by chance, even while their values change."""
        keys = _sort_keys(facts, relation.field)[0]
        records = facts.given(record_of(relation.field))
        names = [
            value
            for record in records
            for value in (record.values() if type(record) is dict else record if type(record) is list else ())
            if type(value) is str and number_of(value) is None and not days_of(value)
        ]
        is_polled = facts.arguments == before.arguments
        identity = sorted(names) if is_polled and names else [keys, names]
        return Witness(identity, max(1.0, lgamma(len(set(keys)) + 1) / 2))

    def is_implied(self, relation: Relation, others: Sequence[Relation]) -> bool:
        alike = [
            other
            for other in others
            if other.kind in (Ascending.name, Descending.name)
            and list_of(other.field) == list_of(relation.field)
            and set(other.when) <= set(relation.when)
        ]
        return len(alike) >= MOST_SORT_KEYS or any(other.field == relation.field for other in alike)

    def places(self, relation: Relation) -> dict[str, str]:
        key = render(relation.field[len(record_of(relation.field)) :])
        return {"list": field_name(list_of(relation.field)), "key": f" of `{key}`" if key else ""}

    def detail(self, relation: Relation, facts: Facts) -> str:
        if self.check(relation, facts, {}) != 1:
            return ""
        if days_of(facts.given(relation.field)[0]):
            return f"it is now {'newest' if self.sign > 0 else 'oldest'} first"
        return "the order is reversed"


class Descending(Ascending):
    name: ClassVar[str] = "descending"
    wording: ClassVar[str] = "{list} is {no_longer}in descending order{key}"
    sign: ClassVar[int] = -1


class Unique(Kind):
    """Titles and prices differ mostly by chance, so it is asked only of identifiers, and of whole items."""

    name: ClassVar[str] = "unique"
    is_of_list: ClassVar[bool] = True
    wording: ClassVar[str] = "{field} is {no_longer}unique within its list"
    least_rise: ClassVar[float] = 0.15

    def propose(self, sample: Sample) -> Iterator[Relation]:
        named = (path for path in in_lists(sample.survey.scalars) if _IDENTIFIER.search(str(path[-1])))
        yield from (Relation(self.name, path) for path in named if len(path) == len(record_of(path)) + 1)
        for path in sample.survey.lists:
            if (items := sample.facts.given((*path, ITEM))) and type(items[0]) in (dict, list, str):
                yield Relation(self.name, (*path, ITEM))

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        lists = [keys for values in facts.lists(relation.field) if len(keys := _identities(values)) > 1]
        if not lists or is_repeat(memory, checksum(lists)):
            return None
        return 1 - sum(len(set(keys)) for keys in lists) / sum(map(len, lists))

    def witness(self, relation: Relation, facts: Facts, before: Facts) -> Witness | None:
        return Witness(facts.values(relation.field))

    def is_implied(self, relation: Relation, others: Sequence[Relation]) -> bool:
        return any(o.kind == self.name and record_of(o.field) == record_of(relation.field) for o in others)


class Equals(Kind):
    name: ClassVar[str] = "equals"
    wording: ClassVar[str] = "{field} {no_longer}equals {other}"
    terms: ClassVar[tuple[str, ...]] = ("other",)
    least_rise: ClassVar[float] = 0.5  # two fields may have agreed only because nothing had set them apart
    least_items: ClassVar[float] = 0.5

    def propose(self, sample: Sample) -> Iterator[Relation]:
        alike: dict[tuple[Path, int], list[Path]] = defaultdict(list)
        for path in sample.survey.scalars:
            if any(
                type(value) is not bool and value not in (None, 0, 1, "")
                for value in sample.facts.values(path)
            ):
                alike[record_of(path), checksum(_comparable(sample.facts.values(path)))].append(path)
        for first, *rest in alike.values():
            yield from (Relation(self.name, first, other) for other in rest)

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        sides = (_comparable(facts.values(path)) for path in (relation.field, relation.other or ()))
        pairs = [pair for pair in zip(*sides, strict=False) if None not in pair]
        if not pairs or is_repeat(memory, checksum(pairs)):
            return None
        return sum(first != second for first, second in pairs) / len(pairs)

    def witness(self, relation: Relation, facts: Facts, before: Facts) -> Witness | None:
        return Witness(facts.values(relation.field))

    def is_implied(self, relation: Relation, others: Sequence[Relation]) -> bool:
        pair = {relation.field, relation.other}
        echoed: dict[Path | None, set[Path]] = defaultdict(set)
        for other in others:
            if other.kind == "echoes":
                echoed[other.argument].add(other.field)
        counted = {(other.field, other.other) for other in others if other.kind == self.name}
        is_linked = any(pair == set(link) or link[1] == relation.other for link in counted)
        return is_linked or any(pair <= fields for fields in echoed.values())


class AtMost(Kind):
    """A low is never above its high, though it is above the highs of other records."""

    name: ClassVar[str] = "at_most"
    wording: ClassVar[str] = "{field} is {no_longer}at most {other}"
    terms: ClassVar[tuple[str, ...]] = ("other",)
    least_rise: ClassVar[float] = 0.4
    least_items: ClassVar[float] = SOME_ITEMS

    def propose(self, sample: Sample) -> Iterator[Relation]:
        facts, records = sample.facts, defaultdict(list)
        for path in sample.survey.quantities:
            if path and not _IDENTIFIER.search(str(path[-1])):
                records[record_of(path), bool(days_of(facts.given(path)[0]))].append(path)
        for paths in records.values():
            for first, second in permutations(paths[:MOST_COMPARED], 2):
                pairs = _pairs(Relation(self.name, first, second), facts)
                if all(low <= high for low, high in pairs) and any(low < high for low, high in pairs):
                    yield Relation(self.name, first, second)

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        if not (pairs := _pairs(relation, facts)) or is_repeat(memory, checksum(pairs)):
            return None
        return sum(low > high for low, high in pairs) / len(pairs)

    def witness(self, relation: Relation, facts: Facts, before: Facts) -> Witness | None:
        """One record of each call, so that a long list has no more chances than a short one."""
        one, two = (
            (pairs := _pairs(relation, each))[checksum(each.time) % len(pairs)] for each in (facts, before)
        )
        crosses = any(a[0] > b[1] for a, b in permutations((one, two)))
        return Witness(one, WITNESSES / 10) if crosses and one[0] < one[1] else None

    def is_implied(self, relation: Relation, others: Sequence[Relation]) -> bool:
        links = {(other.field, other.other) for other in others if other.kind == self.name}
        for other in (other for other in others if other.kind == Equals.name):
            links |= {(other.field, other.other), (other.other or (), other.field)}
        between = (high for low, high in links if low == relation.field and high is not None)
        return any(high == relation.other or (high, relation.other) in links for high in between)

    def detail(self, relation: Relation, facts: Facts) -> str:
        is_row = all(isinstance(path[-1], int) for path in (relation.field, relation.other or (0,)))
        return "the columns may have changed places" if is_row else ""


def _sort_keys(facts: Facts, path: Path) -> list[list[Any]]:
    """For each list that has enough different values."""
    lists, found = facts.lists(path), []
    for values in lists:
        quantities = facts.quantities(path) if len(lists) == 1 else quantities_of(values, facts.time)
        if has_all(quantities, values):
            keys: list[Any] = [quantity for quantity in quantities if quantity is not None]
        else:
            keys = [value.casefold() for value in values if type(value) is str]
        if len(set(keys)) >= FEWEST_SORTED:
            found.append(keys)
    return found


def _identities(values: list[Any]) -> list[Any]:
    return [
        checksum(value) if type(value) in (list, dict) else value for value in values if value is not None
    ]


def _comparable(values: list[Any]) -> list[Any]:
    return [value if (number := number_of(value)) is None else number for value in values]


def _pairs(relation: Relation, facts: Facts) -> list[tuple[float, float]]:
    pairs = zip(facts.quantities(relation.field), facts.quantities(relation.other or ()), strict=False)
    return [(low, high) for low, high in pairs if low is not None and high is not None]
