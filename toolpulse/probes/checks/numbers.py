"""Finds numbers in prose, as English writes them: 1,200,000, $1.2M, 1.2 million, -3.5e2."""

import math
import re
from typing import Final

SCALES: Final = {"k": 1e3, "thousand": 1e3, "m": 1e6, "mm": 1e6, "million": 1e6}
SCALES.update({"b": 1e9, "bn": 1e9, "billion": 1e9, "trillion": 1e12})

# A lone lower-case m is more often metres or minutes, unless it follows a currency's sign.
_NUMBER: Final = re.compile(
    r"""
    (?P<sign>(?<![\w)%])[-−])? (?P<currency>[$€£¥])? (?<![\w.])
    (?P<digits>(?:\d{1,3}(?:[,\u202f\u00a0]\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:[eE][-+]?\d{1,2})?|\.\d+)
    (?:\s?(?P<scale>(?i:thousand|[mb]illion|trillion|bn)|(?(currency)(?i:k|mm?|b)|(?<!\s)(?:[kKMB])))\b)?
    """,
    re.VERBOSE,
)


def numbers_in(text: str) -> list[float]:
    return [value for value in map(_value, _NUMBER.finditer(text)) if math.isfinite(value)]


def whole_number(text: str) -> float | None:
    """The number that the text is, with nothing else in it."""
    found = _NUMBER.fullmatch(text.strip())
    return _value(found) if found and math.isfinite(_value(found)) else None


def _value(found: re.Match[str]) -> float:
    size = float(re.sub(r"[,\s]", "", found["digits"])) * SCALES.get((found["scale"] or "").lower(), 1)
    return -size if found["sign"] else size
