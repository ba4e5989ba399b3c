"""Values as people read them. Each function in `FILTERS` is a filter in the templates."""

import re
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, Final

from markupsafe import Markup

from toolpulse.calls import DAY, HOUR, MINUTE
from toolpulse.store.documents import iso

NOTHING: Final = "–"
OUTCOMES_SHOWN: Final = 4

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


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    if (seconds := max(round(seconds), 0)) < MINUTE:
        return f"{seconds} s"
    if seconds < HOUR:
        return f"{seconds // MINUTE} min"
    unit, name, part, part_name = (HOUR, "h", MINUTE, "min") if seconds < DAY else (DAY, "d", HOUR, "h")
    rest = seconds % unit // part
    return f"{seconds // unit} {name}" + (f" {rest} {part_name}" if rest else "")


def milliseconds(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"{number(value)} ms" if value < 1000 else f"{number(value / 1000)} s"


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100%, since "never" and "always" mean something here."""
    if share is None:
        return NOTHING
    share = round(share, 9)
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def count(value: float | None, noun: str = "") -> str:
    if value is None:
        return NOTHING
    return f"{value:,.0f} {noun}{'s' * (round(value) != 1)}" if noun else f"{value:,.0f}"


def number(value: float) -> str:
    """To three digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if 1_000 <= abs(rounded) < 1e15 else f"{rounded:g}"


def shares(outcomes: Mapping[str, float]) -> str:
    """Such as "number 70%, string 30%", or only "number" where that is all there is."""
    if [round(share, 9) for share in outcomes.values()] == [1]:
        return next(iter(outcomes)) or '""'
    listed = [f"""{outcome or '""'} {percent(share)}""" for outcome, share in outcomes.items()]
    rest = len(listed) - OUTCOMES_SHOWN
    return ", ".join(listed if rest <= 1 else [*listed[:OUTCOMES_SHOWN], f"{rest} more"])


def _time(seconds: float, text: str) -> Markup:
    return Markup('<time datetime="{}">{}</time>').format(iso(seconds), text)


FILTERS: Final[dict[str, Callable[..., Any]]] = {
    each.__name__: each
    for each in (prose, clock, moment, ago, duration, milliseconds, percent, count, number, shares)
}
