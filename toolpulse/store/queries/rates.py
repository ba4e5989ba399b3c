"""Traffic and its error, empty and retry rates, in total or over time."""

import math
from typing import Any, Final, NamedTuple

from toolpulse.calls import WINDOW
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject, where, window_of

_SUMS: Final = ", ".join(
    f"coalesce(sum({column}), 0)"
    for column in ("calls", "errors", "empties", "retries", "skipped", "duration_ms_sum")
)


class Rates(NamedTuple):
    start: float
    calls: int = 0
    errors: int = 0
    empties: int = 0
    retries: int = 0
    skipped: int = 0
    duration_ms_sum: float = 0.0

    def per_call(self, total: float) -> float | None:
        return total / self.calls if self.calls else None

    def document(self) -> dict[str, Any]:
        return {
            "calls": self.calls,
            "error_rate": self.per_call(self.errors),
            "empty_rate": self.per_call(self.empties),
            "retry_rate": self.per_call(self.retries),
            "skipped_rate": self.per_call(self.skipped),
            "mean_duration_ms": self.per_call(self.duration_ms_sum),
        }


def totals(reader: Reader, subject: Subject, period: Period) -> Rates:
    (row,) = reader.rows(f"SELECT {_SUMS} FROM windows WHERE {where(period)}", subject._asdict())
    return Rates(period.since, *row)


def over_time(reader: Reader, subject: Subject, period: Period, step: int = WINDOW) -> list[Rates]:
    """A point for each step of the period, quiet ones too. A step is a whole number of windows."""
    found = _series(reader, where(period), subject._asdict(), step)
    return _filled(found.get(subject, {}), period, step)


def of_all_tools(
    reader: Reader, since: float, until: float, step: int = WINDOW
) -> dict[Subject, list[Rates]]:
    """`over_time` for every tool with calls in the range, in one query."""
    condition = "window_start >= to_timestamp($since) AND window_start < to_timestamp($until)"
    found = _series(reader, condition, {"since": window_of(since), "until": until}, step)
    return {subject: _filled(points, Period(since, until), step) for subject, points in found.items()}


def _series(
    reader: Reader, condition: str, values: dict[str, Any], step: int
) -> dict[Subject, dict[float, Rates]]:
    rows = reader.rows(
        f"SELECT tool, environment, floor(epoch(window_start) / {step:d}) * {step:d}, {_SUMS} "
        f"FROM windows WHERE {condition} GROUP BY ALL",
        values,
    )
    series: dict[Subject, dict[float, Rates]] = {}
    for tool, environment, start, *sums in rows:
        series.setdefault(Subject(tool, environment), {})[start] = Rates(start, *sums)
    return series


def _filled(points: dict[float, Rates], period: Period, step: int) -> list[Rates]:
    starts = range(int(period.since // step) * step, math.ceil(period.until), step)
    return [points.get(start) or Rates(start) for start in starts]
