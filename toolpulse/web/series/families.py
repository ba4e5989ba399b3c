"""Builds metric families whose labels are bounded in length and number."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Final

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

PREFIX: Final = "toolpulse_"
MAX_SERIES: Final = 2000
MAX_LABEL: Final = 200
OTHER: Final = "other"
# What rules select on, and has few values, so that the series past the cap can keep it.
KEPT_LABELS: Final = frozenset({"severity", "state", "direct"})

Rows = Iterable[tuple[Sequence[str], float]]


def counter(name: str, meaning: str, labels: Sequence[str], rows: Rows) -> Metric:
    return _filled(CounterMetricFamily(PREFIX + name, meaning, labels=labels), labels, rows, sum)


def gauge(
    name: str, meaning: str, labels: Sequence[str], rows: Rows, merge: Callable[[list[float]], float] = sum
) -> Metric:
    return _filled(GaugeMetricFamily(PREFIX + name, meaning, labels=labels), labels, rows, merge)


def single(name: str, meaning: str, value: float) -> Metric:
    return gauge(name, meaning, [], [((), value)])


def _filled(
    family: CounterMetricFamily | GaugeMetricFamily,
    labels: Sequence[str],
    rows: Rows,
    merge: Callable[[list[float]], float],
) -> Metric:
    """Rows with the same labels are merged, and so are all past the cap, under `other`."""
    series: dict[tuple[str, ...], list[float]] = {}
    for values, number in rows:
        key = tuple(map(_shortened, values))
        if key not in series and len(series) >= MAX_SERIES:
            key = tuple(v if label in KEPT_LABELS else OTHER for label, v in zip(labels, key, strict=True))
        series.setdefault(key, []).append(number)
    for key, numbers in series.items():
        family.add_metric(key, merge(numbers))
    return family


def _shortened(value: str) -> str:
    if len(value) <= MAX_LABEL:
        return value
    checksum = f"…{zlib.crc32(value.encode()):08x}"  # keeps long names apart
    return value[: MAX_LABEL - len(checksum)] + checksum
