"""Types for the formats that have none, in which every value is text."""

import re
from collections import defaultdict
from typing import Any, Final

# A leading zero or many digits make an identifier, whose size means nothing.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(\.[0-9]{1,20}(?:[eE][+-][0-9]{1,2})?|[eE]-[0-9]{2})?")
_WORDS: Final[dict[str, bool | None]] = {
    spelling: value
    for word, value in (("true", True), ("false", False), ("null", None), ("", None))
    for spelling in (word, word.title(), word.upper())
}


def scalar(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    return _WORDS.get(text, text)


def with_types(value: Any) -> Any:
    """The value, changed in place. A field that is mostly words stays text, as with a title "1984"."""
    _type_field([([value], 0)])
    return value


def _type_field(places: list[tuple[Any, Any]]) -> None:
    """`places` are the containers and keys of all the values of one field."""
    leaves = []
    below: dict[str | None, list[tuple[Any, Any]]] = defaultdict(list)
    for holder, key in places:
        value = holder[key]
        if type(value) is str:
            leaves.append((holder, key, scalar(value)))
        elif type(value) is dict:
            for name in value:
                below[name].append((value, name))
        elif type(value) is list:
            below[None] += [(value, index) for index in range(len(value))]
    kinds = [type(value) is str for _, _, value in leaves if value is not None]
    words = 2 * sum(kinds) >= len(kinds)
    for holder, key, value in leaves:
        if value is None or not words:
            holder[key] = value
    for field in below.values():
        _type_field(field)


def records(header: list[str], rows: list[list[str]]) -> list[dict[str, str]]:
    """A table's rows as objects. A column with no name of its own is named by its place."""
    names: dict[str, None] = {}
    for place, name in enumerate(header, start=1):
        names[name if name and name not in names else f"{name or 'column'} {place}"] = None
    return [dict(zip(names, row, strict=False)) for row in rows]
