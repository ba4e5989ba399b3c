"""`toolpulse mute` and `unmute`: keep a tool or a field from alerting for a while."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.actions import see_through
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.periods import Environment, parse_span
from toolpulse.cli.stored import has_data, require_data
from toolpulse.errors import ToolPulseError

if TYPE_CHECKING:
    from toolpulse.store.sqlite.actions import Action

FieldPath = Annotated[
    str | None, typer.Option("--field", metavar="PATH", help="Only this field, and those below it.")
]


def register(app: typer.Typer) -> None:
    app.command()(mute)
    app.command()(unmute)


def mute(
    tool: Annotated[str | None, typer.Argument(metavar="[TOOL]", help="Without one, list the mutes.")] = None,
    span: Annotated[str, typer.Option("--for", metavar="SPAN", help="Such as 30m, 2h or 7d.")] = "1h",
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. Required.")] = "",
    field: FieldPath = None,
    environment: Environment = None,
    incident: Annotated[
        str | None, typer.Option(metavar="ID", help="Also this incident's other tools.")
    ] = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Send no alerts for a tool or a field. Findings are recorded, and alert if they outlast the mute.

    Example: toolpulse mute crm_lookup --field owner --for 2h --reason "vendor migration"
    """
    from toolpulse.monitor import operations
    from toolpulse.store import state
    from toolpulse.store.queries.scope import find_tool
    from toolpulse.store.sqlite import actions, incidents

    settings = settings_from(config, data_dir)
    if tool is None and not has_data(settings.data_dir):
        return _print_mutes([], as_json)
    require_data(settings.data_dir)
    with closing(state.connect(settings.data_dir)) as db:
        if tool is None:
            return _print_mutes(operations.active_mutes(db), as_json)
        if (seconds := parse_span(span)) is None:
            raise ToolPulseError(f"--for cannot be {span!r}. Give a span such as 30m, 2h or 7d.")
        name = find_tool(db, tool, operations.tools_with_incidents(db))
        scope = {
            "field": field,
            "environment": environment,
            "incident": incident and incidents.find(db, incident).id,
        }
        made = operations.mute(db, name, seconds=seconds, actor=actions.local_actor(), reason=reason, **scope)
    see_through(settings)
    return _print_mutes([made], as_json)


def unmute(
    tool: Annotated[str, typer.Argument(metavar="TOOL")],
    field: FieldPath = None,
    environment: Environment = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """End a tool's mutes before they expire.

    Example: toolpulse unmute crm_lookup
    """
    from toolpulse.monitor import operations
    from toolpulse.store import state
    from toolpulse.store.sqlite import actions

    settings = settings_from(config, data_dir)
    require_data(settings.data_dir)
    with closing(state.connect(settings.data_dir)) as db:
        ended = operations.unmute(db, tool, actor=actions.local_actor(), field=field, environment=environment)
    see_through(settings)
    output.say(f"Ended {wording.count(ended, 'mute')} of {tool}.")


def _print_mutes(mutes: list["Action"], as_json: bool) -> None:
    from toolpulse.store.documents import iso

    if as_json:
        output.print_json(
            [
                {"tool": m.tool, "field": m.target, "environment": m.detail["environment"]}
                | {"expires_at": iso(m.expires_at or 0), "actor": m.actor, "reason": m.reason}
                for m in mutes
            ]
        )
    elif mutes:
        rows = [
            (m.tool, m.target, m.detail["environment"], output.moment(m.expires_at), m.actor, m.reason)
            for m in mutes
        ]
        output.print_table(("Tool", "Field", "Environment", "Muted until", "By", "Reason"), rows)
    else:
        output.say("Nothing is muted.")
