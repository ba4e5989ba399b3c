"""`toolpulse env`."""

import json
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from

NoProxy = Annotated[
    str | None,
    typer.Option(
        "--no-proxy",
        metavar="HOSTS",
        help="Hosts that go round the proxy, with commas between; '' for none.",
        show_default="$NO_PROXY",
    ),
]


def register(app: typer.Typer) -> None:
    app.command()(env)


def env(
    no_proxy: NoProxy = None, as_json: Json = False, data_dir: DataDir = None, config: ConfigFile = None
) -> None:
    """Print the variables that send a program's traffic through the running proxy.

    \b
    Example:
      eval "$(toolpulse env)"
    """
    variables = proxy_variables(config, data_dir, no_proxy)
    if as_json:
        typer.echo(json.dumps(variables, indent=2))
    else:
        typer.echo("\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()))


def proxy_variables(config: Path | None, data_dir: Path | None, no_proxy: str | None) -> dict[str, str]:
    from toolpulse.capture.proxy_setup.variables import agent_environment

    variables, notes = agent_environment(settings_from(config, data_dir), os.environ, no_proxy)
    for note in notes:
        typer.echo(f"toolpulse: {note}", err=True)
    return variables
