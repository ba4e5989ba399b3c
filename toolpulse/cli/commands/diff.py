"""`toolpulse diff`: how a tool differs from its baseline."""

from typing import TYPE_CHECKING, Annotated, Final

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.periods import Environment, Since, Until, parse_range
from toolpulse.cli.stored import BIN_DIGITS, has_data, no_data, print_nothing
from toolpulse.errors import ToolPulseError

if TYPE_CHECKING:
    from toolpulse.store.queries.diff import Change, Diff, Sample

KIND_STYLES: Final = {"type": "red", "removed": "red", "presence": "red", "format": "red", "added": "green"}
BIN_UNITS: Final = {"number": "", "length": " characters", "count": " items", "latency": " ms"}

BaselineTime = Annotated[
    str | None, typer.Option(metavar="TIME", help="Compare with this range, not with the 7 days before.")
]


def register(app: typer.Typer) -> None:
    app.command()(diff)


def diff(
    tool: Annotated[
        str | None, typer.Argument(metavar="[TOOL]", help="A name from `toolpulse tools`.")
    ] = None,
    incident: Annotated[str | None, typer.Option(metavar="ID", help="Compare around this incident.")] = None,
    since: Since = None,
    until: Until = None,
    baseline_since: BaselineTime = None,
    baseline_until: BaselineTime = None,
    environment: Environment = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Compare a tool's latest calls, or its open incident, with the 7 days before.

    Example: toolpulse diff external_search --since 2026-05-26T03:15
    """
    from toolpulse.store.queries import diff as queries
    from toolpulse.store.queries.reader import Reader
    from toolpulse.store.queries.scope import Period, Subject, find_subject, find_tool
    from toolpulse.store.sqlite import aliases, incidents

    settings = settings_from(config, data_dir)
    start, end = parse_range(since, until)
    baseline_start, baseline_end = parse_range(baseline_since, baseline_until, "--baseline-")
    if (baseline_start is None) != (baseline_end is None):
        raise ToolPulseError("Give both --baseline-since and --baseline-until.")
    if tool is None and incident is None:
        raise ToolPulseError("Name a tool or an --incident. `toolpulse tools` lists the tools.")
    baseline = (
        None if baseline_start is None or baseline_end is None else Period(baseline_start, baseline_end)
    )
    if not has_data(settings.data_dir):
        return print_nothing(no_data(settings.data_dir), as_json)
    with Reader(settings.data_dir) as reader:
        around = None if incident is None else incidents.find(reader.db, incident)
        if around is None:
            subject = find_subject(reader.db, tool or "", environment, settings.environment)
        else:
            subject = Subject(aliases.names_of(reader.db, around.tool)[0], around.environment)
            if tool is not None and find_tool(reader.db, tool) != subject.tool:
                raise ToolPulseError(f"Incident {around.id} is about {subject.tool!r}, not {tool!r}.")
        found = queries.diff(reader, subject, incident=around, since=start, until=end, baseline=baseline)
        past = [i for i in incidents.load_parts(reader.db, *subject) if i.severity != "notice"]
    if as_json:
        return output.print_json(found.document())
    _print_diff(found)
    if past and not found.incident:
        output.say()
        output.say(f"`toolpulse diff --incident {past[0].id}` shows its latest incident.", style="dim")
    return None


def _print_diff(found: "Diff") -> None:
    from toolpulse.store.queries.scope import window_of

    around = f", around incident {found.incident.id}" if found.incident else ""
    output.say(output.text(found.subject.tool, "bold"), around)
    output.print_facts({"Before": _extent(found.before), "After": _extent(found.after)})
    output.say()
    if not found.before.rates.calls or not found.after.rates.calls:
        output.say("Nothing to compare: a range has no calls. `toolpulse schema` shows the fields so far.")
        return
    if found.changes:
        output.print_table(("Change", "Side", "Field", "Before", "After"), map(_row, found.changes))
        if found.incident and window_of(found.after.period.since) < found.incident.onset:
            began = output.moment(found.incident.onset)
            output.say(f'"After" is whole windows, so it holds some calls from before {began}.', style="dim")
    else:
        output.say("No field differs by more than chance.")
    output.say()
    sides = (found.before.rates, found.after.rates)
    rows = [
        ("Errors", *(wording.percent(rates.per_call(rates.errors)) for rates in sides)),
        ("Empty answers", *(wording.percent(rates.per_call(rates.empties)) for rates in sides)),
        ("Retries", *(wording.percent(rates.per_call(rates.retries)) for rates in sides)),
    ]
    if any(rates.skipped for rates in sides):
        rows.append(("Unread answers", *(wording.percent(rates.per_call(rates.skipped)) for rates in sides)))
    if any(means := [rates.mean_duration_ms for rates in sides]):
        shown = (wording.NOTHING if mean is None else f"{wording.number(mean)} ms" for mean in means)
        rows.append(("Mean latency", *shown))
    output.print_table(("Rate", "Before", "After"), rows, right=("Before", "After"))


def _extent(seen: "Sample") -> str:
    period = seen.period
    gaps = f", leaving out {wording.count(len(period.gaps), 'incident')}" if period.gaps else ""
    calls = wording.count(seen.rates.calls, "call")
    return f"{output.moment(period.since)} to {output.moment(period.until)}, {calls}{gaps}"


def _row(change: "Change") -> tuple[object, ...]:
    whole = "(call)" if change.side == "call" else "(body)"
    # Outcomes that are new come first, or a long list would hide them.
    after = dict(sorted(change.after.items(), key=lambda item: item[0] in change.before))
    return (
        output.text(change.kind, KIND_STYLES.get(change.kind, "yellow")),
        change.side,
        change.field or whole,
        _describe(change.kind, change.before),
        _describe(change.kind, after),
    )


def _describe(kind: str, outcomes: dict[str, float]) -> str | None:
    from toolpulse.store.queries.shapes import Aspect

    if kind not in BIN_UNITS:
        return wording.shares(outcomes) or None
    low, median, high = (
        wording.number(Aspect(1, outcomes).quantile(level) or 0, BIN_DIGITS) for level in (0.05, 0.5, 0.95)
    )
    spread = "" if low == high else f" ({low} to {high})"
    zeros = f", {wording.percent(outcomes['0'])} zero" if spread and "0" in outcomes else ""
    return f"about {median}{BIN_UNITS[kind]}{spread}{zeros}"
