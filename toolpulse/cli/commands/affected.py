"""`toolpulse affected`: the calls that showed a break."""

from typing import TYPE_CHECKING, Annotated, Final

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.stored import require_data
from toolpulse.errors import ToolPulseError

if TYPE_CHECKING:
    from toolpulse.store.queries.affected import Totals

TABLE_ROWS: Final = 100


def register(app: typer.Typer) -> None:
    app.command()(affected)


def affected(
    incident: Annotated[str, typer.Argument(metavar="INCIDENT", help="An incident's id, or its start.")],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print every call as CSV.")] = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """List the calls that showed an incident's break, with their agents, sessions and traces.

    Example: toolpulse affected 3f9a --csv > poisoned.csv
    """
    from toolpulse.store.queries import affected as query
    from toolpulse.store.queries.reader import Reader
    from toolpulse.store.sqlite import incidents

    if as_csv and as_json:
        raise ToolPulseError("Give --csv or --json, not both.")
    settings = settings_from(config, data_dir)
    require_data(settings.data_dir)
    with Reader(settings.data_dir) as reader:
        found = incidents.find(reader.db, incident)
        totals = query.totals(reader, found)
        calls = query.calls(reader, found, None if as_csv or as_json else TABLE_ROWS)
    if as_json:
        about = {"incident": found.id, "totals": totals.document(), "caveats": query.caveats(found)}
        return output.print_json(about | {"calls": [call.document(settings.web) for call in calls]})
    if as_csv:
        print(query.as_csv(calls, settings.web), end="")
    elif calls:
        _print_totals(totals)
        output.say()
        link = settings.web.link_to_trace
        output.print_table(
            ("Time", "Tool", "Agent", "Session", "Trace", "Answer"),
            (
                (output.moment(c.time), c.tool, c.agent, c.session, link(c.trace_id) or c.trace_id, c.fate)
                for c in calls
            ),
        )
        if totals.calls > len(calls):
            output.say(f"These are the first {len(calls)}. --csv and --json give all {totals.calls:,}.")
    else:
        output.say(f"No stored call shows the break of {found.id}.")
    for caveat in query.caveats(found):
        output.note(caveat)
    return None


def _print_totals(totals: "Totals") -> None:
    caught = f"{totals.repaired:,} repaired, {totals.blocked:,} blocked"
    output.print_facts(
        {
            "Calls": f"{totals.calls:,}: {totals.reached_agents:,} reached an agent, {caught}",
            "First": output.moment(totals.first),
            "Last": output.moment(totals.last),
            "Agents": ", ".join(totals.agents),
            "In": f"{wording.count(totals.sessions, 'session')} and {wording.count(totals.traces, 'trace')}",
        }
    )
