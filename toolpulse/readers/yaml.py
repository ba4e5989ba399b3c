"""YAML in block style. It is built from the parser's events, so no tag or alias is ever followed."""

import re
from collections.abc import Iterator
from typing import Any, Final

import yaml

from toolpulse.calls import Parsed
from toolpulse.decode.content.jsontext import MAX_DEPTH
from toolpulse.readers.cells import scalar
from toolpulse.readers.interfaces import Reader, RefusedError, Text, check_length

LONGEST: Final = 250_000

_LOADER: Final = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_OPENING = re.compile(
    r"""(?:(?:#[^\n]*|---|%YAML[^\n]*)?\n){0,50}+ {0,8}(?:- +)?["']?\w[^\n:]{0,60}:(?:\s|$)"""
)
_IDENTIFIER = re.compile(r"[a-z_$][\w.$/-]*")


def _read(text: Text) -> Parsed | None:
    if not _OPENING.match(text.body):
        return None
    events = yaml.parse(text.body[:LONGEST], _LOADER)
    unsafe: set[str] = set()
    try:
        documents = [_value(next(events), events, 0, unsafe) for e in events if _starts_document(e)]
    except yaml.YAMLError:
        return None
    value = documents[0] if len(documents) == 1 else documents
    keys = list(_keys(value))
    if len(keys) < 2 and not (keys and _depth(value) > 1):
        return None  # such as "Error: no access"
    # Labelled lines and Markdown's lists are often valid YAML by chance, and then the next answer isn't.
    identifiers = 2 * sum(_IDENTIFIER.fullmatch(key) is not None for key in keys) > len(keys)
    nested = _depth(value) > (1 if identifiers else 2) and 2 * sum(" " in key for key in keys) < len(keys)
    sure = len(keys) > 1 and (nested or text.body.startswith(("---", "%YAML")))
    if unsafe and not (sure or identifiers):
        return None
    if unsafe:
        raise RefusedError(min(unsafe))
    check_length(text.body, LONGEST)
    return Parsed(value, sure)


def _starts_document(event: yaml.Event) -> bool:
    return isinstance(event, yaml.DocumentStartEvent)


def _value(event: Any, events: Iterator[yaml.Event], depth: int, unsafe: set[str]) -> Any:
    if depth > MAX_DEPTH:
        raise RefusedError("too_deep")
    if isinstance(event, yaml.AliasEvent):
        unsafe.add("yaml_alias")
        return None
    if event.tag:
        unsafe.add("yaml_tag")
    if isinstance(event, yaml.ScalarEvent):
        return event.value if event.style else None if event.value == "~" else scalar(event.value)
    items = []
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        items.append(_value(inner, events, depth + 1, unsafe))
    if isinstance(event, yaml.SequenceStartEvent):
        return items
    return {str(key): item for key, item in zip(items[::2], items[1::2], strict=True)}


def _children(value: Any) -> list[Any]:
    return list(value.values()) if type(value) is dict else value if type(value) is list else []


def _keys(value: Any) -> Iterator[str]:
    yield from value if type(value) is dict else ()
    for child in _children(value):
        yield from _keys(child)


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, _children(value)), default=0) if type(value) in (dict, list) else 0


YAML: Final = Reader("yaml", "YAML", _read, typed=True)
