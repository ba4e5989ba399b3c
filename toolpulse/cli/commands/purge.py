"""`toolpulse purge`: removes a tool or a time range for good."""

import sys
from typing import Annotated

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.periods import Since, Until, parse_range
from toolpulse.cli.stored import require_data
from toolpulse.errors import ToolPulseError


def register(app: typer.Typer) -> None:
    app.command()(purge)


def purge(
    tool: Annotated[str | None, typer.Argument(metavar="[TOOL]", help="Only this tool's data.")] = None,
    since: Since = None,
    until: Until = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit log.")] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Delete a tool's data, or a time range, for good. The monitor may keep running.

    Example: toolpulse purge crm_lookup --until 2026-05-01 --yes
    """
    from toolpulse.monitor.carrying_out import carry_out_actions
    from toolpulse.store import purge as purging
    from toolpulse.store.queries.reader import Reader
    from toolpulse.store.queries.scope import find_tool
    from toolpulse.store.sqlite import actions

    settings = settings_from(config, data_dir)
    folder = settings.data_dir
    start, end = parse_range(since, until)
    if tool is None and start is None and end is None:
        raise ToolPulseError("Say what to purge: a tool, a range with --since or --until, or both.")
    require_data(folder)
    if tool is not None:
        with Reader(folder) as reader:
            # Earlier purges count, so that one which was interrupted can be run again.
            names = reader.rows(
                " UNION ".join(f"SELECT tool FROM {view}" for view in ("calls", "incidents", "actions"))
            )
            tool = find_tool(reader.db, tool, [name for (name,) in names if name])

    def remove(*, pretend: bool) -> dict[str, int]:
        actor = actions.local_actor()
        return purging.purge(
            folder, actor=actor, tool=tool, since=start, until=end, reason=reason, dry_run=pretend
        )

    if not yes and not dry_run:
        plan = f"This would delete {_summary(remove(pretend=True))}."
        if not sys.stdin.isatty():
            raise ToolPulseError(f"{plan} Add --yes to go ahead.")
        typer.confirm(f"{plan} Go ahead?", abort=True, err=True)
    removed = remove(pretend=dry_run)
    if not dry_run and not carry_out_actions(settings):
        output.note("The monitor is busy. It will drop what it learned from these calls when it catches up.")
    if as_json:
        output.print_json({"dry_run": dry_run, "rows": removed})
    else:
        output.say(f"{'This would delete' if dry_run else 'Deleted'} {_summary(removed)}.")


def _summary(removed: dict[str, int]) -> str:
    named = {"calls": "call", "examples": "example", "incidents": "incident"}
    others = sum(rows for table, rows in removed.items() if table not in named)
    listed = ", ".join(wording.count(removed[table], noun) for table, noun in named.items())
    return f"{listed} and {wording.count(others, 'row')} of statistics"
