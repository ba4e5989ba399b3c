"""Decides which keys of an object are fields, and which are data."""

from typing import Any, Final, NamedTuple

from toolpulse.paths import is_data_key
from toolpulse.profile.arrays import Array
from toolpulse.profile.vocabulary import Aspect, Field, Vocabulary

MOST_PLAIN_KEYS: Final = 32  # an object that has shown no more keys than this is never a map
TURNOVER: Final = 4  # a map shows this many times more keys than it ever holds at once
WIDEST_OBJECT: Final = 256


class Admission(NamedTuple):
    births: dict[str, int]  # each new field's first object
    fold: int  # the first object whose optional keys are data
    retired: dict[str, Field]


def admit(
    vocabulary: Vocabulary, field: Field, objects: list[dict[str, Any]], times: Array, max_fields: int
) -> Admission:
    """Learn the new keys in the order they came, so that the result doesn't depend on batching."""
    births: dict[str, int] = {}
    seen_before = "object" in field.signals[Aspect.TYPE].cells or (not field.path and field.widest > 0)
    named = {key for key in field.children if isinstance(key, str)}
    for position, entry in enumerate(objects):
        if len(entry) > field.widest:
            field.widest = len(entry)
            vocabulary.version += 1
        if named.issuperset(entry):
            continue
        new = [key for key in entry if key not in named and not is_data_key(key)]
        if new and _is_map(entry, len(named) + len(new), field.widest):
            field.folded = True
            vocabulary.version += 1
            children = {key: field.children[key] for key in named}
            retired = {
                key: child
                for key, child in children.items()
                if child.optional or not all(key in earlier for earlier in objects[: position + 1])
            }
            return Admission(births, position, retired)
        for key in new[: max(0, max_fields - vocabulary.live_fields)]:
            child = vocabulary.add_field(field, key, float(times[position]))
            child.optional = position > 0 or seen_before
            # Lists of headers or variables keep their secrets under an innocent key.
            child.masked |= key.lower() == "value" and any(k.lower() in ("name", "key") for k in entry)
            births[key] = position
        named.update(births)
    return Admission(births, len(objects), {})


def _is_map(entry: dict[str, Any], distinct: int, widest: int) -> bool:
    if distinct <= MOST_PLAIN_KEYS:
        return False
    return distinct > TURNOVER * widest or len(entry) > WIDEST_OBJECT or _holds_like_records(entry)


def _holds_like_records(entry: dict[str, Any]) -> bool:
    if len(entry) <= MOST_PLAIN_KEYS // 2 or any(type(value) is not dict for value in entry.values()):
        return False
    return len({frozenset(value) for value in entry.values()}) <= len(entry) // 8
