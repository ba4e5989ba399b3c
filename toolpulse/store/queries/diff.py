"""How a tool's schema and statistics differ between two periods.

This describes and never alerts. Its thresholds only keep sampling noise off the screen.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import accumulate
from typing import Any, Final

from toolpulse.errors import ToolPulseError
from toolpulse.findings import Incident
from toolpulse.store.queries import periods
from toolpulse.store.queries.rates import Rates, totals
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject
from toolpulse.store.queries.shapes import (
    BINNED,
    Aspect,
    FieldStats,
    field_table,
    json_schemas,
    reading_order,
)

MIN_SHARE_MOVE: Final = 0.1
MIN_BINS_MOVE: Final = 0.2  # the largest gap between the two cumulative distributions
STANDARD_ERRORS: Final = 4.5
MIN_EXPECTED: Final = 8  # sightings that were due, before something counts as new or gone

# Kinds of change, most telling first.
KINDS: Final = ("type", "removed", "presence", "text_format", "format", "added", "value", *BINNED)


@dataclass(frozen=True)
class Change:
    """`before` and `after` map outcomes to shares: types, for a field that was added or removed."""

    side: str
    field: str | None
    kind: str
    before: dict[str, float]
    after: dict[str, float]


@dataclass(frozen=True)
class Sample:
    period: Period
    rates: Rates
    fields: list[FieldStats]
    schemas: dict[str, dict[str, Any] | None]

    def document(self) -> dict[str, Any]:
        return self.period.document() | self.rates.document() | {"schemas": self.schemas}


@dataclass(frozen=True)
class Diff:
    subject: Subject
    incident: Incident | None
    before: Sample
    after: Sample
    changes: list[Change]

    def document(self) -> dict[str, Any]:
        return self.subject._asdict() | {
            "incident": self.incident.id if self.incident else None,
            "before": self.before.document(),
            "after": self.after.document(),
            "changes": [asdict(change) for change in self.changes],
        }


def diff(
    reader: Reader,
    subject: Subject,
    *,
    incident: Incident | None = None,
    since: float | None = None,
    until: float | None = None,
    baseline: Period | None = None,
) -> Diff:
    """Compares a range, an incident, the open incident or the latest calls with the week before."""
    windows = periods.active_windows(reader, subject, math.inf if until is None else until)
    if not windows:
        raise ToolPulseError(f"{subject.tool!r} has no stored calls{'' if until is None else ' by then'}.")
    if incident is None and since is None and until is None:
        incident = periods.open_incident(reader, subject)
    period = periods.during(incident, windows) if incident else periods.recent(windows)
    if since is not None:
        period = Period(since, max(period.until, since) if until is None else until)
    baseline = baseline or periods.baseline(reader, subject, incident.onset if incident else period.since)
    before, after = sample(reader, subject, baseline), sample(reader, subject, period)
    return Diff(subject, incident, before, after, compare(before.fields, after.fields))


def sample(
    reader: Reader, subject: Subject, period: Period, fields: list[FieldStats] | None = None
) -> Sample:
    """`fields` spares reading the period's table of them again."""
    return Sample(
        period,
        totals(reader, subject, period),
        field_table(reader, subject, period) if fields is None else fields,
        dict(json_schemas(reader, subject, period)),
    )


def compare(before: list[FieldStats], after: list[FieldStats]) -> list[Change]:
    old, new = ({(stats.side, stats.field): stats for stats in table} for table in (before, after))
    old_bodies, new_bodies = _bodies(before), _bodies(after)
    changes: list[Change] = []
    reshaped: list[FieldStats] = []
    for stats in sorted((old | new).values(), key=reading_order):
        side, path = stats.side, stats.field
        was, now = (table.get((side, path)) or FieldStats(side, path) for table in (old, new))
        if was.calls and now.calls:
            found = list(_changes_within(was, now))
        elif not old_bodies.get(side) or not new_bodies.get(side) or any(_holds(p, stats) for p in reshaped):
            found = []
        else:
            gone = was.calls * new_bodies[side] / old_bodies[side] >= MIN_EXPECTED
            kind = "added" if now.calls else "removed"
            change = Change(side, path, kind, was["type"].shares, now["type"].shares)
            found = [change] if gone or now.calls else []
        if any(change.kind in ("type", "added", "removed") for change in found):
            reshaped.append(stats)  # it explains why its descendants came or went
        changes += found
    return sorted(changes, key=lambda change: KINDS.index(change.kind))


def _bodies(table: list[FieldStats]) -> dict[str, float]:
    """How many bodies each side had: as many as its commonest field."""
    return {stats.side: stats.calls for stats in sorted(table, key=lambda stats: stats.calls)}


def _holds(parent: FieldStats, child: FieldStats) -> bool:
    inside = parent.field is None or (child.field or "").startswith((f"{parent.field}.", f"{parent.field}["))
    return parent.side == child.side and inside


def _changes_within(was: FieldStats, now: FieldStats) -> Iterator[Change]:
    for kind in KINDS:
        old, new = was[kind], now[kind]
        if old.calls and new.calls and (_bins_moved if kind in BINNED else _shares_moved)(old, new):
            yield Change(was.side, was.field, kind, old.shares, new.shares)


def _shares_moved(old: Aspect, new: Aspect) -> bool:
    was, now = old.shares, new.shares
    for outcome in was | now:
        before, after = was.get(outcome, 0.0), now.get(outcome, 0.0)
        if (not before and after * old.calls >= MIN_EXPECTED) or (
            not after and before * new.calls >= MIN_EXPECTED
        ):
            return True
        pooled = min((before * old.calls + after * new.calls) / (old.calls + new.calls), 1.0)
        if abs(after - before) >= max(MIN_SHARE_MOVE, _noise(pooled, old, new)):
            return True
    return False


def _bins_moved(old: Aspect, new: Aspect) -> bool:
    was, now = dict(old.bins), dict(new.bins)
    gaps = accumulate(now.get(bound, 0.0) - was.get(bound, 0.0) for bound in sorted(was | now))
    return max(map(abs, gaps), default=0.0) >= max(MIN_BINS_MOVE, _noise(0.5, old, new))


def _noise(share: float, old: Aspect, new: Aspect) -> float:
    return STANDARD_ERRORS * math.sqrt(share * (1 - share) * (1 / old.calls + 1 / new.calls))
