"""Reads the `Deprecation` (RFC 9745) and `Sunset` (RFC 8594) headers."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Final

from toolpulse.calls import Deprecation

_DENIALS: Final = ("", "false", "0", "?0", "no", "none", "never")


def read_deprecation(headers: Mapping[str, str]) -> Deprecation | None:
    if "deprecation" not in headers and "sunset" not in headers:
        return None
    deprecation, sunset = headers.get("deprecation", ""), _time(headers.get("sunset", ""))
    if sunset is None and deprecation.strip().lower() in _DENIALS:
        return None
    return Deprecation(_time(deprecation), sunset)


@lru_cache(maxsize=256)
def _time(text: str) -> float | None:
    """The standards' `@1773136800` and HTTP date, and the ISO date and `date="…"` that servers also send."""
    text = text.rpartition("date=")[2].strip(' "')
    for parse in (_from_seconds, parsedate_to_datetime, datetime.fromisoformat):
        with suppress(ValueError, OverflowError, OSError):
            moment = parse(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC).timestamp()
    return None


def _from_seconds(text: str) -> datetime:
    if not text.startswith("@"):
        raise ValueError("not a structured date")
    return datetime.fromtimestamp(int(text[1:]), UTC)
