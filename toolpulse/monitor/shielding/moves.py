"""Finds where a missing field has gone. A field that merely arrived as it left is not taken for it."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, Final

import numpy as np

from toolpulse.answers.formats import FORMATS, format_numbers
from toolpulse.monitor.shielding.usual import Usual
from toolpulse.paths import Path
from toolpulse.profile import bins
from toolpulse.profile.vocabulary import Aspect
from toolpulse.shield.shapes import TYPE_NAMES, Shape, folded
from toolpulse.shield.steps import Step, field_name, values_at

DEEPEST: Final = 4
NEARLY_ALL: Final = 0.9
MOST_VALUES: Final = 200

Keys = tuple[str, ...]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W_][^\W_A-Z]*")
# Containers that describe their parent. In any other, such as `owner`, an `id` is something else's.
_ABOUT_THE_PARENT: Final = frozenset(
    {"meta", "metadata", "data", "attributes", "properties", "fields", "info", "details", "stats", "summary"}
    | {"pagination", "paging", "page", "pageinfo", "result", "response", "payload"}
)


class Moves:
    def __init__(self, shape: Shape, usual: Usual) -> None:
        self._shape, self._usual = shape, usual

    def steps_for(self, bodies: list[Any], path: Path) -> list[Step]:
        """A field moves only within its *scope*: the whole answer, or the array item that it lies in."""
        depth = max((at + 1 for at, segment in enumerate(path) if not isinstance(segment, str)), default=0)
        scope, target = path[:depth], tuple(map(str, path[depth:]))
        around, place, parent = map(self._shape.at, (scope, path, path[:-1]))
        holders = [
            holder
            for body in bodies
            for holder in values_at(body, scope)
            if any(type(v) is dict and target[-1] not in v for v in values_at(holder, target[:-1]))
        ]
        if not (holders and around and place and parent):
            return []
        owners = [owner for holder in holders for owner in values_at(holder, target[:-1])]
        if len(parent.fields) == 1 and place.required and all(_is_mostly(o, place.fields) for o in owners):
            return [Step("wrap", path)]
        found = Counter(keys for holder in holders for keys in _strangers(holder, around))
        strangers = sorted(found, key=lambda keys: (len(keys), keys))
        if step := self._under_its_name(holders, scope, target, strangers):
            return [step]
        if step := self._under_another_name(holders, scope, target, strangers):
            return [step]
        # An object's fields may have left it, as `author.name` becomes `author_name`.
        inner = (self._under_its_name(holders, scope, (*target, key), strangers) for key in place.fields)
        return [step for step in inner if step and step.verb == "move"]

    def _under_its_name(
        self, holders: list[Any], scope: Path, target: Keys, strangers: list[Keys]
    ) -> Step | None:
        home, parent = target[:-1], self._shape.at((*scope, *target[:-1]))
        assert parent
        spelled_alike = [keys for keys in strangers if folded("_".join(keys)) == folded("_".join(target))]
        if spelled_alike:
            return _move(scope, spelled_alike[0], target) if len(spelled_alike) == 1 else None
        named = [keys for keys in strangers if folded(keys[-1]) == folded(target[-1])]
        if not named or (named[1:] and len(named[1]) == len(named[0])):
            return None
        source = named[0]
        if source[: len(home)] == home:
            container, envelope = _values(holders, source[:-1]), source[len(home)]
            known = parent.fields.get(envelope)
            is_new = known is None or (known.types and "object" not in known.types)
            is_sole = all(len(owner) == 1 for owner in _values(holders, home))
            holds_several = all(len(each) > 1 for each in container)
            is_general = all(folded(key) in _ABOUT_THE_PARENT for key in source[len(home) : -1])
            is_envelope = all(_is_mostly(each, parent.fields) for each in container)
            if is_new and is_envelope and (is_sole or holds_several or is_general):
                return Step("unwrap", (*scope, *home, envelope))
            if is_general:
                return _move(scope, source, target)
        is_alike = self._are_like(_values(holders, source), (*scope, *target))
        is_other_thing = len(source) > len(target) and source[: len(home)] == home
        return _move(scope, source, target) if is_alike and not is_other_thing else None

    def _under_another_name(
        self, holders: list[Any], scope: Path, target: Keys, strangers: list[Keys]
    ) -> Step | None:
        """Only a new neighbour whose values are like the field's, and like no other missing field's."""
        home, parent = target[:-1], self._shape.at((*scope, *target[:-1]))
        assert parent
        neighbours = [keys[-1] for keys in strangers if keys[:-1] == home and keys[-1] not in parent.fields]
        missing = [key for key in parent.required if not _values(holders, (*home, key))]

        def could_be(new: str, old: str) -> bool:
            values = _values(holders, (*home, new))
            is_flag = all(type(value) is bool for value in values)  # `active` may have become `disabled`
            if is_flag:
                return _words(new) - {"is", "has"} == _words(old) - {"is", "has"}
            return not _are_variants(new, old) and self._are_like(values, (*scope, *home, old))

        pairs = [(new, old) for new in neighbours for old in missing if could_be(new, old)]
        related = [(new, old) for new, old in pairs if _words(new) & _words(old)]
        taken = {name for pair in related for name in pair}
        pairs = related + [pair for pair in pairs if taken.isdisjoint(pair)]
        own = [new for new, old in pairs if old == target[-1]]
        if len(own) != 1 or sum(new == own[0] for new, _ in pairs) != 1:
            return None
        return _move(scope, (*home, own[0]), target)

    def _are_like(self, values: list[Any], path: Path) -> bool:
        """Whether there is evidence that they are the usual values of that field."""
        place = self._shape.at(path)
        values = [value for value in values if value not in (None, "", [], {})][:MOST_VALUES]
        kinds = {TYPE_NAMES[type(value)] for value in values}
        if place is None or len(kinds) != 1 or not kinds <= place.types:
            return False
        if kinds == {"array"}:
            items = [item for value in values for item in value]
            return place.items is not None and self._are_like(items, place.items.path)
        if kinds == {"object"}:
            return all(_is_mostly(value, place.fields) for value in values)
        if kinds == {"number"}:
            return self._lie_where_usual([float(value) for value in values], path, Aspect.NUMBER)
        if kinds == {"string"}:
            formats = self._usual.counts(path, Aspect.FORMAT)
            is_enum = (
                bool(place.values) and max(self._usual.counts(path, Aspect.VALUE).values(), default=0) > 1
            )
            known = [FORMATS[number] in formats for number in format_numbers(values)]
            if np.mean([value in place.values for value in values] if is_enum else known) < NEARLY_ALL:
                return False
            return is_enum or self._lie_where_usual(list(map(len, values)), path, Aspect.LENGTH)
        return kinds == {"boolean"}

    def _lie_where_usual(self, values: list[Any], path: Path, aspect: Aspect) -> bool:
        if not (usual := self._usual.quantiles(path, aspect, 0, 0.05, 0.95, 1)):
            return False
        least, low, high, most = usual
        places = bins.bins_of(np.array(values, float))
        within = (places >= least - 1) & (places <= most + 1)
        return bool(within.mean() >= NEARLY_ALL and low <= np.median(places) <= high)


def _move(scope: Path, source: Keys, target: Keys) -> Step:
    return Step("move", (*scope, *source), ("to", field_name((*scope, *target))))


def _values(holders: list[Any], keys: Keys) -> list[Any]:
    return [value for holder in holders for value in values_at(holder, keys)]


def _strangers(value: Any, shape: Shape | None, keys: Keys = ()) -> Iterator[Keys]:
    """The members that the shape does not know, and those within them."""
    for key, item in value.items() if type(value) is dict and len(keys) < DEEPEST else ():
        if shape and shape.names_data(key):
            continue
        known = shape.fields.get(key) if shape else None
        if known is None:
            yield (*keys, key)
        yield from _strangers(item, known, (*keys, key))


def _is_mostly(value: Any, fields: dict[str, Shape]) -> bool:
    """Whether it is an object, and most of its keys are among these fields."""
    known = set(map(folded, fields))
    return type(value) is dict and 2 * sum(folded(key) in known for key in value) > len(value)


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}


def _are_variants(first: str, second: str) -> bool:
    """Such as `price_usd` and `price_eur`, or `created_at` and `updated_at`: alike, but not one thing."""
    one, other = _words(first), _words(second)
    return bool(one & other and one - other and other - one)
