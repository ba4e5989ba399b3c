"""Fields as the pages show them: a line of a schema diff, or a row of a tool's table."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Final, Literal, NamedTuple

from toolpulse import paths, wording
from toolpulse.readers.registry import TITLES
from toolpulse.store.queries.diff import Diff
from toolpulse.store.queries.examples import values_at
from toolpulse.store.queries.shapes import BINNED, FieldStats, reading_order
from toolpulse.web.pages import charts, ranges

MEASURES: Final = {"number": ("number", ""), "string": ("length", "character"), "array": ("count", "item")}
FEWEST_BINS_DRAWN: Final = 4
EXAMPLE_DIGITS: Final = 5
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


def field_row(stats: FieldStats, schema: Mapping[str, Any] | None, example: Any) -> FieldRow:
    """Its usual values are those of its commonest type. `schema` and `example` are of the whole body."""
    types, path = stats["type"].shares, paths.parse(stats.field or paths.WHOLE_BODY)
    described = wording.shares(types)
    if formats := {TITLES.get(name, name): share for name, share in stats["text_format"].shares.items()}:
        described += f" ({wording.shares(formats)})"
    about = stats.field or WHOLE_BODY, described, stats.present_share
    commonest = next((name for name in types if name != "null"), "null")
    if commonest in ("string", "boolean") and (values := stats["value"].shares):
        return FieldRow(*about, wording.shares(values), None)
    if commonest == "string" and (special := _special_formats(stats)):
        return FieldRow(*about, f"format: {wording.shares(special)}", None)
    aspect, unit = MEASURES.get(commonest, ("", ""))
    declared = set(_types_at(schema or {}, path))
    usual = ranges.usual(
        stats[aspect], whole=bool(unit) or ("integer" in declared and "number" not in declared)
    )
    if usual and unit:
        usual += f" {unit}{'s' * (usual != '1')}"
    elif " to " in usual and (seen := [v for v in values_at(example, path) if type(v) in (int, float)]):
        usual += f", such as {seen[0] if type(seen[0]) is int else wording.number(seen[0], EXAMPLE_DIGITS)}"
    histogram = charts.spark([share for _, share in stats[aspect].bins])
    return FieldRow(*about, usual, histogram if histogram.width >= FEWEST_BINS_DRAWN else None)


def _types_at(schema: Mapping[str, Any], path: paths.Path) -> Iterator[str]:
    """Only the JSON Schema tells whole numbers from others."""
    for variant in schema.get("anyOf") or [schema]:
        if not path:
            yield from [kinds] if isinstance(kinds := variant.get("type", []), str) else kinds
        elif isinstance(path[0], str):
            yield from _types_at(variant.get("properties", {}).get(path[0], {}), path[1:])
        else:
            inside = "additionalProperties" if path[0] == paths.ANY_KEY else "items"
            yield from _types_at(variant.get(inside) or {}, path[1:])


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
