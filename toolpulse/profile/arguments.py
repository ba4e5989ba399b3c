"""A call's arguments as one flat map, whether they came in its body, its query or its path."""

import re
from hashlib import blake2b
from typing import Any, Final
from urllib.parse import unquote

from toolpulse.calls import Call
from toolpulse.paths import FIRST_COLUMN, ITEM, Path, is_data_key, render
from toolpulse.profile.vocabulary import Vocabulary
from toolpulse.redact import is_secret_key, names_secret

MOST_ARGUMENTS: Final = 24
DEEPEST: Final = 3
NOT_GIVEN: Final = "(not given)"

_SEGMENT = re.compile(r"/\d+")
_EXTENSION = re.compile(r"\.[a-z]{2,7}\Z")


def arguments_of(call: Call) -> dict[Path, Any]:
    """Scalars, and lists of them, without the secrets. The second segment of the URL's path is under "/2"."""
    found: dict[Path, Any] = {}
    if type(call.request) is list:  # by position
        _gather(
            {FIRST_COLUMN + at: value for at, value in enumerate(call.request[:MOST_ARGUMENTS])}, (), found
        )
    elif type(call.request) is dict:
        _gather(call.request, (), found)
    if call.url:
        for place, segment in enumerate(call.url.partition("?")[0].split("/")[3:MOST_ARGUMENTS], start=1):
            if segment:
                found[f"/{place}",] = _EXTENSION.sub("", unquote(segment))
    return found


def _gather(members: dict[Any, Any], parent: Path, found: dict[Path, Any]) -> None:
    if parent or "value" in members:
        for value in members.values():
            if type(value) is str and len(value) < 40 and names_secret(value):
                return  # as in {"name": "password", "value": "…"}
    for key, value in members.items():
        if len(found) >= MOST_ARGUMENTS:
            return
        if value is None or (type(key) is str and (is_data_key(key) or is_secret_key(key))):
            continue
        if type(value) is dict:
            if len(parent) + 1 < DEEPEST:
                _gather(value, (*parent, key), found)
        elif type(value) is not list or (value and type(value[0]) not in (dict, list)):
            found[*parent, key] = value


def path_segment(call: Call, argument: Path) -> str | None:
    segments, place = (call.url or "").partition("?")[0].split("/"), int(str(argument[0])[1:]) + 2
    return unquote(segments[place]) if place < len(segments) else None


def is_in_url(argument: Path) -> bool:
    return len(argument) == 1 and _SEGMENT.fullmatch(str(argument[0])) is not None


def may_be_named(argument: Path, vocabulary: Vocabulary) -> bool:
    """Not if its name is a key of a map, and so is data."""
    field = vocabulary.root("request")
    for segment in () if is_in_url(argument) else argument:
        if (child := field.children.get(segment if isinstance(segment, str) else ITEM)) is None:
            return False
        field = child
    return not field.secret and not field.masked


def argument_name(argument: Path, noun: str = "the argument ") -> str:
    return (
        f"part {str(argument[0])[1:]} of the path" if is_in_url(argument) else f"{noun}`{render(argument)}`"
    )


def spelled(value: Any) -> str:
    """As JSON or a query would."""
    return NOT_GIVEN if value is None else str(value).lower() if type(value) is bool else str(value)


def hashed(value: str) -> str:
    """As enum values are, where they must not be read."""
    return f"#{blake2b(value.encode(errors='replace'), digest_size=3).hexdigest()}"
