"""How a tool fared around an incident: its rates, the fields that changed, and its callers."""

import math
from typing import Any, Final, NamedTuple

from toolpulse.calls import DAY, HOUR, MINUTE, WINDOW
from toolpulse.findings import Finding
from toolpulse.store.queries import outcomes, rates
from toolpulse.store.queries.rates import Rates
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject
from toolpulse.store.queries.shapes import BINNED, Aspect
from toolpulse.store.sqlite import aliases

STEPS: Final = (MINUTE, 3 * MINUTE, 5 * MINUTE, WINDOW, 30 * MINUTE, HOUR, 2 * HOUR, 6 * HOUR, 12 * HOUR, DAY)
MOST_POINTS: Final = 100
MOST_CALLERS: Final = 50

_CALLS_OF: Final = (
    "FROM calls WHERE tool = $tool AND environment = $environment "
    "AND time >= to_timestamp($since) AND time < to_timestamp($until)"
)
_AGENTS_CALLS_OF: Final = f"{_CALLS_OF} AND probe IS NOT TRUE"


class FieldSeries(NamedTuple):
    """The share of calls with one outcome, or where there is no `outcome`, the bin of the median."""

    side: str
    field: str | None
    aspect: str
    outcome: str | None
    step: int
    points: dict[float, float]


class Caller(NamedTuple):
    agent: str | None
    calls: int
    sessions: int
    errors: int
    empties: int
    retries: int
    releases: list[str]


def step_for(seconds: float, at_least: float = 0) -> int:
    """The finest step that keeps a chart of this length readable."""
    wanted = max(seconds / MOST_POINTS, at_least)
    return next((step for step in STEPS if step >= wanted), math.ceil(wanted / DAY) * DAY)


def traffic(reader: Reader, subject: Subject, period: Period, step: int) -> list[Rates]:
    """Like `rates.over_time`, but steps count from the period's start, and may be shorter than a window."""
    if step >= WINDOW:
        windows, each = rates.over_time(reader, subject, period), step // WINDOW
        return [rates.summed(windows[first : first + each]) for first in range(0, len(windows), each)]
    rows = reader.rows(
        f"SELECT floor(epoch(time) / {step:d}) * {step:d}, count(*), count(*) FILTER (failed), "
        "count(*) FILTER (empty), count(*) FILTER (retry), count(skipped), coalesce(sum(duration_ms), 0), "
        f"count(duration_ms) {_AGENTS_CALLS_OF} GROUP BY 1",
        _values(subject, period),
    )
    found = {row[0]: Rates(*row) for row in rows}
    starts = range(int(period.since // step) * step, math.ceil(period.until), step)
    return [found.get(start) or Rates(start) for start in starts]


def of_field(
    reader: Reader, subject: Subject, period: Period, step: int, finding: Finding
) -> FieldSeries | None:
    """None for a finding that is not about one aspect of a body."""
    aspect = finding.aspect
    outcome = None if aspect in BINNED else _most_risen(finding)
    if aspect is None or (aspect not in BINNED and outcome is None):
        return None
    field = finding.covers[0] if "gathers" in finding.evidence and finding.covers else finding.field
    step = max(step, WINDOW)
    start_of_step = f"floor((epoch(window_start) - $start) / {step:d}) * {step:d} + $start"
    renamed = aliases.load_fields(reader.db).get(aliases.Scope(*subject, finding.side), {})
    earlier = [old for old, new in renamed.items() if new == field]
    wanted = "side = $side AND aspect = $aspect AND (field IS NOT DISTINCT FROM $field OR field IN $earlier)"
    values = {
        "side": finding.side,
        "field": field,
        "aspect": aspect,
        "earlier": earlier,
        "start": period.since,
    }
    rows = outcomes.select(reader, subject, period, f"{start_of_step}, sum(calls)", wanted, **values)
    seen: dict[float, Aspect] = {}
    for _, path, _, name, start, calls in sorted(rows, key=lambda row: row[4]):
        if path == field:
            seen.setdefault(start, Aspect()).add(name, calls)
    points = {
        start: (counts.quantile(0.5) or 0.0) if outcome is None else counts.shares.get(outcome, 0.0)
        for start, counts in seen.items()
    }
    return FieldSeries(finding.side, field, aspect, outcome, step, points) if any(points.values()) else None


def callers(reader: Reader, subject: Subject, period: Period) -> list[Caller]:
    """The busiest first. Probes are not callers."""
    rows = reader.rows(
        "SELECT agent, count(*), count(DISTINCT session), count(*) FILTER (failed), count(*) FILTER (empty), "
        "count(*) FILTER (retry), coalesce(list_sort(list_distinct(list(DISTINCT release))), []) "
        f"{_AGENTS_CALLS_OF} GROUP BY agent ORDER BY 2 DESC, 1 LIMIT {MOST_CALLERS}",
        _values(subject, period),
    )
    return [Caller(*row) for row in rows]


def probe_calls(reader: Reader, subject: Subject, period: Period) -> Rates:
    """How many calls probes set off, and how many of them failed. No other rate counts these."""
    query = f"SELECT count(*), count(*) FILTER (failed) {_CALLS_OF} AND probe"
    return Rates(period.since, *reader.rows(query, _values(subject, period))[0])


def _most_risen(finding: Finding) -> str | None:
    usual, observed = (finding.evidence.get(side) or {} for side in ("baseline", "observed"))
    return max(observed, key=lambda outcome: observed[outcome] - usual.get(outcome, 0), default=None)


def _values(subject: Subject, period: Period) -> dict[str, Any]:
    return subject._asdict() | {"since": period.since, "until": period.until}
