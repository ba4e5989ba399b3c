"""Paths to fields. A path is a tuple of segments, since keys may hold dots."""

import json
import re
from functools import lru_cache
from typing import Final

from toolpulse.redact import looks_secret

ITEM: Final = 0  # any item of an array
ANY_KEY: Final = 1  # any key that is data
FIRST_COLUMN: Final = 2  # this plus n is the item at index n of a positional row

Segment = str | int
Path = tuple[Segment, ...]

WHOLE_BODY: Final = "$"  # where files and settings need a name for it
LONGEST_KEY: Final = 80

_PLAIN_KEY = re.compile(r'(?!\$\Z)[^.\[\]*"`\x00-\x1f\x7f-\x9f]+')
_DATA_KEY = re.compile(
    r"""
      ^[\W_]*\d[\W\d_]*$          # numbers, dates, times
    | ^\d{4}-\d\d-\d\d
    | ^v?\d+\.\d+                 # versions
    | \d{5}
    | (?=[a-f]*\d)[0-9a-f]{16} | [0-9a-f]{8}-[0-9a-f]{4}-
    | \w@[\w-]+\.\w
    | ^\w+://
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_data_key(key: str) -> bool:
    """Whether a key is plainly a value, such as an id or a date, and so names no field."""
    return len(key) > LONGEST_KEY or _looks_like_data(key)


@lru_cache(maxsize=4096)
def _looks_like_data(key: str) -> bool:
    return _DATA_KEY.search(key) is not None or looks_secret(key)


def is_column(segment: Segment) -> bool:
    return isinstance(segment, int) and segment >= FIRST_COLUMN


@lru_cache(maxsize=16_384)
def render(path: Path) -> str | None:
    """`results[*].rank`, `prices.*.amount`, `rows[*][2]` or `headers["a.b"]`. The whole body is None."""
    return "".join(map(_render_segment, path)).removeprefix(".") or None


def _render_segment(segment: Segment) -> str:
    if isinstance(segment, int):
        return {ITEM: "[*]", ANY_KEY: ".*"}.get(segment) or f"[{segment - FIRST_COLUMN}]"
    return f".{segment}" if _PLAIN_KEY.fullmatch(segment) else f"[{json.dumps(segment)}]"


_SEGMENT = re.compile(r'\[(\*|[0-9]{1,4})\]|(\.\*)|\.([^.\[\]*"]+)|\[("(?:[^"\\]|\\.)*")\]')


def parse(field: str) -> Path:
    """The reverse of `render`, with "$" for the whole body. Raises ValueError for anything else."""
    if field == WHOLE_BODY:
        return ()
    text = field if field[:1] in ("", "[") else f".{field}"
    path: list[Segment] = []
    position = 0
    while position < len(text):
        found = _SEGMENT.match(text, position)
        if found is None:
            raise ValueError(f"{field!r} is not a field path such as results[*].rank or prices.*.amount")
        item, any_key, plain, quoted = found.groups()
        if item:
            path.append(ITEM if item == "*" else FIRST_COLUMN + int(item))
        else:
            path.append(ANY_KEY if any_key else plain or json.loads(quoted))
        position = found.end()
    return tuple(path)


def checked(field: str) -> str:
    parse(field)
    return field


def contains(outer: Path, inner: Path) -> bool:
    """Whether `inner` is `outer` or lies below it. On either side, `.*` is any key and `[*]` any column."""
    return len(outer) <= len(inner) and all(
        a == b or _stands_for(a, b) or _stands_for(b, a) for a, b in zip(outer, inner, strict=False)
    )


def _stands_for(wildcard: Segment, segment: Segment) -> bool:
    return (wildcard == ANY_KEY and isinstance(segment, str)) or (wildcard == ITEM and is_column(segment))
