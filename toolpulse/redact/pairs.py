"""Secrets whose name stands beside them, as in {"label": "password", "value": "…"} or ["--token", "…"]."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, Final, Literal, NamedTuple

from toolpulse.redact.names import MAX_KEY_TEXT, is_secret_key, names_secret, stems_in, words_of
from toolpulse.redact.passwords import password_spans

MOST_ARGUMENTS: Final = 200
MOST_ROWS: Final = 16  # more than an example shows
FEW_TEXTS: Final = 4
MANY_KEYS: Final = 200
REMEMBERED_LENGTH: Final = 1500  # of all the keys of an object

# A "name" speaks for all of its object but the "details". A "hint" speaks only for a "value".
Role = Literal["name", "hint", "value", "detail", "other"]

_ROLE_WORDS: Final[dict[Role, str]] = {
    "name": "name key header field param parameter label",
    "hint": "k n id type kind title path attr attribute property prop var variable env setting option claim "
    "column tag prompt question purpose",
    "value": "value values val v text content contents data string str default current old new before after "
    "from to answer input",
    "detail": "status state category scope source in location code reason message description error rule "
    "operator op format version at date time count required group role level severity",
}
_ROLES: Final = {word: role for role, words in _ROLE_WORDS.items() for word in words.split()}
_HEADERS: Final = frozenset({"columns", "cols", "fields", "header", "headers", "column_names", "columnNames"})
_NAMING: Final = ("name", "hint")
_QUOTED = r"""(?:\\"(?:[^\\]|\\[^"])*+(?:\\")?|"(?:[^"\\]|\\.)*+"?|'[^']*+'?)"""
_MEMBER = re.compile(
    rf"""(?<![\w-])([A-Za-z_]\w{{0,40}}+)\\?["']? ?[:=] ?({_QUOTED}|[^\s,;&{{}}()\[\]<>]++)"""
)
_RECORD = re.compile(r"[^{}<>\n]+")


@lru_cache(maxsize=4096)
def role_of(key: str) -> Role:
    """Goes by the last word, so that `ParameterKey` is a name and `string_value` a value."""
    words = words_of(key[-MAX_KEY_TEXT:])
    return _ROLES.get(words[-1], "other") if words else "other"


def secret_members(members: Mapping[str, Any]) -> Collection[str]:
    """The keys of an object whose values another of its members calls secret."""
    return _paired(members, _about(tuple(members)).naming)


def secret_keys(members: Mapping[str, Any]) -> Collection[str]:
    """Those, and the keys that are secret names themselves."""
    secret, naming = _about(tuple(members))
    return secret.union(paired) if naming and (paired := _paired(members, naming)) else secret


def _paired(members: Mapping[str, Any], naming: Sequence[str]) -> Collection[str]:
    names = [key for key in naming if names_secret(members[key])]
    return hidden_by(names, members) if names else ()


class _Keys(NamedTuple):
    secret: frozenset[str]
    naming: list[str]


def _about(keys: tuple[str, ...]) -> _Keys:
    """Most objects have the same keys as many others."""
    return (_remembered_keys if sum(map(len, keys)) <= REMEMBERED_LENGTH else _keys)(keys)


def _keys(keys: tuple[str, ...]) -> _Keys:
    return _Keys(frozenset(filter(is_secret_key, keys)), naming_keys(keys))


_remembered_keys = lru_cache(maxsize=1024)(_keys)


def hidden_by(names: Collection[str], keys: Iterable[str]) -> list[str]:
    """Which keys hold secrets, in an object whose members `names` have secret names for values."""
    hidden = ("value", "other") if any(role_of(name) == "name" for name in names) else ("value",)
    return [key for key in keys if role_of(key) in hidden]


def naming_keys(keys: Collection[str]) -> list[str]:
    """Those that could call another secret."""
    roles = set(map(role_of, keys))
    naming = _NAMING if "value" in roles else ("name",) if "other" in roles else ()
    return [key for key in keys if role_of(key) in naming]


def secret_items(items: Sequence[Any]) -> Collection[int]:
    """The places in an array that follow a secret name, or hold the password of a command line."""
    if str not in set(map(type, items)):
        return ()
    places = {
        place
        for place, name in enumerate(items[:-1], 1)
        if names_secret(name) and "=" not in name and not str(items[place]).startswith("--")
    }
    words = items[:MOST_ARGUMENTS]
    if all(type(word) is str for word in words) and any(word.startswith("-") for word in words):
        # The program's name may lie elsewhere, as in {"command": "mysql", "args": ["-uroot", "-p…"]}.
        line = "mysql " if words[0].startswith("-") and any(word[:2] == "-u" for word in words) else ""
        spans, start = password_spans(line + " ".join(words)), len(line)
        for place, word in enumerate(words):
            if any(first < start + len(word) and start < end for first, end in spans):
                places.add(place)
            start += len(word) + 1
    return places


def secret_cells(members: Mapping[str, Any]) -> Iterator[Any]:
    """The first cells below secret names, in a table such as {"columns": ["password"], "rows": [["…"]]}."""
    for header in (members[key] for key in members.keys() & _HEADERS if type(members[key]) is list):
        names = (column.get("name") if type(column) is dict else column for column in header)
        if places := [place for place, name in enumerate(names) if names_secret(name)]:
            tables = (each for each in members.values() if type(each) is list and each is not header)
            rows = (row for table in tables for row in table[:MOST_ROWS])
            alike = (row for row in rows if type(row) is list and len(row) == len(header))
            yield from (row[place] for row in alike for place in places)


def paired_spans(text: str) -> list[tuple[int, int]]:
    """Where text spells out such an object: as JSON, a Python literal, a tag's attributes or `a=b` pairs."""
    spans = []
    members = list(_MEMBER.finditer(text)) if ("=" in text or ":" in text) and stems_in(text) else []
    for place, name in enumerate(members):
        if role_of(name[1]) in _NAMING and names_secret(name[2].strip("\\\"'")):
            for side in (members[place + 1 : place + 4], members[max(0, place - 3) : place][::-1]):
                value = next((member for member in side if role_of(member[1]) == "value"), None)
                first, second = sorted((name, value or name), key=lambda member: member.start())
                if value and _RECORD.fullmatch(text, first.end(), second.start()):
                    spans.append(value.span(2))
                    break
    return sorted(spans)


def objects_without_secrets(
    objects: list[dict[str, Any]], keys: Collection[str], hide: Callable[[str], str]
) -> list[dict[str, Any]]:
    """Many like objects at once, which have these keys between them. The originals stay as they are."""
    if len(keys) > MANY_KEYS and not _any_names_secret(chain.from_iterable(map(dict.values, objects))):
        return objects  # maps, whose keys are each new, and slow to judge
    if not any(_any_names_secret(map(dict.get, objects, repeat(key))) for key in naming_keys(keys)):
        return objects
    return [
        entry | {key: _hidden(entry[key], hide) for key in secret}
        if (secret := secret_members(entry))
        else entry
        for entry in objects
    ]


def arrays_without_secrets(arrays: list[list[Any]], hide: Callable[[str], str]) -> list[list[Any]]:
    if not (worded := [array for array in arrays if len(array) > 1 and type(array[0]) is str]):
        return arrays
    texts = _texts(chain.from_iterable(worded))
    if not any(text.startswith("-") for text in texts) and not _any_names_secret(texts):
        return arrays
    return [
        [_hidden(item, hide) if place in secret else item for place, item in enumerate(array)]
        if (secret := secret_items(array))
        else array
        for array in arrays
    ]


def _texts(values: Iterable[Any]) -> set[str]:
    return {value for value in values if type(value) is str and len(value) <= MAX_KEY_TEXT}


def _any_names_secret(values: Iterable[Any]) -> bool:
    texts = _texts(values)
    if len(texts) <= FEW_TEXTS:
        return any(map(names_secret, texts))
    stems = stems_in("\0".join(texts))
    return any(stem in text.lower() and names_secret(text) for stem in stems for text in texts)


def _hidden(value: Any, hide: Callable[[str], str]) -> Any:
    if type(value) is dict:
        return {key: _hidden(item, hide) for key, item in value.items()}
    if type(value) is list:
        return [_hidden(item, hide) for item in value]
    return hide(value) if type(value) is str else value
