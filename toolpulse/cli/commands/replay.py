"""`toolpulse replay`: runs recorded traffic through the monitor."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Final

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.progress import Recordings, reading

if TYPE_CHECKING:
    from toolpulse.monitor.replay import Replayed

SEND_SECONDS: Final = 60
MOST_INCIDENTS_SHOWN: Final = 20

_COUNTED: Final = {
    "dropped": "Dropped",
    "bodies_skipped": "Bodies not analysed",
    "overflow": "Past the caps",
    "late_calls": "Older than the tool's latest calls, so learned from but not tested",
    "future_calls": "Dated in the future, so stored as of now",
    "monitor_errors": "Faults in the monitor",
}


def register(app: typer.Typer) -> None:
    app.command()(replay)


def replay(
    files: Recordings,
    send: Annotated[bool, typer.Option("--send", help="Send the alerts to the configured channels.")] = False,
    environment: Annotated[str | None, typer.Option(metavar="NAME", help="For calls that name none.")] = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Learn from recorded traffic, and raise the incidents in it. Calls already stored are skipped.

    Example: toolpulse replay last-week.jsonl.gz
    """
    from toolpulse.alerts.dispatcher import Dispatcher
    from toolpulse.monitor import replay as replaying
    from toolpulse.store.documents import incident_document
    from toolpulse.store.layout import Layout
    from toolpulse.store.locks import has_writer, turn_to_write

    settings = settings_from(config, data_dir, environment=environment)
    layout = Layout(settings.data_dir)
    with ExitStack() as stack:
        if layout.exists and not layout.is_view and has_writer(layout):
            output.note(
                "The running monitor pauses for this replay. Live calls wait in the spool until then."
            )
            stack.enter_context(turn_to_write(layout))
        progress = stack.enter_context(reading())
        result = replaying.replay(
            settings, files, sends=send, on_problem=progress.on_problem, on_progress=progress.on_progress
        )
    if as_json:
        totals = {"calls": result.calls, "already_stored": result.already_stored, "tools": len(result.tools)}
        found = [incident_document(incident) for incident in result.incidents]
        output.print_json(
            totals | {"problems": progress.problems, "counts": result.counts, "incidents": found}
        )
    else:
        _print(result)
    if send and not Dispatcher(settings).flush(SEND_SECONDS):
        output.note("Some alerts are still waiting. `toolpulse run` goes on trying to deliver them.")


def _print(result: "Replayed") -> None:
    known = f", and skipped {result.already_stored:,} already stored" if result.already_stored else ""
    calls, tools = wording.count(result.calls, "call"), wording.count(len(result.tools), "tool")
    output.say(f"Replayed {calls} of {tools}{known}.")
    for name, amounts in result.counts.items():
        listed = ", ".join(
            f"{amount:,.0f} ({label.replace('_', ' ')})".removesuffix(" ()")
            for label, amount in amounts.items()
        )
        output.say(f"{_COUNTED.get(name, name.replace('_', ' ').capitalize())}: {listed}.")
    loud = [incident for incident in result.incidents if incident.severity != "notice"]
    for incident in loud[-MOST_INCIDENTS_SHOWN:]:
        about = f" {incident.id} {output.moment(incident.opened_at)} {incident.tool}: {incident.title}"
        output.say(output.badge(incident.severity), about)
    if loud:
        output.say(
            f"{wording.count(len(loud), 'incident')}. `toolpulse incidents --all` has more.", style="dim"
        )
    else:
        output.say(
            "No pages or warnings. `toolpulse tools` shows what was learned, and what is already wrong.",
            style="dim",
        )
