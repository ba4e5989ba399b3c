"""`toolpulse incidents`: the list, or one incident's whole story."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, data_dir_from
from toolpulse.cli.periods import Environment
from toolpulse.cli.probe_runs import print_probe_results
from toolpulse.cli.stored import has_data, no_data, print_nothing, require_data

if TYPE_CHECKING:
    from toolpulse.findings import Finding, Incident
    from toolpulse.probes.review import FalseAlarms


def register(app: typer.Typer) -> None:
    app.command()(incidents)


def incidents(
    incident_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Show this incident in full. Its start will do.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Include resolved incidents.")] = False,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tool.")] = None,
    environment: Environment = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """List open incidents, or tell the story of one.

    Example: toolpulse incidents --all --tool external_search
    """
    from toolpulse.findings import RANK
    from toolpulse.probes.review import false_alarms
    from toolpulse.store import state
    from toolpulse.store.documents import incident_document
    from toolpulse.store.queries.scope import find_tool
    from toolpulse.store.sqlite import incidents as stored

    folder = data_dir_from(config, data_dir)
    if incident_id is not None:
        require_data(folder)
        with closing(state.connect(folder)) as db:
            incident = stored.find(db, incident_id)
            if as_json:
                return output.print_json(incident_document(incident))
            print_incident(incident, false_alarms(db))
            return print_probe_results(db, incident)
    if not has_data(folder):
        return print_nothing(no_data(folder), as_json)
    with closing(state.connect(folder)) as db:
        found, marks = stored.load_all(db), false_alarms(db)
        if tool is not None:
            found = stored.load_for_tool(
                db, find_tool(db, tool, {name for each in found for name in each.tools})
            )
    found = [incident for incident in found if environment in (None, incident.environment)]
    unresolved = sorted((i for i in found if i.resolved_at is None), key=lambda i: -RANK[i.severity])
    resolved = [incident for incident in found if incident.resolved_at is not None]
    shown = unresolved + resolved if everything else unresolved
    if as_json:
        output.print_json([incident_document(incident) for incident in shown])
    elif shown:
        _print_list(shown, marks)
    else:
        output.say(
            f"No open incidents. --all shows {len(resolved):,} resolved." if found else "No incidents."
        )
    return None


def print_incident(incident: "Incident", marks: "FalseAlarms | None" = None) -> None:
    from toolpulse.store.sqlite.probes import PREFIX

    output.say(
        output.badge(incident.severity), " ", output.text(f"{incident.tool}: {incident.title}", "bold")
    )
    if incident.story:
        output.say()
        output.say(incident.story)
    output.say()
    delay = wording.duration(incident.opened_at - incident.onset)
    facts = {
        "Incident": f"{incident.id}, {_status(incident, marks)}",
        "Where": ", ".join(filter(None, (incident.host, f"environment {incident.environment}"))),
        "Onset": output.moment(incident.onset),
        "Opened": f"{output.moment(incident.opened_at)} ({delay} later)",
        "Paged": incident.paged_at and output.moment(incident.paged_at),
        "Resolved": incident.resolved_at and output.moment(incident.resolved_at),
        "Changed": None if incident.origin == "unclear" else f"the {incident.origin}",
        "Agents": ", ".join(incident.agents),
    }
    output.print_facts(facts)
    for finding in incident.findings:
        output.say()
        _print_finding(finding, incident.tool)
    if incident.sql:
        output.say()
        output.say("Dig in with `toolpulse sql`:", style="bold")
        output.print_block(incident.sql, indent=2)
    if not incident.tool.startswith(PREFIX):  # a probe has no traffic to compare
        output.say()
        output.say(f"`toolpulse diff --incident {incident.id}` compares every field.", style="dim")


def _print_finding(finding: "Finding", tool: str) -> None:
    from toolpulse.incidents.story import recovery

    place = f"{finding.side} {finding.field}" if finding.field else "the whole call"
    place += "" if finding.tool == tool else f" of {finding.tool}"
    muted = " (muted)" if finding.muted else ""
    output.say(output.badge(finding.severity), " ", output.text(f"{finding.kind}, {place}{muted}", "bold"))
    output.say(finding.summary, indent=2)
    share = None
    if finding.share is not None:
        usual = (
            "" if finding.baseline_share is None else f" (baseline {wording.percent(finding.baseline_share)})"
        )
        share = f"{wording.percent(finding.share)} of {wording.count(finding.calls, 'call')}{usual}"
    facts = {
        "Before": finding.before,
        "After": finding.after,
        "Share": share,
        "Lately": finding.last_bad_at and not finding.ended_at and recovery(finding),
        "Quieter": finding.exemption and f"by the exemption `{finding.exemption}`",
        "Onset": f"{output.moment(finding.onset)}, detected {output.moment(finding.detected_at)}",
        "Ended": finding.ended_at and f"{output.moment(finding.ended_at)}, {finding.ending}",
        "Agents": ", ".join(finding.agents),
        "Traces": ", ".join(finding.traces),
        "Finding": finding.id,
    }
    output.print_facts(facts, indent=2)


def _status(incident: "Incident", marks: "FalseAlarms | None") -> str:
    ending = marks.ending(incident) if marks else incident.resolution
    status = "open" if incident.resolved_at is None else ending or "resolved"
    return f"{status} (shadow)" if incident.shadow else status


def _print_list(shown: list["Incident"], marks: "FalseAlarms") -> None:
    several = len({incident.environment for incident in shown}) > 1
    output.print_table(
        ("ID", "Severity", "Status", "Opened", "Tool", "What changed"),
        (
            (
                i.id,
                output.badge(i.severity),
                _status(i, marks),
                output.moment(i.opened_at),
                f"{i.tool} ({i.environment})" if several else i.tool,
                i.title,
            )
            for i in shown
        ),
        whole=("ID", "Severity"),
    )
    output.say()
    output.say(f"`toolpulse incidents {shown[0].id}` tells the whole story.", style="dim")
