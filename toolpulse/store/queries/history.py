"""When a tool's fields gained or lost a type or format. Like the diff, this describes and never alerts."""

from collections.abc import Iterator
from typing import Final, Literal, NamedTuple

from toolpulse.calls import WINDOW
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject, where

# An outcome is away once this many sightings were due and none came. It is high, as calls come in bursts.
MIN_DUE: Final = 30
MIN_SIGHTINGS: Final = 10  # fewer say too little of how often it is due

# A spell is a run of windows in which a field had an outcome. `reached` counts the tool's successful calls.
_SPELLS: Final = f"""
    WITH traffic AS (
        SELECT window_start, calls - errors AS answered,
            sum(calls - errors) OVER (ORDER BY window_start) AS reached, sum(calls - errors) OVER () AS total
        FROM windows WHERE {{scope}}
    ), sightings AS (
        SELECT side, field, aspect, outcome, window_start, calls, reached - answered AS began, reached, total
        FROM outcomes JOIN traffic USING (window_start)
        WHERE {{scope}} AND aspect IN ('type', 'format') AND outcome IS NOT NULL AND calls > 0
    ), gaps AS (
        SELECT *, (began - lag(reached) OVER (same ORDER BY window_start)) * sum(calls) OVER same
            / greatest(max(reached) OVER same - min(began) OVER same, 1) AS missed
        FROM sightings WINDOW same AS (PARTITION BY side, field, aspect, outcome)
    ), spells AS (
        SELECT *, count(*) FILTER (missed >= {MIN_DUE})
            OVER (PARTITION BY side, field, aspect, outcome ORDER BY window_start) AS spell
        FROM gaps
    )
    SELECT side, field, aspect, outcome, epoch(min(window_start)), epoch(max(window_start)),
        sum(calls), min(began), max(reached), max(total)
    FROM spells GROUP BY side, field, aspect, outcome, spell"""


class SchemaEvent(NamedTuple):
    time: float  # the start of the first window with it, or the end of the last one
    side: str
    field: str | None
    aspect: Literal["type", "format"]
    outcome: str
    change: Literal["appeared", "gone"]


def schema_events(reader: Reader, subject: Subject, period: Period) -> list[SchemaEvent]:
    """Newest first."""
    events = []
    rows = reader.rows(_SPELLS.format(scope=where(period)), subject._asdict())
    for side, field, aspect, outcome, first, last, calls, began, reached, total in rows:
        rate = calls / max(reached - began, 1) if calls >= MIN_SIGHTINGS else 0.0
        if began * rate >= MIN_DUE:
            events.append(SchemaEvent(first, side, field, aspect, outcome, "appeared"))
        if (total - reached) * rate >= MIN_DUE:
            events.append(SchemaEvent(last + WINDOW, side, field, aspect, outcome, "gone"))
    return sorted(_outermost(events), key=lambda e: (-e.time, e.side, e.field or "", e.change, e.outcome))


def _outermost(events: list[SchemaEvent]) -> Iterator[SchemaEvent]:
    """An object or a list that comes or goes takes its contents with it, and a string its formats."""
    retyped: dict[tuple[float, str, str], list[SchemaEvent]] = {}
    for event in events:
        if event.aspect == "type":
            retyped.setdefault((event.time, event.side, event.change), []).append(event)
    for event in events:
        if not any(_holds(outer, event) for outer in retyped.get((event.time, event.side, event.change), ())):
            yield event


def _holds(outer: SchemaEvent, event: SchemaEvent) -> bool:
    if outer.field == event.field:
        return outer.outcome == "string" and event.aspect == "format"
    inside = outer.field is None or (event.field or "").startswith((f"{outer.field}.", f"{outer.field}["))
    return inside and outer.outcome in ("object", "array")
