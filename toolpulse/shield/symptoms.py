"""Tells whether one answer shows a break. It must never say so where the monitor would not."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, Final, TypedDict
from zlib import crc32

from toolpulse import paths
from toolpulse.answers.contents import contents, is_error_body
from toolpulse.answers.marks import marks
from toolpulse.answers.templates import Template, short_text, template
from toolpulse.shield.exact import NUMBERS
from toolpulse.shield.shapes import Misfit, Shape
from toolpulse.shield.steps import values_at

ANY_WORD: Final = -1  # in a reply's template
MARK: Final = "mark "
ERROR_BODY: Final = "error_body"
EMPTY: Final = "empty"

_DELIMITERS: Final = ",\t;|"
_LINES_LOOKED_AT: Final = 4
_DIGITS = re.compile(r"\d+")


class SymptomData(TypedDict, total=False):
    """One of the first five says what it is."""

    misfit: list[str]  # a field and its problem
    whole: str  # ERROR_BODY or EMPTY
    replies: list[list[int]]  # the templates of a text that took over
    features: list[list[str]]  # of a text: it has none of the first list, and all of the second
    between: tuple[str, float, float]  # a field, and the magnitudes between which its numbers lie
    # How many answers in a row must show it before one is blocked. Without this, it only calls for a repair.
    blocks_from: int


def features(text: str) -> set[str]:
    """A text's marks and layout, as hashes and punctuation. They tell formats apart without a parser."""
    found = {MARK + mark.hash for mark in marks(text)}
    if found or short_text(text) is None:
        found.add("content")
    lines = text.strip().split("\n", _LINES_LOOKED_AT)[:_LINES_LOOKED_AT]
    opening = lines[0][:1]
    found.add(f"opens {opening}" if opening.isascii() and not opening.isalnum() else "opens with a word")
    found.add(f"head {crc32(_DIGITS.sub('0', lines[0].rstrip()).encode(errors='replace')) & 0xFFFFFF:06x}")
    found.update(f"delimiter {each}" for each in _DELIMITERS if all(each in line for line in lines))
    return found


class Answer:
    """Works out each thing that a symptom asks about once. `arguments` gives those of the call."""

    def __init__(self, value: Any, shape: Shape, arguments: Callable[[], Any]) -> None:
        self.value, self._shape, self._arguments = value, shape, arguments
        self._is_error_body, self._contents = is_error_body(value), contents(value)

    @cached_property
    def misfits(self) -> set[Misfit]:
        """An error body or a blank answer says nothing of the shape, and a healthy tool gives some."""
        is_blank = self._contents.empty and not self._contents.path and self._contents.results is None
        return set() if self._is_error_body or is_blank else self._shape.misfits(self.value)

    @cached_property
    def whole(self) -> str | None:
        return ERROR_BODY if self._is_error_body else EMPTY if self._contents.empty else None

    @cached_property
    def template(self) -> Template:
        return template(text, self._arguments()) if (text := short_text(self.value)) else ()

    @cached_property
    def features(self) -> set[str] | None:
        return features(self.value) if type(self.value) is str and self.whole is None else None


class Symptom:
    def __init__(self, data: SymptomData) -> None:
        self._data, self.blocks_from = data, data.get("blocks_from")
        self.is_proof = "between" not in data  # healthy numbers may lie there too
        self.misfit = (paths.parse(data["misfit"][0]), data["misfit"][1]) if "misfit" in data else None

    def shows_in(self, answer: Answer) -> bool:
        data = self._data
        if self.misfit:
            return self.misfit in answer.misfits
        if "whole" in data:
            return answer.whole == data["whole"]
        if "replies" in data:
            return any(_is_reply(answer.template, reply) for reply in data["replies"])
        if "features" in data:
            (lacks, has), found = data["features"], answer.features
            return found is not None and found.isdisjoint(lacks) and found.issuperset(has)
        field, least, most = data["between"]
        return lies_between(answer.value, paths.parse(field), least, most)


def lies_between(body: Any, path: paths.Path, least: float, most: float) -> bool:
    sizes = magnitudes(body, path)
    return bool(sizes) and least <= min(sizes) and max(sizes) <= most


def magnitudes(body: Any, path: paths.Path) -> list[float]:
    """Without zeros, which are the same in any unit."""
    return [size for value in values_at(body, path) if type(value) in NUMBERS and (size := abs(float(value)))]


def _is_reply(words: Template, reply: list[int]) -> bool:
    return len(words) == len(reply) and all(b in (a, ANY_WORD) for a, b in zip(words, reply, strict=True))
