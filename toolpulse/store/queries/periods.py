"""Chooses the periods to look at when the user names none."""

import math
from typing import Final

from toolpulse.calls import DAY, WINDOW
from toolpulse.findings import Incident
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject, window_of
from toolpulse.store.sqlite import incidents

BASELINE_SPAN: Final = 7 * DAY
RECENT_CALLS: Final = 100  # enough for shares to mean something


def active_windows(reader: Reader, subject: Subject, until: float = math.inf) -> list[tuple[float, int]]:
    """The start and calls of each window that has any, newest first."""
    rows = reader.rows(
        "SELECT epoch(window_start), calls FROM windows "
        "WHERE tool = $tool AND environment = $environment AND calls > 0 ORDER BY 1 DESC",
        subject._asdict(),
    )
    return [(start, calls) for start, calls in rows if start < until]


def recent(windows: list[tuple[float, int]]) -> Period:
    """The latest windows, back to enough calls, but within a day and leaving half for a baseline."""
    newest, total = windows[0]
    oldest = newest
    for start, calls in windows[1 : len(windows) // 2]:
        if total >= RECENT_CALLS or start <= newest - DAY:
            break
        oldest, total = start, total + calls
    return Period(oldest, newest + WINDOW)


def during(incident: Incident, windows: list[tuple[float, int]]) -> Period:
    """The incident's time. Its first window also holds healthy calls, so it is left out if others suffice."""
    first = window_of(incident.onset)
    end = windows[0][0] + WINDOW if incident.resolved_at is None else incident.resolved_at
    later = sum(calls for start, calls in windows if first < start < end)
    skip_first = incident.onset > first and later >= RECENT_CALLS
    return Period(first + WINDOW if skip_first else first, max(end, first + WINDOW))


def baseline(reader: Reader, subject: Subject, end: float) -> Period:
    """The week before a time, without the tool's warnings and pages."""
    until = window_of(end)
    since = until - BASELINE_SPAN
    spans = (
        (max(incident.onset, since), min(incident.resolved_at or until, until))
        for incident in incidents.load_parts(reader.db, *subject)
        if incident.severity != "notice"
    )
    return Period(since, until, tuple(sorted(span for span in spans if span[0] < span[1])))


def open_incident(reader: Reader, subject: Subject) -> Incident | None:
    """The newest open page, or else the newest open warning."""
    found = [i for i in incidents.load_parts(reader.db, *subject) if i.resolved_at is None]
    return next((i for severity in ("page", "warning") for i in found if i.severity == severity), None)
