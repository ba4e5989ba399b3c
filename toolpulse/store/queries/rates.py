"""Traffic and its error, empty and retry rates, in total or over time."""

import math
from collections.abc import Sequence
from typing import Any, Final, NamedTuple

from toolpulse.calls import WINDOW
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject, where, window_of

_SUMS: Final = ", ".join(
    f"coalesce(sum({column}), 0)"
    for column in ("calls", "errors", "empties", "retries", "skipped", "duration_ms_sum", "timed")
)
# Format 1 did not count the timed calls of a window. Where its calls are gone, all of them stand in.
_RECOUNTED: Final = f"""(
    SELECT windows.* REPLACE (coalesce(timed, recounted, calls) AS timed) FROM windows LEFT JOIN (
        SELECT tool, environment, to_timestamp(floor(epoch(time) / {WINDOW}) * {WINDOW}) AS window_start,
            count(duration_ms) AS recounted
        FROM calls WHERE probe IS NOT TRUE AND time >= to_timestamp({{since}})
            AND time < to_timestamp({{until}} + {WINDOW}) GROUP BY ALL
    ) USING (tool, environment, window_start))"""


class Rates(NamedTuple):
    start: float
    calls: int = 0
    errors: int = 0
    empties: int = 0
    retries: int = 0
    skipped: int = 0
    duration_ms_sum: float = 0.0
    timed: int = 0  # calls whose duration is known

    @property
    def mean_duration_ms(self) -> float | None:
        return self.duration_ms_sum / self.timed if self.timed else None

    def per_call(self, total: float) -> float | None:
        return total / self.calls if self.calls else None

    def document(self) -> dict[str, Any]:
        return {
            "calls": self.calls,
            "error_rate": self.per_call(self.errors),
            "empty_rate": self.per_call(self.empties),
            "retry_rate": self.per_call(self.retries),
            "skipped_rate": self.per_call(self.skipped),
            "mean_duration_ms": self.mean_duration_ms,
        }


def totals(reader: Reader, subject: Subject, period: Period) -> Rates:
    rows = _sums_by(reader, "tool", period, where(period), subject._asdict())
    return Rates(period.since, *(rows[0][1:] if rows else ()))


def summed(points: Sequence[Rates]) -> Rates:
    """Consecutive points as one."""
    _, *columns = zip(*points, strict=True)
    return Rates(points[0].start, *(sum(column) for column in columns))


def over_time(reader: Reader, subject: Subject, period: Period, step: int = WINDOW) -> list[Rates]:
    """A point for each step of the period, quiet ones too. A step is a whole number of windows."""
    found = _series(reader, period, where(period), subject._asdict(), step)
    return _filled(found.get(subject, {}), period, step)


def of_all_tools(
    reader: Reader, since: float, until: float, step: int = WINDOW
) -> dict[Subject, list[Rates]]:
    """`over_time` for every tool with calls in the range, in one query."""
    condition = "window_start >= to_timestamp($since) AND window_start < to_timestamp($until)"
    period = Period(since, until)
    found = _series(reader, period, condition, {"since": window_of(since), "until": until}, step)
    return {subject: _filled(points, period, step) for subject, points in found.items()}


def _sums_by(
    reader: Reader, keys: str, period: Period, condition: str, values: dict[str, Any]
) -> list[list[Any]]:
    def rows(windows: str) -> list[tuple[Any, ...]]:
        uncounted = "bool_or(timed IS NULL AND duration_ms_sum > 0)"
        query = f"SELECT {uncounted}, {keys}, {_SUMS} FROM {windows} WHERE {condition} GROUP BY ALL"
        return reader.rows(query, values)

    found = rows("windows")
    if any(uncounted for uncounted, *_ in found):
        found = rows(_RECOUNTED.format(since=window_of(period.since), until=float(period.until)))
    return [row for _, *row in found]


def _series(
    reader: Reader, period: Period, condition: str, values: dict[str, Any], step: int
) -> dict[Subject, dict[float, Rates]]:
    keys = f"tool, environment, floor(epoch(window_start) / {step:d}) * {step:d}"
    series: dict[Subject, dict[float, Rates]] = {}
    for tool, environment, start, *sums in _sums_by(reader, keys, period, condition, values):
        series.setdefault(Subject(tool, environment), {})[start] = Rates(start, *sums)
    return series


def _filled(points: dict[float, Rates], period: Period, step: int) -> list[Rates]:
    starts = range(int(period.since // step) * step, math.ceil(period.until), step)
    return [points.get(start) or Rates(start) for start in starts]
