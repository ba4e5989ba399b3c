"""Fields as the pages show them: a line of a schema diff, or a row of a tool's table."""

import math
from collections.abc import Collection, Iterator
from typing import Final, Literal, NamedTuple

from toolpulse import wording
from toolpulse.profile import bins
from toolpulse.store.queries.diff import Diff
from toolpulse.store.queries.shapes import BINNED, FieldStats, reading_order
from toolpulse.web.pages import charts

MEASURES: Final = {"number": ("number", ""), "string": ("length", "character"), "array": ("count", "item")}
FEWEST_BINS_DRAWN: Final = 4
BIN_WIDTH: Final = 2 ** (1 / bins.BINS_PER_DOUBLING)
WHOLE_BODY: Final = "(the body)"


class DiffLine(NamedTuple):
    role: Literal["same", "old", "new"]
    side: str
    field: str
    text: str


class FieldRow(NamedTuple):
    field: str
    types: str
    present_share: float
    values: str
    histogram: charts.Spark | None


def schema_lines(diff: Diff) -> Iterator[DiffLine]:
    """Every field that changed, and for context those that both periods have."""
    changed: dict[tuple[str, str | None], set[str]] = {}
    for change in diff.changes:
        if change.kind not in BINNED:
            changed.setdefault((change.side, change.field), set()).add(change.kind)
    old, new = (
        {(stats.side, stats.field): stats for stats in sample.fields if stats.calls and stats.side != "call"}
        for sample in (diff.before, diff.after)
    )
    for stats in sorted((old | new).values(), key=reading_order):
        key, name = (stats.side, stats.field), stats.field or WHOLE_BODY
        if key in changed and key in old:
            yield DiffLine("old", stats.side, name, _described(old[key], changed[key]))
        if key in changed and key in new:
            yield DiffLine("new", stats.side, name, _described(new[key], changed[key]))
        elif key in old and key in new:
            yield DiffLine("same", stats.side, name, _described(stats, ()))


def field_row(stats: FieldStats) -> FieldRow:
    """Its usual values are those of its commonest type."""
    types = stats["type"].shares
    about = stats.field or WHOLE_BODY, wording.shares(types), stats.present_share
    commonest = next((name for name in types if name != "null"), "null")
    if commonest in ("string", "boolean") and (values := stats["value"].shares or _special_formats(stats)):
        return FieldRow(*about, wording.shares(values), None)
    aspect, unit = MEASURES.get(commonest, ("", ""))
    if (median := stats[aspect].quantile(0.5)) is None:
        return FieldRow(*about, "", None)
    usual = f"{_whole_numbers(median)} {unit}{'s' * (median != 1)}" if unit else about_bin(median, aspect)
    histogram = charts.spark([share for _, share in stats[aspect].bins])
    return FieldRow(*about, usual, histogram if histogram.width >= FEWEST_BINS_DRAWN else None)


def about_bin(edge: float, aspect: str) -> str:
    """A bin is named by its edge nearer to zero, and its middle stands for it best."""
    middle = edge * BIN_WIDTH**0.5
    rough = float(f"{middle if aspect == 'number' else round(middle):.2g}")
    return f"about {wording.number(rough)}" if edge else "0"


def _whole_numbers(edge: float) -> str:
    """Those that a bin holds. Its edge comes rounded."""
    if not edge:
        return "0"
    number = round(math.log(edge, BIN_WIDTH))
    least, beyond = (math.ceil(2 ** (each / bins.BINS_PER_DOUBLING)) for each in (number, number + 1))
    return f"{least:,}" if beyond <= least + 1 else f"{least:,} to {beyond - 1:,}"


def _described(stats: FieldStats, changes: Collection[str]) -> str:
    parts = [wording.shares(stats["type"].shares)]
    if "format" in changes or _special_formats(stats):
        parts.append(f"format: {wording.shares(stats['format'].shares)}")
    if "value" in changes:
        parts.append(f"values: {wording.shares(stats['value'].shares)}")
    if "presence" in changes or round(stats.present_share, 2) < 1:
        parts.append(f"present in {wording.percent(stats.present_share)}")
    return " · ".join(filter(None, parts))


def _special_formats(stats: FieldStats) -> dict[str, float]:
    shares = stats["format"].shares
    return shares if set(shares) - {"text"} else {}
