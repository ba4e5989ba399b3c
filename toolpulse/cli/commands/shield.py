"""`toolpulse shield`: show an incident's rule, or turn it on or off."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from toolpulse.cli import output
from toolpulse.cli.actions import see_through
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.stored import require_data
from toolpulse.errors import ToolPulseError

if TYPE_CHECKING:
    from toolpulse.findings import Incident, ShieldMode


def register(app: typer.Typer) -> None:
    app.command()(shield)


def shield(
    incident: Annotated[str, typer.Argument(metavar="INCIDENT", help="An incident's id, or its start.")],
    on: Annotated[bool, typer.Option("--on", help="Turn on what the incident proposes.")] = False,
    block: Annotated[bool, typer.Option("--block", help="Repair what can be, and block the rest.")] = False,
    off: Annotated[bool, typer.Option("--off", help="Let every answer through as it is.")] = False,
    rules: Annotated[
        list[str] | None,
        typer.Option("--rule", metavar="RULE", help="Turn it on with a rule of your own. May be repeated."),
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit log.")] = "",
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Keep a broken tool's answers from agents. Without a flag, it only shows what it would do.

    Example: toolpulse shield 3f9a --on
    """
    import msgspec

    from toolpulse.monitor import operations
    from toolpulse.store import state
    from toolpulse.store.sqlite import actions, incidents

    if off and (on or block or rules):
        raise ToolPulseError("--off cannot go with --on, --block or --rule.")
    settings, applied = settings_from(config, data_dir), True
    require_data(settings.data_dir)
    with closing(state.connect(settings.data_dir)) as db:
        found = incidents.find(db, incident)
        if on or block or off or rules:
            mode: ShieldMode | None = "off" if off else "block" if block else None
            operations.shield(db, found, mode, actor=actions.local_actor(), reason=reason, rules=rules or ())
            applied = see_through(settings)
            found = incidents.find(db, found.id)
    if as_json:
        output.print_json({"id": found.id, "applied": applied, "shield": msgspec.to_builtins(found.shield)})
    else:
        _print_shield(found)


def _print_shield(incident: "Incident") -> None:
    from toolpulse.incidents.shield import described

    output.say(output.text(incident.tool, "bold"), f": {incident.title}")
    output.say()
    for line in described(incident) or ["The shield can do nothing here: it is not about what answers hold."]:
        output.print_block(line)
