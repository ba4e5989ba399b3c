"""What a query is about: one tool in one environment, over a period."""

import difflib
import sqlite3
from collections.abc import Collection
from dataclasses import dataclass
from typing import Final, NamedTuple

from toolpulse.calls import WINDOW
from toolpulse.errors import ToolPulseError
from toolpulse.store.documents import iso
from toolpulse.store.sqlite import aliases, tools

SUGGESTIONS: Final = 3


class Subject(NamedTuple):
    tool: str
    environment: str


@dataclass(frozen=True)
class Period:
    """The windows that touch the time from `since` up to `until`, less those that touch a gap."""

    since: float
    until: float
    gaps: tuple[tuple[float, float], ...] = ()

    def document(self) -> dict[str, object]:
        left_out = [{"since": iso(since), "until": iso(until)} for since, until in self.gaps]
        return {"since": iso(self.since), "until": iso(self.until), "left_out": left_out}


def window_of(seconds: float) -> float:
    return seconds // WINDOW * WINDOW


def where(period: Period) -> str:
    """A condition for the window views. Its parameters are `Subject._asdict()`."""
    gaps = "".join(f" AND NOT ({_touches(*gap)})" for gap in period.gaps)
    return f"tool = $tool AND environment = $environment AND {_touches(period.since, period.until)}{gaps}"


def find_tool(db: sqlite3.Connection, name: str, others: Collection[str] = ()) -> str:
    """Today's name for what a user typed. `others` are further names to accept."""
    known = {status.tool for status in tools.load_all(db)} | set(others)
    current = aliases.names_of(db, name)[0]
    if current in known:
        return current
    by_lowercase = {tool.lower(): tool for tool in sorted(known)}
    close = [tool for tool in by_lowercase if name.lower() in tool]
    close += difflib.get_close_matches(name.lower(), by_lowercase, SUGGESTIONS)
    offered = " or ".join(repr(by_lowercase[tool]) for tool in list(dict.fromkeys(close))[:SUGGESTIONS])
    hint = f"Did you mean {offered}?" if offered else "`toolpulse tools` lists them."
    raise ToolPulseError(f"No tool is named {name!r}. {hint}")


def find_subject(db: sqlite3.Connection, name: str, environment: str | None, usual: str) -> Subject:
    """With no environment given, it is the tool's only one, or else the `usual` one."""
    tool = find_tool(db, name)
    seen = [status.environment for status in tools.load_all(db) if status.tool == tool]
    if environment is None:
        environment = seen[0] if len(seen) == 1 else usual
    if environment not in seen:
        choices = " and ".join(map(repr, seen))
        raise ToolPulseError(f"{tool!r} has calls in {choices}. Choose with --environment.")
    return Subject(tool, environment)


def _touches(since: float, until: float) -> str:
    return f"window_start >= to_timestamp({window_of(since)}) AND window_start < to_timestamp({float(until)})"
