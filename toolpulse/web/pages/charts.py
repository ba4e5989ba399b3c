"""The geometry of charts, which `charts.html` draws. Positions are percentages, so text never stretches."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

from toolpulse import wording
from toolpulse.calls import DAY, HOUR, WINDOW
from toolpulse.store.queries.impact import STEPS
from toolpulse.store.queries.rates import Rates
from toolpulse.store.queries.scope import Period
from toolpulse.web.pages import formats

HEADROOM: Final = 0.86  # of a row's height, taken by its tallest bar
THINNEST: Final = 2.0  # so that a small value can be told from none
BAR_FILL: Final = 0.84
LOWEST_RATE_SCALE: Final = 0.2  # a rate of 1% should look small
MOST_TICKS: Final = 8
EDGE: Final = 4.0  # labels nearer to a chart's side would be cut off
SPARK_HEIGHT: Final = 100

RATE_ROWS: Final = {
    "errors": ("Errors", "error_rate"),
    "empties": ("Empty answers", "empty_rate"),
    "retries": ("Retries", "retry_rate"),
}


class Bar(NamedTuple):
    x: float
    slot: float
    width: float
    height: float
    hit: bool
    tip: str


class ChartRow(NamedTuple):
    name: str  # may hold backticks
    peak: str
    bars: list[Bar]


class Span(NamedTuple):
    since: float
    until: float
    tone: str


class Spark(NamedTuple):
    path: str
    width: int


@dataclass(frozen=True)
class Timeline:
    """Rows of bars over one period."""

    period: Period
    spans: Sequence[Span] = ()  # shaded, and the only times at which a bar is coloured

    def x(self, time: float) -> float:
        share = (time - self.period.since) / (self.period.until - self.period.since)
        return round(100 * min(max(share, 0), 1), 2)

    def ticks(self) -> Iterator[tuple[float, str]]:
        length = self.period.until - self.period.since
        steps = (step for step in STEPS if step >= max(length / MOST_TICKS, WINDOW))
        step = next(steps, math.ceil(length / MOST_TICKS / DAY) * DAY)
        for time in range(math.ceil(self.period.since / step) * step, int(self.period.until), step):
            if EDGE <= self.x(time) <= 100 - EDGE:
                yield self.x(time), formats.clock(time, "%H:%M" if time % DAY else "%b %d")

    def row(
        self,
        name: str,
        points: Mapping[float, float | None],
        step: int,
        show: Callable[[float], str],
        *,
        hit: bool = False,
        scale: float = 0.0,
    ) -> ChartRow:
        """`hit` colours the bars within the spans. The row's top is the larger of its peak and `scale`."""
        values = {start: value for start, value in points.items() if value is not None}
        peak = max(values.values(), key=abs, default=0.0)
        top = max(abs(peak), scale)
        bars = []
        for start, value in values.items():
            x, slot = self.x(start), round(self.x(start + step) - self.x(start), 2)
            height = round(max(100 * HEADROOM * abs(value) / top, THINNEST), 1) if value else 0
            within = any(span.since < start + step and start < span.until for span in self.spans)
            tip = f"{formats.clock(start, '%b %d %H:%M')}: {show(value)}"
            bars.append(Bar(x, slot, round(slot * BAR_FILL, 2), height, hit and within, tip))
        return ChartRow(name, f"up to {show(peak)}" if peak else "none", bars)

    def rate_rows(self, traffic: Sequence[Rates], step: int, kinds: Sequence[str] = ()) -> list[ChartRow]:
        """The rows that show one of these kinds of finding come first, and are coloured."""
        per = "hour" if step == HOUR else wording.duration(step)
        calls = {point.start: float(point.calls) for point in traffic}
        rows = {"silence": self.row(f"Calls per {per}", calls, step, wording.count, hit="silence" in kinds)}
        for column, (name, kind) in RATE_ROWS.items():
            shares = {point.start: point.per_call(getattr(point, column)) for point in traffic}
            rows[kind] = self.row(
                name, shares, step, wording.percent, hit=kind in kinds, scale=LOWEST_RATE_SCALE
            )
        means = {point.start: point.mean_duration_ms for point in traffic}
        if any(means.values()):
            rows["latency"] = self.row(
                "Mean latency", means, step, formats.milliseconds, hit="latency" in kinds
            )
        return [rows[kind] for kind in sorted(rows, key=lambda kind: kind not in kinds)]


def spark(values: Sequence[float | None], scale: float = 0.0) -> Spark:
    """One path of bars, each a unit wide."""
    top = max([scale, *filter(None, values)])
    bars = (
        f"M{n} {SPARK_HEIGHT}v-{max(SPARK_HEIGHT * value / top, 2 * THINNEST):.0f}h{BAR_FILL}V{SPARK_HEIGHT}z"
        for n, value in enumerate(values)
        if value
    )
    return Spark("".join(bars), max(len(values), 1))
