"""What the entries of every JSON recording need: parsing, a time and an id."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Final

import xxhash

from toolpulse.decode.content.jsontext import parse_json
from toolpulse.decode.files.source import MAX_ENTRY_CHARACTERS
from toolpulse.redact import excerpt

ID_LENGTH: Final = 24
MAX_QUOTED: Final = 60
LATEST_TIME: Final = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
# Epoch seconds stay under this for millennia, and epoch milliseconds passed it in 1973.
FINER_UNIT_FROM: Final = 1e11
FINER_UNITS: Final = 3  # milliseconds, microseconds and nanoseconds

_EPOCH_TEXT = re.compile(r"\d{9,19}(?:\.\d+)?")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d\d)[/.](\d\d)")
_NAMED_UTC = re.compile(r"(?: ?\+0000)? ?(?:UTC|GMT|Z)$", re.IGNORECASE)
_NAMED_MONTH = re.compile(
    r"(?:[A-Za-z]{3}, )?\d\d? [A-Za-z]{3} \d{4} \d\d:\d\d(?::\d\d)? (?:GMT|UTC|[+-]\d{4})"
)


class EntryError(ValueError):
    """One entry can't be used. The message says why, and is safe to show."""


def quoted(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "an array"
    return json.dumps(excerpt(value, MAX_QUOTED) if isinstance(value, str) else value)[: 2 * MAX_QUOTED]


def content_id(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)[:ID_LENGTH]


def parse_entry(text: str | None) -> dict[str, Any]:
    if text is None:
        raise EntryError(f"it is over the limit of {MAX_ENTRY_CHARACTERS:,} characters.")
    try:
        entry = parse_json(text)
    except json.JSONDecodeError as error:
        raise EntryError(
            f"it is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})."
        ) from error
    except ValueError as error:
        raise EntryError("it is not valid JSON.") from error
    if not isinstance(entry, dict):
        raise EntryError("it is not a JSON object.")
    return entry


def parse_time(value: Any, note: Callable[[str], None]) -> float:
    """Epoch seconds from ISO 8601, or from epoch seconds, milliseconds, microseconds or nanoseconds."""
    seconds = -1.0
    if type(value) is str and not (value[4:5] != "-" and _EPOCH_TEXT.fullmatch(value.strip())):
        moment = _parse_moment(value)
        if moment.tzinfo is None:
            note("times without an offset are read as UTC.")
            moment = moment.replace(tzinfo=UTC)
        seconds = moment.timestamp()
    elif type(value) is str or (type(value) in (int, float) and 0 <= value < 1e20):
        seconds = float(value)
        for _ in range(FINER_UNITS):
            seconds = seconds / 1000 if seconds >= FINER_UNIT_FROM else seconds
    if not 0 <= seconds < LATEST_TIME:
        raise _bad_time(value)
    return seconds


def _parse_moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        tidy = _YEAR_FIRST.sub(r"\1-\2-\3", text.strip())
    try:
        if _NAMED_MONTH.fullmatch(tidy):
            return parsedate_to_datetime(tidy)
        return datetime.fromisoformat(_NAMED_UTC.sub("Z", tidy))
    except ValueError:
        raise _bad_time(text) from None


def _bad_time(value: Any) -> EntryError:
    return EntryError(
        f"the time {quoted(value)} is ambiguous or out of range. "
        "Write ISO 8601, such as 2026-05-26T03:17:00Z, or epoch seconds."
    )
