"""Words what is wrong with a setting. Values are never quoted, since any of them may be a secret."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from toolpulse.config.annotations import inside, keys_of, model_of
from toolpulse.config.settings import Settings

Key = tuple[str | int, ...]

_WORDING = {
    "missing": "is required; add it",
    "model_type": "should be a table of settings, written as a [section]",
    "dict_type": "should be a table of settings, written as a [section]",
    "list_type": 'should be a list, such as ["a", "b"]',
    "tuple_type": 'should be a list, such as ["a", "b"]',
    "string_type": "should be text, in quotes",
    "path_type": "should be a path, in quotes",
    "int_parsing": "should be a whole number",
    "bool_parsing": "should be true or false",
}


class Layer(NamedTuple):
    """The settings that one source gave."""

    source: str
    values: dict[str, Any]


def explain(error: ValidationError, layers: Sequence[Layer]) -> str:
    """One line a problem: the source, the key and the fix."""
    lines: dict[str, None] = {}
    for detail in error.errors(include_url=False, include_input=False):
        key = _key(detail["loc"])
        source = _source(key, layers)
        lines[f"{source}: {_dotted(key)}: {_fix(key, detail)}" if key else _fix(key, detail)] = None
    return "\n".join(lines)


def _key(location: Key) -> Key:
    """Cuts off the names of union members and validators, which pydantic adds to a location."""
    annotation: Any = Settings
    for depth, part in enumerate(location):
        parent, annotation = annotation, inside(annotation, part)
        if annotation is None:
            return location[: depth + 1] if model_of(parent) else location[:depth]
    return location


def _dotted(key: Key) -> str:
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")
    return text if text.isprintable() else ascii(text)


def _source(key: Key, layers: Sequence[Layer]) -> str:
    """The strongest source among those that give the most of the key."""

    def reach(layer: Layer) -> int:
        value: Any = layer.values
        for depth, part in enumerate(key):
            try:
                value = value[part]
            except (LookupError, TypeError):
                return depth
        return len(key)

    return max(layers[::-1], key=reach).source


def _fix(key: Key, detail: ErrorDetails) -> str:
    if detail["type"] == "extra_forbidden":
        return f"unknown key; {_suggestion(key)}"
    message = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return _WORDING.get(detail["type"], message)


def _suggestion(key: Key) -> str:
    annotation: Any = Settings
    for part in key[:-1]:
        annotation = inside(annotation, part)
    known = list(keys_of(model_of(annotation) or Settings))
    name = str(key[-1]).lower().replace("-", "_")
    if close := difflib.get_close_matches(name, known, n=1, cutoff=0.7):
        return f"did you mean {_dotted((*key[:-1], close[0]))}?"
    if elsewhere := [_dotted(other) for other in _all_keys(Settings) if other[-1] == name]:
        return f"did you mean {' or '.join(elsewhere)}?"
    return f"the keys here are {', '.join(known)}"


def _all_keys(model: type[BaseModel]) -> Iterator[Key]:
    for name, annotation in keys_of(model).items():
        yield (name,)
        if section := model_of(annotation):
            yield from ((name, *key) for key in _all_keys(section))
