"""Paths to one value in an answer, and the `{{name}}` slots of a request."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Final

from toolpulse.calls import UNKNOWN

_STEP: Final = re.compile(r'\.([^.\[\]"]+)|\[(-?\d{1,9}|"[^"\\]*")\]')
_SLOT: Final = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def steps(path: str) -> list[str | int]:
    """Of `choices[0].text`, `messages[-1]["a.b"]`, or `$` for the whole. Raises ValueError."""
    rest = re.sub(r"^\$(?=$|[.\[])", "", path)
    rest = rest if rest[:1] in ("", ".", "[") else f".{rest}"
    if _STEP.sub("", rest):
        raise ValueError("should be a path such as reply.text or messages[-1].content")
    return [key or json.loads(re.sub(r"^(-?)0+(?=\d)", r"\1", index)) for key, index in _STEP.findall(rest)]


def value_at(value: Any, path: str) -> Any:
    """UNKNOWN if it is not there."""
    for step in steps(path):
        fits = isinstance(value, list if isinstance(step, int) else dict)
        try:
            value = value[step] if fits else UNKNOWN
        except LookupError:
            return UNKNOWN
    return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def slots_in(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield from _SLOT.findall(template)
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from slots_in(item)


def fill_text(template: str, values: Mapping[str, Any], escape: Callable[[str], str] = str) -> str:
    return _SLOT.sub(lambda slot: escape(as_text(values[slot[1]])), template)


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """A slot that stands alone takes its value's type."""
    if isinstance(template, dict):
        return {key: fill(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, values) for item in template]
    if not isinstance(template, str):
        return template
    return values[alone[1]] if (alone := _SLOT.fullmatch(template)) else fill_text(template, values)
