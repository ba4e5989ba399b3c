"""Values as people read them. Each function in `FILTERS` is a filter in the templates."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Final

from markupsafe import Markup

from toolpulse.calls import DAY, MINUTE
from toolpulse.incidents.story import recovery
from toolpulse.kinds import kind_of
from toolpulse.store.documents import iso
from toolpulse.wording import count, duration, number, percent, shares

NOTHING: Final = "–"

# Control characters but for tab and newline, marks that reorder a line, and lone surrogates.
_UNSEEN: Final = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_CODE: Final = re.compile(r"`([^`]+)`")


def spelled_out(text: str) -> str:
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], text)


def prose(text: str) -> Markup:
    """The monitor's sentences, whose only markup is backticks around names."""
    pieces = _CODE.split(text[:1].upper() + text[1:])
    return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in enumerate(pieces))


def clock(seconds: float, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime(pattern)


def moment(seconds: float | None, pattern: str = "%Y-%m-%d %H:%M UTC") -> str:
    """The script adds the reader's own time as a tooltip."""
    return NOTHING if seconds is None else _time(seconds, clock(seconds, pattern))


def ago(seconds: float | None) -> str:
    """How long ago, or after a day the date and time."""
    if seconds is None or not -MINUTE < (age := time.time() - seconds) < DAY:
        return moment(seconds, "%Y-%m-%d %H:%M")
    return _time(seconds, "just now" if age < MINUTE else f"{duration(age // MINUTE * MINUTE)} ago")


def milliseconds(value: float) -> str:
    return f"{number(value)} ms" if value < 1000 else f"{number(value / 1000)} s"


def _time(seconds: float, text: str) -> Markup:
    return Markup('<time datetime="{}">{}</time>').format(iso(seconds), text)


def _or_dash(show: Callable[..., str]) -> Callable[..., str]:
    return lambda value, *options: NOTHING if value is None else show(value, *options)


FILTERS: Final[dict[str, Callable[..., Any]]] = {
    each.__name__: _or_dash(each)
    for each in (prose, clock, moment, ago, milliseconds, duration, percent, count, number, shares)
} | {"kind_of": kind_of, "recovery": recovery}
