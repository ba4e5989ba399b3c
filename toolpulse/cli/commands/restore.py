"""`toolpulse restore`: a data folder from a backup."""

from pathlib import Path
from typing import Annotated

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, settings_from


def register(app: typer.Typer) -> None:
    app.command()(restore)


def restore(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", exists=True, dir_okay=False, help="A file from `toolpulse backup`."),
    ],
    replace: Annotated[
        bool, typer.Option("--replace", help="Move the folder's present data to snapshots/ first.")
    ] = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Fill a data folder from a backup. No monitor may be writing to that folder.

    Example: toolpulse restore toolpulse.tar --data-dir /var/lib/toolpulse
    """
    from toolpulse.store import backup

    folder = settings_from(config, data_dir).data_dir
    index, replaced = backup.restore(file, folder, replace=replace)
    calls = wording.count(index.calls, "call")
    output.say(f"Restored {calls} to {folder}, as of {output.moment(index.created_at)}.")
    if replaced:
        output.say(f"What was there before is in {replaced}.")
