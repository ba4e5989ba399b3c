"""`toolpulse accept`: a change is the new normal."""

from contextlib import closing
from typing import Annotated

import typer

from toolpulse.cli import output
from toolpulse.cli.actions import see_through
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.stored import require_data


def register(app: typer.Typer) -> None:
    app.command()(accept)


def accept(
    target: Annotated[str, typer.Argument(metavar="ID", help="An incident or a finding. Its start will do.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit log.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Reopen what was accepted, within 3 days.")] = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Take an incident, or one finding, as the new normal. A different break still pages.

    Example: toolpulse accept 6ccfff8c --reason "the agent now parses both"
    """
    from toolpulse.monitor import operations
    from toolpulse.store import state
    from toolpulse.store.sqlite import actions

    settings = settings_from(config, data_dir)
    require_data(settings.data_dir)
    with closing(state.connect(settings.data_dir)) as db:
        request = operations.undo_accept if undo else operations.accept
        findings = request(db, target, actor=actions.local_actor(), reason=reason)
        applied = see_through(settings)
        kept = operations.still_accepted(db, findings) if undo and applied else []
    done = [finding for finding in findings if finding not in kept]
    if as_json:
        return output.print_json(
            {"reopened" if undo else "accepted": [f.id for f in done], "applied": applied}
        )
    for finding in done:
        output.say(f"{'Reopened' if undo else 'Accepted'} for {finding.tool}: {finding.summary}.")
    for finding in kept:
        output.say(f"Too late to reopen for {finding.tool}: {finding.summary}.")
    return None
