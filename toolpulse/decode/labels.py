"""Makes the short strings on a call safe to store and show."""

import hashlib
import re
from functools import lru_cache
from typing import Any, Final

from toolpulse.redact import excerpt, scrub_url, valid_text

MAX_LABEL: Final = 200
MAX_ERROR: Final = 300
MAX_URL: Final = 2048
CALLER_LABELS: Final = ("agent", "session", "release", "environment", "trace_id", "span_id", "parent_id")
_CHECKSUM_LENGTH: Final = 8

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")
# Too short for a secret, or a hexadecimal id. Ids seldom repeat, so the cache doesn't help them.
_PLAIN = re.compile(r"[A-Za-z0-9_.-]{1,12}|[0-9a-f-]{1,64}")


def label(value: Any) -> str | None:
    """A name or id as one short line without secrets, or None if there is none. Different ones stay apart."""
    if type(value) is str:
        return _cached_label(value) if len(value) <= MAX_LABEL else _label(value)
    return _label(str(value)) if type(value) in (int, float) else None


def error_text(value: Any) -> str | None:
    """An error as one short line without secrets, or None if the value says that there was none."""
    if not value:
        return None
    if isinstance(value, list):
        value = value[0]
    if isinstance(value, dict):
        parts = (value.get(key) for key in ("code", "type", "message"))
        value = ": ".join(str(part) for part in parts if type(part) in (str, int))
    if type(value) not in (str, int):
        return "error"
    return _CONTROLS.sub(" ", excerpt(str(value), MAX_ERROR)).strip() or "error"


def clean_url(url: str) -> str:
    return _CONTROLS.sub(" ", valid_text(scrub_url(url.strip())))


def shorten(text: str, limit: int) -> str:
    """The text cut to `limit`, with a checksum in place of its end."""
    return text if len(text) <= limit else _marked(text, text, limit)


def _label(text: str) -> str | None:
    if _PLAIN.fullmatch(text):
        return text
    text = text.strip()
    clean = _CONTROLS.sub(" ", excerpt(text, MAX_LABEL, keep_ids=True))
    return (clean if clean == text else _marked(clean, text, MAX_LABEL)) or None


def _marked(shown: str, whole: str, limit: int) -> str:
    checksum = hashlib.sha256(whole.encode(errors="replace")).hexdigest()[:_CHECKSUM_LENGTH]
    return f"{shown[: limit - _CHECKSUM_LENGTH - 1]}~{checksum}"


_cached_label = lru_cache(maxsize=8192)(_label)
