"""JSON as tools really write it, with a bound on its depth."""

import json
import re
from gc import get_referents
from typing import Any, Final

import msgspec

from toolpulse.redact import valid_text

MAX_DEPTH: Final = 64
# Deep enough that a body cut here is still over the limit inside any envelope.
_CUT_DEPTH: Final = 2 * MAX_DEPTH

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_decode = msgspec.json.Decoder().decode


def parse_json(text: str) -> Any:
    """The value of JSON text, which may hold Python's NaN and lone surrogates. Raises ValueError.

    Nesting too deep to parse is cut short, to a depth that `too_deep` still refuses.
    """
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        pass
    try:
        value = json.loads(text)
        if _SURROGATE_ESCAPE.search(text) or not text.isascii():
            value = json.loads(valid_text(json.dumps(value, ensure_ascii=False)))
    except RecursionError:
        return parse_json(_cut_nesting(text))
    return value


def too_deep(value: Any) -> bool:
    """Whether objects and arrays nest more than MAX_DEPTH levels."""
    level = [value] if type(value) in (dict, list) else []
    for _ in range(MAX_DEPTH):
        if not (level := get_referents(*level)):  # their members, ten times as fast as a loop finds them
            return False
    return any(type(member) in (dict, list) for member in level)


def _cut_nesting(text: str) -> str:
    pieces, depth, kept_from = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in "[{":
            depth += 1
            if depth == _CUT_DEPTH:
                pieces.append(text[kept_from : token.start()] + "[]")
        elif token[0] in "]}":
            if depth == _CUT_DEPTH:
                kept_from = token.end()
            depth -= 1
    if depth or not pieces:
        raise ValueError("brackets are not closed")
    return "".join([*pieces, text[kept_from:]])
