"""Options that choose a tool's environment and a range of time."""

import re
import time
from datetime import UTC, datetime
from typing import Annotated, Final

import typer

from toolpulse.calls import DAY, HOUR, MINUTE
from toolpulse.errors import ToolPulseError

UNITS: Final = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_SPAN: Final = re.compile(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])")

Since = Annotated[
    str | None,
    typer.Option(
        metavar="TIME", help="From this time: 2026-05-26T03:00 (UTC unless stated), or 2h for 2 h ago."
    ),
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Up to, but not including, this time.")]
Environment = Annotated[str | None, typer.Option(metavar="NAME", help="Only this environment.")]


def parse_span(text: str) -> float | None:
    """The seconds in `90s`, `15m`, `2h`, `7d` or `1w`, or None if the text is no such thing."""
    match = _SPAN.fullmatch(text.strip())
    return float(match[1]) * UNITS[match[2]] if match else None


def parse_time(text: str, flag: str) -> float:
    if (span := parse_span(text)) is not None:
        return max(time.time() - span, 0.0)
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ToolPulseError(
            f"{flag} cannot be {text!r}. Give a time such as 2026-05-26 or 2026-05-26T03:17+02:00, "
            "or how long ago, such as 15m, 2h or 7d."
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def parse_range(
    since: str | None, until: str | None, prefix: str = "--"
) -> tuple[float | None, float | None]:
    start = None if since is None else parse_time(since, f"{prefix}since")
    end = None if until is None else parse_time(until, f"{prefix}until")
    if start is not None and end is not None and start >= end:
        raise ToolPulseError(f"{prefix}since ({since}) must be earlier than {prefix}until ({until}).")
    return start, end
