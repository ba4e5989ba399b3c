"""Numbers as people read them, the same in alerts, commands and pages."""

from collections.abc import Mapping
from typing import Final

NOTHING: Final = "-"  # in place of a value that is not known
OUTCOMES_SHOWN: Final = 4


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100%, since "never" and "always" mean something here."""
    if share is None:
        return NOTHING
    share = round(share, 9)  # sums of fractions of calls are inexact
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def duration(seconds: float | None) -> str:
    """Such as "45 s", "12 min", "3 h 20 min" or "2 d"."""
    if seconds is None:
        return NOTHING
    minutes, seconds = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days} d {hours} h" if hours else f"{days} d"
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    return f"{minutes} min" if minutes else f"{seconds} s"


def count(value: float | None, noun: str = "") -> str:
    """Such as "1,200", "1 call" or "3 calls"."""
    if value is None:
        return NOTHING
    return f"{value:,.0f} {noun}{'s' * (round(value) != 1)}" if noun else f"{value:,.0f}"


def number(value: float, digits: int = 3) -> str:
    """Rounded to that many significant digits."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 1_000 <= abs(rounded) < 1e15 else f"{rounded:g}"


def shares(outcomes: Mapping[str, float]) -> str:
    """Such as "number 70%, string 30%", or only "number" where that is all there is."""
    if [round(share, 9) for share in outcomes.values()] == [1]:
        return next(iter(outcomes)) or '""'
    listed = [f"""{outcome or '""'} {percent(share)}""" for outcome, share in outcomes.items()]
    rest = len(listed) - OUTCOMES_SHOWN
    return ", ".join(listed if rest <= 1 else [*listed[:OUTCOMES_SHOWN], f"{rest} more"])
