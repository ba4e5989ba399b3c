"""`Label: value` lines: an object, or a list of them where the labels repeat."""

import re
from collections import Counter
from itertools import islice
from typing import Any, Final

from toolpulse.calls import Parsed
from toolpulse.readers.cells import with_types
from toolpulse.readers.interfaces import Reader, Text, check_length

LONGEST: Final = 1_000_000
OPENING_LINES: Final = 6  # in which two labels must stand
RECORDS: Final = "$"

_LINE = re.compile(
    r"""[ \t]{0,12}(?:(?:[-*+•]|\d{1,4}[.)]|\[\d{1,4}\])[ \t]{1,4})?     # a bullet or a number
    (?:[^\w\s\x00-\x7f]{1,3}[ ])?                                        # an emoji
    (?:\*\*|__)?([^\W\d_][\w/'&.-]{0,39}(?:[ ][\w/'&.()%°\#-]{1,24}){0,4}?)(?:\*\*|__)?
    [ ]{0,24}(?::(?:\*\*|__)?(?:[ \t]+|$)|\uff1a(?:\*\*)?)""",
    re.VERBOSE,
)
_ITEM_NUMBER = re.compile(r" #?\d+$")  # as in "Result 3: …"
# A database's or an interpreter's message has labels too, and must not be learned as its tool's format.
_FAILURE = re.compile("(?:error|exception)$", re.IGNORECASE)
_FILLED_LINE = re.compile(r"[^\n]+")
_SEPARATOR = re.compile(r"\s*+(?:[-=*_─]{3,}+\s*+)?")


def label_of(line: str) -> tuple[str, str] | None:
    """The label and the value."""
    found = (":" in line or "\uff1a" in line) and _LINE.match(line)
    return (_ITEM_NUMBER.sub("", found[1]), line[found.end() :].strip()) if found else None


def labelled(lines: list[str]) -> list[dict[str, str]]:
    """The records in the lines. A line without a label continues the value above it."""
    found = list(map(label_of, lines))
    counts = Counter(entry[0] for entry in found if entry)
    # Labels within a value's free text are rarer than those of each record.
    most = max(counts.values(), default=0)
    repeated = [label for label, count in counts.items() if count > 1 and 2 * count >= most]
    regular = set(repeated) if len(repeated) > 1 else set()
    if regular and most > 2:
        found = [entry if entry and counts[entry[0]] > 1 else None for entry in found]
    records: list[dict[str, list[str]]] = [{}]
    value: list[str] = []
    after_gap = False
    for line, entry in zip(lines, found, strict=True):
        if entry is None and _SEPARATOR.fullmatch(line):
            after_gap = True
            continue
        if (
            entry
            and entry[0] in records[-1]
            and entry[0] in regular
            and (after_gap or entry[0] == repeated[0])
        ):
            records.append({})
        if entry and entry[0] not in records[-1]:
            value = records[-1][entry[0]] = [entry[1]]
        elif len(value) == 1 and value[0] and (after_gap or " " not in value[0]):
            value = []  # a title or a remark, which must not turn the number or the date above it into text
        else:
            value.append(line.strip())
        after_gap = False
    return [{label: "\n".join(parts).strip() for label, parts in record.items()} for record in records]


def _read(text: Text) -> Parsed | None:
    opening = (line[0] for line in islice(_FILLED_LINE.finditer(text.body), OPENING_LINES))
    labels = [entry[0] for entry in map(label_of, opening) if entry and entry[1]]
    if len(set(labels)) < 2:
        return None
    check_length(text.body, LONGEST)
    records = with_types(labelled(text.body.split("\n")))
    return Parsed(records if len(records) > 1 else records[0], sure=not _FAILURE.search(labels[0]))


def _with_lists(value: Any, lists: list[str]) -> Any:
    return [value] if RECORDS in lists and type(value) is dict else value


LABELS: Final = Reader(
    "labels",
    "labelled lines",
    _read,
    names_are_prose=True,
    lists_in=lambda value: {RECORDS} if type(value) is list else set(),
    with_lists=_with_lists,
)
