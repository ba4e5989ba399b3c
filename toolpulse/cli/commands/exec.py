"""`toolpulse exec`."""

import os
import signal
from typing import Annotated

import typer

from toolpulse.cli.commands.env import NoProxy, proxy_variables
from toolpulse.cli.options import ConfigFile, DataDir

# As a shell reports them.
NOT_RUNNABLE = 126
NOT_FOUND = 127


def register(app: typer.Typer) -> None:
    app.command("exec", context_settings={"allow_interspersed_args": False})(execute)


def execute(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="The program and its arguments.")
    ],
    no_proxy: NoProxy = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Run a program with its traffic going through the running proxy.

    \b
    Example:
      toolpulse exec -- python agent.py
    """
    variables = proxy_variables(config, data_dir, no_proxy)
    for number in (
        signal.SIGPIPE,
        signal.SIGXFSZ,
    ):  # Python ignores these, and the program would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        # The program takes this process over, so signals, the terminal and the exit status are its own.
        os.execvpe(command[0], command, os.environ | variables)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it has no name"
        typer.echo(f"toolpulse: cannot run {command[0]!r}: {reason}", err=True)
        raise typer.Exit(NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE) from None
