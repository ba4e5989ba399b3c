"""What a reader is given, and what it must offer."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final

from toolpulse.calls import Parsed
from toolpulse.decode.content.jsontext import parse_json

SHORT_PROSE: Final = 600  # characters that may stand around data of any size

_FENCE = re.compile(r"^ {0,3}(?:```|~~~)[^`\n]{0,40}$", re.MULTILINE)
_HEADING = re.compile(r"^#{1,6} ", re.MULTILINE)


class RefusedError(Exception):
    """The text may be in the reader's format, but is not safe to read. `reason` becomes a metric's label."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Text:
    """An answer, less what says nothing of its format."""

    def __init__(self, answer: str) -> None:
        self.whole = _unquoted(answer.removeprefix("\ufeff")).replace("\r\n", "\n").strip("\n")

    @cached_property
    def body(self) -> str:
        """What stands in the code fence, if the text is mainly one fence. Otherwise all of it."""
        whole = self.whole
        fences = list(_FENCE.finditer(whole)) if "```" in whole or "~~~" in whole else []
        if len(fences) != 2:
            return whole
        inside = whole[fences[0].end() : fences[1].start()].strip("\n")
        outside = whole[: fences[0].start()] + whole[fences[1].end() :]
        mainly = len(outside) <= max(SHORT_PROSE, len(inside)) and len(_HEADING.findall(outside)) < 2
        return inside if mainly else whole


def _unquoted(text: str) -> str:
    if text.startswith('"') and text.rstrip().endswith('"'):
        try:
            return str(parse_json(text))
        except ValueError:
            pass
    return text


def check_length(text: str, longest: int) -> None:
    """A reader calls this once the text looks like its format, and before it parses."""
    if len(text) > longest:
        raise RefusedError("too_large")


@dataclass(frozen=True)
class Reader:
    name: str  # in settings, pins and stored rows
    title: str  # in a sentence
    read: Callable[[Text], Parsed | None]  # None for a text in another format
    typed: bool = False  # the format itself tells numbers from text, and lists from objects
    ordered: bool = False  # callers may take its columns by their position
    names_are_prose: bool = False  # its keys are words of the text, which `shape_only` must not store
    # For a format in which one item doesn't show that it is a list: the places where a value has lists,
    # and the value with a list at each such place.
    lists_in: Callable[[Any], set[str]] | None = None
    with_lists: Callable[[Any, list[str]], Any] | None = None
    results: Callable[[Any], Any] | None = None  # the value without the containers that only describe it
