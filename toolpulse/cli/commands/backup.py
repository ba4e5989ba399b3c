"""`toolpulse backup`: everything stored, as one file."""

from pathlib import Path
from typing import Annotated

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, data_dir_from
from toolpulse.cli.stored import new_file, require_data


def register(app: typer.Typer) -> None:
    app.command()(backup)


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The tar file to write.")],
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Save calls, baselines and incidents to one file. The monitor may keep running.

    The spool, the CA and the settings file are left out.

    Example: toolpulse backup toolpulse.tar
    """
    from rich.filesize import decimal

    from toolpulse.store.backup import back_up

    folder = data_dir_from(config, data_dir)
    require_data(folder)
    with new_file(file, force=force) as partial:
        index = back_up(folder, partial)
    output.say(f"Saved {wording.count(index.calls, 'call')} to {file} ({decimal(file.stat().st_size)}).")
