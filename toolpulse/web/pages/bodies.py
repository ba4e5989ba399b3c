"""Lays out an example body line by line, with the fields that changed marked.

Keys are sorted, so that two examples line up.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Final, NamedTuple

from toolpulse import paths

INDENT: Final = "  "


class Line(NamedTuple):
    text: str
    marked: bool


def lines(body: Any, changed: Sequence[paths.Path]) -> list[Line]:
    if isinstance(body, str) and body.strip():  # a text is shown as the agent read it
        return [Line(line, False) for line in body.splitlines()]
    return list(_lines(body, changed, (), "", ""))


def _lines(
    value: Any, changed: Sequence[paths.Path], path: paths.Path, key: str, comma: str
) -> Iterator[Line]:
    indent = INDENT * len(path)
    marked = any(len(each) == len(path) and paths.contains(each, path) for each in changed)
    if not value or not isinstance(value, dict | list):
        yield Line(f"{indent}{key}{_json(value)}{comma}", marked)
        return
    children: list[tuple[paths.Segment, str, Any]]
    if isinstance(value, dict):
        brackets, children = (
            "{}",
            [(name, f"{_json(name)}: ", child) for name, child in sorted(value.items())],
        )
    else:
        brackets, children = "[]", [(paths.FIRST_COLUMN + at, "", child) for at, child in enumerate(value)]
    yield Line(f"{indent}{key}{brackets[0]}", marked)
    for number, (segment, label, child) in enumerate(children, start=1):
        yield from _lines(child, changed, (*path, segment), label, "," * (number < len(children)))
    yield Line(f"{indent}{brackets[1]}{comma}", False)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
