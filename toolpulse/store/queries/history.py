"""When a tool's fields gained or lost a type or format. Like the diff, this describes and never alerts."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Final, Literal, NamedTuple

import numpy as np

from toolpulse.calls import DAY
from toolpulse.profile.arrays import Array
from toolpulse.store.queries import outcomes
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject, where, window_of
from toolpulse.store.queries.shapes import FieldStats, tabulated

# An outcome is away once this many sightings were due and none came. It is high, as calls come in bursts.
MIN_DUE: Final = 30
MIN_SIGHTINGS: Final = 10  # fewer say too little of how often it is due
# A change early in a range shows only against what came before it: a day, and at least this many answers.
ANSWERS_BEFORE: Final = 1000

_SIGHTED: Final = "(aspect = 'type' OR aspect = 'format') AND outcome IS NOT NULL"

Change = Literal["appeared", "gone"]


class SchemaEvent(NamedTuple):
    time: float  # the start of the first window with it, or of the first answered one without it
    side: str
    field: str | None
    aspect: Literal["type", "format"]
    outcome: str
    change: Change


def fields_and_events(
    reader: Reader, subject: Subject, period: Period
) -> tuple[list[FieldStats], list[SchemaEvent]]:
    """The period's `field_table`, and its events with the newest first.

    One scan of the outcomes gives both.
    """
    ever = where(Period(0, period.until))
    query = f"SELECT epoch(window_start), calls - errors FROM windows WHERE {ever} AND calls > errors"
    starts, answered = np.array(sorted(reader.rows(query, subject._asdict())), float).reshape(-1, 2).T
    enough = starts[answered.cumsum() - answered <= answered[starts < period.since].sum() - ANSWERS_BEFORE]
    compared = Period(min(enough[-1], period.since - DAY) if len(enough) else 0, period.until)
    starts, answered = starts[starts >= compared.since], answered[starts >= compared.since]
    sightings: dict[tuple[Any, ...], Array] = defaultdict(lambda: np.zeros(len(starts)))
    lists = (f"list({column}) FILTER ({_SIGHTED})" for column in ("epoch(window_start)", "calls"))
    rows = outcomes.select(
        reader, subject, compared, f"sum(calls) FILTER ({where(period)}), {', '.join(lists)}"
    )
    for *key, _, windows, calls in (row for row in rows if row[-1] is not None):
        known = np.isin(windows, starts)  # a commit may fall between the two queries
        np.add.at(sightings[*key], np.searchsorted(starts, windows)[known], calls[known])
    events = [
        SchemaEvent(time, side, field, aspect, outcome, change)
        for (side, field, aspect, outcome), calls in sightings.items()
        for time, change in _comings_and_goings(starts, answered, calls)
        if time >= window_of(period.since)
    ]
    events = sorted(_outermost(events), key=lambda e: (-e.time, e.side, e.field or "", e.change, e.outcome))
    return tabulated(row[:5] for row in rows if row[4] is not None), events


def _comings_and_goings(starts: Array, answered: Array, calls: Array) -> Iterator[tuple[float, Change]]:
    """Given each window's start, successful calls, and calls with one outcome."""
    if not len(seen := np.flatnonzero(calls)):
        return
    reached = answered.cumsum()
    began = reached - answered

    def rate(windows: Array) -> float:
        return float(calls[windows].sum() / max(reached[windows[-1]] - began[windows[0]], 1))

    missed = (began[seen[1:]] - reached[seen[:-1]]) * rate(seen)
    for spell in np.split(seen, np.flatnonzero(missed >= MIN_DUE) + 1):
        if calls[spell].sum() < MIN_SIGHTINGS:
            continue
        if began[spell[0]] * rate(spell) >= MIN_DUE:
            yield float(starts[spell[0]]), "appeared"
        if (reached[-1] - reached[spell[-1]]) * rate(spell) >= MIN_DUE:
            yield float(starts[spell[-1] + 1]), "gone"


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
