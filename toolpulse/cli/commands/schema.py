"""`toolpulse schema`: what a tool's requests and answers look like."""

import math
from typing import TYPE_CHECKING, Annotated, Final

import typer

from toolpulse import wording
from toolpulse.calls import WINDOW
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.periods import Environment, Since, Until, parse_range
from toolpulse.cli.stored import BIN_DIGITS, has_data, no_data, print_nothing
from toolpulse.errors import ToolPulseError

if TYPE_CHECKING:
    from toolpulse.findings import ToolStatus
    from toolpulse.store.queries.shapes import FieldStats

RANGE_UNITS: Final = {"number": "", "length": " characters", "count": " items"}
FORMAT_NAMES: Final = {"number": "number as text"}
USUAL_RANGE: Final = (0.05, 0.95)
BIN_WIDTH: Final = 2**0.5
EDGE_SLACK: Final = 0.05  # stored edges are rounded


def register(app: typer.Typer) -> None:
    app.command()(schema)


def schema(
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="A name from `toolpulse tools`.")],
    since: Since = None,
    until: Until = None,
    environment: Environment = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Show a tool's fields, by default over its last 7 days of calls, and the relations that it has learned.

    --json includes the JSON Schemas of its requests and answers.

    Example: toolpulse schema external_search --since 2h
    """
    from toolpulse.store.documents import tool_document
    from toolpulse.store.queries import periods
    from toolpulse.store.queries.diff import sample
    from toolpulse.store.queries.reader import Reader
    from toolpulse.store.queries.scope import Period, find_subject
    from toolpulse.store.sqlite import tools

    settings = settings_from(config, data_dir)
    start, end = parse_range(since, until)
    if not has_data(settings.data_dir):
        return print_nothing(no_data(settings.data_dir), as_json)
    with Reader(settings.data_dir) as reader:
        subject = find_subject(reader.db, tool, environment, settings.environment)
        if not (windows := periods.active_windows(reader, subject)):
            raise ToolPulseError(f"{subject.tool!r} has no stored calls.")
        first, last = windows[-1][0], windows[0][0] + WINDOW
        end = last if end is None else end
        start = max(end - periods.BASELINE_SPAN, first) if start is None else start
        seen = sample(reader, subject, Period(start, end))
        status = tools.load(reader.db, *subject)
    if not seen.rates.calls:
        raise ToolPulseError(
            f"{subject.tool!r} has no calls in that range. It has some from {output.moment(first)} "
            f"to {output.moment(last)}."
        )
    if as_json:
        fields = [stats.document() for stats in seen.fields]
        known = tool_document(status) if status else {}
        learned = {key: known.get(key, []) for key in ("relations", "slices")}
        return output.print_json(subject._asdict() | seen.document() | {"fields": fields} | learned)
    calls = wording.count(seen.rates.calls, "call")
    output.say(
        output.text(subject.tool, "bold"), f": {calls}, {output.moment(start)} to {output.moment(end)}"
    )
    for side in ("response", "request"):
        output.say()
        if rows := [_row(stats) for stats in seen.fields if stats.side == side and stats.calls]:
            output.print_table(
                (side.title(), "Type", "Present", "Usual values (ranges are rough)"), rows, right=("Present",)
            )
        else:
            output.say(f"No {side} body was profiled.")
    if status:
        _print_learned(status)
    return None


def _print_learned(status: "ToolStatus") -> None:
    if status.relations:
        output.say()
        rows = ((r.statement, r.state, f"{r.held:,} of {r.checks:,}", r.name) for r in status.relations)
        output.print_table(("Relation", "State", "Held in", "Name"), rows, right=("Held in",))
    if status.slices:
        output.say()
        output.say(
            "Sliced by ",
            ", ".join(f"{s.by} ({wording.count(s.values, 'value')})" for s in status.slices),
            ".",
        )
    for loss in status.past_limits:
        output.say(f"Past a limit: {loss}.")


def _row(stats: "FieldStats") -> tuple[str, ...]:
    types = wording.shares(stats["type"].shares)
    return stats.field or "(body)", types, wording.percent(stats.present_share), _usual_values(stats)


def _usual_values(stats: "FieldStats") -> str:
    if set(read_as := stats["text_format"].shares) - {"text"}:
        values, parts = {}, [f"read as {wording.shares(read_as)}"]
    elif values := stats["value"].shares:
        parts = [wording.shares(values)]
    else:
        formats = {FORMAT_NAMES.get(name, name): share for name, share in stats["format"].shares.items()}
        parts = [wording.shares(formats)] if set(formats) - {"text"} else []
    for aspect, unit in RANGE_UNITS.items():
        low, high = map(stats[aspect].quantile, USUAL_RANGE)
        if low is not None and high is not None and not (values and aspect == "length"):
            span = _span(low, high, whole=bool(unit))
            parts.append(span + (unit.removesuffix("s") if span == "1" else unit))
    return "; ".join(parts)


def _span(low: float, high: float, *, whole: bool) -> str:
    """From one bin's lower edge to another's upper edge. A bin is named by its edge nearer to zero."""
    low, high = min(low, low * BIN_WIDTH), max(high, high * BIN_WIDTH)
    if whole:  # the upper edge is not in the bin
        low, high = math.ceil(low - EDGE_SLACK), max(math.ceil(high - EDGE_SLACK) - 1, 0)
    ends = [wording.number(end, BIN_DIGITS) for end in (low, high)]
    return ends[0] if low >= high else " to ".join(ends)
