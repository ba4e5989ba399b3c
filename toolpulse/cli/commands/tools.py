"""`toolpulse tools`: each tool's state, traffic and reach."""

from contextlib import closing
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Final

import typer

from toolpulse import wording
from toolpulse.calls import DEFAULT_ENVIRONMENT
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, data_dir_from
from toolpulse.cli.periods import Environment
from toolpulse.cli.stored import has_data, no_data, print_nothing

if TYPE_CHECKING:
    from toolpulse.findings import Incident, ToolStatus

# The counters of what ToolPulse did not get to see.
LOSSES: Final = {
    "dropped": "Records dropped",
    "bodies_skipped": "Bodies not read",
    "overflow": "Sightings past a cap",
    "store_damaged_files": "Damaged files set aside",
}
DETAILED_UP_TO: Final = 3  # tools


def register(app: typer.Typer) -> None:
    app.command()(tools)


def tools(
    tool: Annotated[str | None, typer.Argument(metavar="[TOOL]", help="Show this tool in full.")] = None,
    environment: Environment = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """List tools, their state, what can be detected on each, and what is already wrong.

    Example: toolpulse tools external_search
    """
    from toolpulse.store import state
    from toolpulse.store.documents import tool_document
    from toolpulse.store.queries.scope import find_tool
    from toolpulse.store.sqlite import counters, incidents
    from toolpulse.store.sqlite import tools as stored_tools

    folder = data_dir_from(config, data_dir)
    if not has_data(folder):
        return print_nothing(no_data(folder), as_json)
    with closing(state.connect(folder)) as db:
        name = None if tool is None else find_tool(db, tool)
        known, unresolved, counts = (
            stored_tools.load_all(db),
            incidents.load_open_parts(db),
            counters.read(db),
        )
    statuses = [s for s in known if name in (None, s.tool) and environment in (None, s.environment)]
    opened: dict[tuple[str, str], list[Incident]] = {(s.tool, s.environment): [] for s in statuses}
    for incident in unresolved:
        opened.get((incident.tool, incident.environment), []).append(incident)
    if not statuses:
        none_yet = f"No tool's calls are in {folder} yet. Those that probes cause are only in SQL."
        print_nothing(f"No calls in the environment {environment!r}." if known else none_yet, as_json)
    elif as_json:
        ids = {key: [incident.id for incident in found] for key, found in opened.items()}
        output.print_json(
            [tool_document(s) | {"open_incidents": ids[s.tool, s.environment]} for s in statuses]
        )
    else:
        _print_tools(statuses, opened, detailed=tool is not None or len(statuses) <= DETAILED_UP_TO)
        _print_first_report(statuses, known)
    if not as_json and tool is None:
        _print_losses(counts, statuses)
    return None


def _print_tools(
    statuses: list["ToolStatus"], opened: dict[tuple[str, str], list["Incident"]], *, detailed: bool
) -> None:
    several = len({status.environment for status in statuses}) > 1
    names = [f"{s.tool} ({s.environment})" if several else s.tool for s in statuses]
    figures = ("Calls", "Per day", "Errors", "Empty", "Retries")
    output.print_table(
        ("Tool", "State", "Open", *figures, "Last call"),
        (_row(name, s, opened[s.tool, s.environment]) for name, s in zip(names, statuses, strict=True)),
        right=figures,
    )
    if detailed:
        for name, status in zip(names, statuses, strict=True):
            _print_detail(name, status, opened[status.tool, status.environment])
        return
    output.say()
    output.print_table(("Tool", "Detection"), zip(names, map(_outlook, statuses), strict=True))
    output.say()
    output.say(
        "`toolpulse tools TOOL` lists every kind of change that a tool's volume can reveal.", style="dim"
    )


def _row(name: str, status: "ToolStatus", opened: list["Incident"]) -> list[object]:
    from toolpulse.findings import RANK

    worst = max((incident.severity for incident in opened), key=RANK.__getitem__, default=None)
    totals = (status.errors, status.empties, status.retries)
    return [
        name,
        output.badge(status.state),
        worst and output.badge(worst),
        f"{status.calls:,}",
        f"{status.calls_per_day:,.0f}",
        *(wording.percent(total / status.calls if status.calls else None) for total in totals),
        output.moment(status.last_seen),
    ]


def _outlook(status: "ToolStatus") -> str:
    if status.rule.get("ignore"):
        return "ignored by the settings"
    if status.needs or not status.reach:
        return status.needs and f"needs {status.needs.removeprefix('needs ')}"
    return f"{status.reach[0].change}: {_delay(status.reach[0].seconds)}"


def _delay(seconds: float | None) -> str:
    return "too few calls to tell" if seconds is None else f"about {wording.duration(max(seconds, 1))}"


def _print_detail(name: str, status: "ToolStatus", opened: list["Incident"]) -> None:
    output.say()
    output.say(name, style="bold")
    host = f" on {status.host}" if status.host else ""
    fields = wording.count(status.fields, "field")
    output.say(f"First seen {output.moment(status.first_seen)}{host}; {fields}.", indent=2)
    if status.rule.get("ignore"):
        output.say("The settings ignore it, so nothing is raised.", indent=2)
    elif status.needs:
        output.say(f"Learning: {_outlook(status).rstrip('.')}.", indent=2)
    if status.fields_dropped:
        output.say(f"{_past_cap(status.fields_dropped)}.", indent=2)
    for incident in opened:
        output.say("Open ", output.badge(incident.severity), f" {incident.id}: {incident.title}", indent=2)
    if status.reach:
        rows = ((reach.change, _delay(reach.seconds)) for reach in status.reach)
        output.print_table(("At this volume it detects", "In"), rows, indent=2)


def _print_first_report(statuses: list["ToolStatus"], known: list["ToolStatus"]) -> None:
    from toolpulse.store.queries.first_report import first_report, pin_advice

    if found := first_report(statuses, known):
        output.say()
        output.say("Already wrong", style="bold")
    for step, alike in groupby(found, key=lambda each: each[1].next_step):
        for status, problem in alike:
            where = f" ({status.environment})" if status.environment != DEFAULT_ENVIRONMENT else ""
            output.say(f"{status.tool}{where}: {problem.summary}.", indent=2)
        output.say(step, style="dim", indent=4)
    if advice := pin_advice(statuses):
        output.say()
        output.say(advice)


def _past_cap(sightings: int) -> str:
    return f"{wording.count(sightings, 'sighting')} of fields past the cap"


def _print_losses(counts: dict[str, dict[str, float]], statuses: list["ToolStatus"]) -> None:
    losses = [
        f"{meaning}{f' ({label})' if label else ''}: {value:,.0f}"
        for name, meaning in LOSSES.items()
        for label, value in counts.get(name, {}).items()
        if value
    ]
    losses += [f"{s.tool}: {_past_cap(s.fields_dropped)}" for s in statuses if s.fields_dropped]
    losses += [f"{s.tool}: {loss}" for s in statuses for loss in s.past_limits]
    if losses:
        output.say()
        output.say("Left out", style="bold")
    for loss in losses:
        output.say(loss, indent=2)
