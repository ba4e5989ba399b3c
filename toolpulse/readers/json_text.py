"""JSON that is quoted as a string, or stands in prose or a code fence."""

import json
import re
from collections.abc import Iterator
from typing import Final

from toolpulse.calls import Parsed
from toolpulse.decode.content.jsontext import parse_json
from toolpulse.readers.interfaces import SHORT_PROSE, Reader, Text, check_length

LONGEST: Final = 1_000_000
MOST_ATTEMPTS: Final = 16
FALSE_START: Final = 24  # characters; JSON that fails later than this is broken, and no part of it counts

_OPENING = re.compile(r'\{\s{0,80}["}]|\[\s{0,80}[-\d"{\[\]]')
_LINE_END = re.compile(r"[ \t.]{0,8}(?:\n|\Z)")
_find_end = json.JSONDecoder().raw_decode


def _read_quoted(text: Text) -> Parsed | None:
    whole = text.whole.strip()
    if not _OPENING.match(whole) or whole[-1] not in "]}":
        return None
    check_length(whole, LONGEST)
    try:
        return Parsed(parse_json(whole))
    except ValueError:
        return None


def _read_embedded(text: Text) -> Parsed | None:
    whole = text.whole.strip()
    start, end = max(_spans(whole), key=lambda span: span[1] - span[0], default=(0, 0))
    if end - start in (0, len(whole)):
        return None
    value, prose = parse_json(whole[start:end]), len(whole) - (end - start)
    before = whole[:start].rstrip(" \t")
    ends_line = _LINE_END.match(whole, end) is not None
    own_lines = ends_line and (not before or before.endswith("\n"))
    has_keys = "{" in whole[start:end] and '":' in whole[start:end]
    if not (own_lines or has_keys or (ends_line and before.endswith(":"))):
        return None  # such as the citation [1]
    stands_out = own_lines or "\n" not in whole
    return Parsed(value, sure=prose <= end - start or (stands_out and prose <= SHORT_PROSE))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    position = 0
    for _ in range(MOST_ATTEMPTS):
        if (opening := _OPENING.search(text, position)) is None:
            return
        start = opening.start()
        if start <= SHORT_PROSE:
            check_length(text, LONGEST)
        elif len(text) > LONGEST:
            return
        try:
            _, position = _find_end(text, start)
        except json.JSONDecodeError as error:
            if error.pos - start > FALSE_START or text[start + 1] in '{"':
                return
            position = max(error.pos, start + 1)
        else:
            yield start, position


QUOTED_JSON: Final = Reader("quoted_json", "JSON in a string", _read_quoted, typed=True)
JSON_IN_TEXT: Final = Reader("json_in_text", "JSON in text", _read_embedded, typed=True)
