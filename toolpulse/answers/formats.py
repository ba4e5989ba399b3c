"""What kind of text a string holds."""

import re
from calendar import month_abbr, month_name
from collections.abc import Iterable
from operator import attrgetter
from typing import Final

from toolpulse.redact import looks_secret, scrub_text

_CLOCK = r"\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?"
# In order of trial. Each reads no more of a long string than its start.
_PATTERNS: Final = {
    "url": r"(?:https?|wss?|s?ftp|s3|gs|file)://",
    "datetime": rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK} ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)\Z",
    "datetime without zone": rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}\Z",
    "date": r"\d{4}-\d\d-\d\d\Z",
    "local date": r"(?:\d\d?/\d\d?/\d\d(?:\d\d)?|\d\d?[.-]\d\d?[.-]\d{4}|\d{4}/\d\d?/\d\d?)(?:\Z|,? \d\d?:)",
    "mail date": r"[MTWFS][a-u]{2}, \d\d? [A-S][a-y]{2} \d{4} \d",
    "uuid": r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\Z",
    "number": r"-?\d{1,24}(?:\.\d+(?:[eE][+-]?\d{1,3})?)?\Z",
    "email": r"[\w.+'-]{1,64}+@[\w-]+(?:\.[\w-]+)+\Z",
    "json": r'\s{0,8}(?:\{\s*["}]|\[\s*(?:[{\["\]]|-?[\d.]+\s*(?:,|\]\Z)))',
    "html": r"\s{0,64}<(?i:!doctype html|html|head|body)",
    "empty": r"\Z",
    "text": "",
}
FORMATS: Final = ("", *_PATTERNS)  # by group number
PROSE: Final = ("text", "html", "json")  # the formats whose length means something
# A month outlasts the baseline, so its turn can't be learned from the traffic.
MONTHS: Final = frozenset(name.casefold() for name in (*month_name[1:], *month_abbr[1:]))

_match = re.compile("|".join(f"({pattern})" for pattern in _PATTERNS.values())).match
_group_number = attrgetter("lastindex")

# For many strings joined into one, each after a NUL: a search for any that has another format.
_JOINED = {name: pattern.replace(r"\Z", r"(?![^\0])") for name, pattern in _PATTERNS.items()}
_NOT_TEXT = "|".join(pattern for name, pattern in _JOINED.items() if name != "text")
_OTHER_THAN: Final = {name: re.compile(rf"\0(?!{pattern})") for name, pattern in _JOINED.items()} | {
    "text": re.compile(rf"\0(?![A-Za-z]++[ \0])(?:{_NOT_TEXT})")
}
LONGEST_JOINED: Final = 200  # characters a string, on average; longer ones are quicker to test one by one

_WORDLIKE = re.compile(r"(?=.*[^\W\d])\w[\w .,/+()&'-]{0,47}|")
_SERIAL = re.compile(r"\d{4}|\d\.\d+\.\d|^v?\d+\.\d|\b(?=[a-f]*\d)[0-9a-f]{7,}\b", re.IGNORECASE)
_HTML = re.compile(r"\s{0,64}<(?i:!doctype html|html|head|body)")


def format_numbers(strings: Iterable[str]) -> list[int]:
    """Each string's index in FORMATS."""
    return list(map(_group_number, map(_match, strings)))


def shared_format(strings: list[str]) -> str | None:
    """The format, if all the strings have the same one. Several times quicker than asking of each."""
    name, joined = FORMATS[format_numbers(strings[:1])[0]], "\0" + "\0".join(strings)
    return None if _OTHER_THAN[name].search(joined) or joined.count("\0") > len(strings) else name


def could_be_enum_value(text: str) -> bool:
    """Short words may be. Versions, hashes, ids, dates and anything secret are not."""
    return (
        _WORDLIKE.fullmatch(text) is not None
        and _SERIAL.search(text) is None
        and not looks_secret(text)
        and scrub_text(text) == text
    )


def is_html(answer: str) -> bool:
    return _HTML.match(answer) is not None
