"""`toolpulse fleet status` and `import`."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.stored import has_data, require_data
from toolpulse.errors import ToolPulseError


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Run many monitors on NATS JetStream.", no_args_is_help=True)
    group.command()(status)
    group.command("import")(import_folder)
    app.add_typer(group, name="fleet")


def status(data_dir: DataDir = None, config: ConfigFile = None, as_json: Json = False) -> None:
    """Show who holds each partition and how far behind it is, as this monitor sees it.

    Example: toolpulse fleet status
    """
    from toolpulse.store import state
    from toolpulse.store.documents import iso
    from toolpulse.store.sqlite import fleet

    folder, found = settings_from(config, data_dir).data_dir, None
    if has_data(folder):
        with closing(state.connect(folder)) as db:
            found = fleet.load(db)
    if not (found and found.seen_at):
        raise ToolPulseError(
            f"No monitor on {folder} has reached a fleet. One that has just started needs some seconds. "
            "Otherwise set fleet.servers, and start one."
        )
    lags = [max(time.time() - p.stored_until, 0) if p.stored_until else None for p in found.partitions]
    rows = [(n, p.holder, lag) for n, (p, lag) in enumerate(zip(found.partitions, lags, strict=True))]
    if as_json:
        partitions = [dict(zip(("partition", "holder", "lag_seconds"), row, strict=True)) for row in rows]
        output.print_json({"seen_at": iso(found.seen_at), "monitors": found.nodes, "partitions": partitions})
        return
    output.say(f"{wording.count(found.nodes, 'monitor')}, as of {output.moment(found.seen_at)}.")
    shown = [(str(n), holder or "nobody", lag and wording.duration(lag)) for n, holder, lag in rows]
    output.print_table(("Partition", "Held by", "Behind by"), shown)


def import_folder(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The single machine's data folder.")],
    config: ConfigFile = None,
) -> None:
    """Copy a single machine's calls, baselines and incidents into a new fleet. Stop every monitor first.

    Example: toolpulse fleet import ~/.toolpulse --config fleet.toml
    """
    settings = settings_from(config, None)
    if not settings.fleet.servers:
        raise ToolPulseError("There is no fleet to import into. Set fleet.servers.")
    require_data(folder)

    from toolpulse.fleet.partitions.moving import move_in

    calls, tools = move_in(settings, folder)
    moved = f"{wording.count(calls, 'call')} of {wording.count(tools, 'tool')}"
    output.say(
        f"Imported {moved} into the fleet {settings.fleet.name}. Start its monitors on new data folders."
    )
