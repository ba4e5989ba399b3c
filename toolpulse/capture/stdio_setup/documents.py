"""Changes a server's command in JSON or TOML text, and leaves every other character as it is."""

import json
import re
import tomllib
from collections.abc import Iterator
from functools import cache
from typing import Any, Final, NamedTuple, Protocol

import tomlkit

Place = tuple[str, ...]  # the keys that lead to a server
Span = tuple[int, int]

_STRING: Final = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT: Final = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z))")
_LAST_COMMA: Final = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])")
_BETWEEN: Final = re.compile(r"[\s,:]*")
_DECODER: Final = json.JSONDecoder()


class Edit(NamedTuple):
    place: Place
    command: str
    dropped: int  # how many of the first arguments go
    added: list[str]  # in their place


class Syntax(Protocol):
    name: str

    def parse(self, text: str) -> Any:
        """Raises ValueError, with the line in its message."""

    def edited(self, text: str, edits: list[Edit]) -> str: ...


class Toml:
    name = "TOML"

    def parse(self, text: str) -> Any:
        return tomllib.loads(text)

    def edited(self, text: str, edits: list[Edit]) -> str:
        has_crlf = text.count("\r\n") == text.count("\n") > 0  # tomlkit ends the lines that it adds with LF
        document = tomlkit.parse(text.replace("\r\n", "\n") if has_crlf else text)
        for edit in edits:
            server: Any = document
            for key in edit.place:
                server = server[key]
            server["command"] = edit.command
            if "args" not in server:
                server["args"] = []
            for _ in range(edit.dropped):
                del server["args"][0]
            for word in reversed(edit.added):
                server["args"].insert(0, word)
        return document.as_string().replace("\n", "\r\n") if has_crlf else document.as_string()


class Json:
    """With comments and trailing commas, as editors allow."""

    name = "JSON"

    def parse(self, text: str) -> Any:
        return json.loads(_strict(text).rstrip() or "{}")

    def edited(self, text: str, edits: list[Edit]) -> str:
        strict, changes = _strict(text), []

        @cache
        def members(place: Place) -> dict[str, Span]:
            return _members(strict, members(place[:-1])[place[-1]][0] if place else strict.index("{"))

        for edit in edits:
            server = members(edit.place)
            changes += [(server["command"], _json(edit.command)), _arguments(text, strict, server, edit)]
        for (start, stop), replacement in sorted(changes, reverse=True):
            text = text[:start] + replacement + text[stop:]
        return text


def _strict(text: str) -> str:
    """Plain JSON in which everything is where it was, since comments and trailing commas became spaces."""
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda found: re.sub(r"[^\r\n]", " ", found[0]) if found[1] else found[0], text)
    return text


def _parts(strict: str, start: int) -> Iterator[Span]:
    """The items of the array that begins there, or the keys and values of the object in turn."""
    stop = start + 1
    while (gap := _BETWEEN.match(strict, stop)) and strict[gap.end()] not in "]}":
        stop = _DECODER.raw_decode(strict, gap.end())[1]
        yield gap.end(), stop


def _members(strict: str, start: int) -> dict[str, Span]:
    parts = list(_parts(strict, start))
    return {
        json.loads(strict[slice(*key)]): value for key, value in zip(parts[::2], parts[1::2], strict=True)
    }


def _arguments(text: str, strict: str, server: dict[str, Span], edit: Edit) -> tuple[Span, str]:
    added = ", ".join(map(_json, edit.added))
    if "args" not in server:
        stop = server["command"][1]
        return (stop, stop), f',{_line_start(text, stop)}"args": [{added}]'
    start, stop = server["args"]
    if strict[start] != "[":  # null
        return (start, stop), f"[{added}]"
    if not (items := list(_parts(strict, start))):
        return (start + 1, start + 1), added
    first = items[0][0]
    if edit.dropped == len(items):
        comma = re.compile(r"\s*,|").match(text, items[-1][1])
        return (first, comma.end() if comma else items[-1][1]), added
    gap = _line_start(text, first) if "\n" in text[start:first] else " "
    return (first, items[edit.dropped][0]), added and f"{added},{gap}"


def _line_start(text: str, position: int) -> str:
    """The line break and the indentation that came last before there."""
    before, newline, line = text[:position].rpartition("\n")
    if not newline or "{" in line.partition('"')[0] or '": {' in line:  # the whole server is on one line
        return " "
    return "\r" * before.endswith("\r") + newline + line.removesuffix(line.lstrip())


def _json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
