"""`toolpulse bypass`."""

import enum
import json
from typing import Annotated

import typer

from toolpulse.cli.options import ConfigFile, DataDir, Json, data_dir_from


class Switch(enum.StrEnum):
    ON = "on"
    OFF = "off"


def register(app: typer.Typer) -> None:
    app.command()(bypass)


def bypass(
    switch: Annotated[Switch | None, typer.Argument(help="Leave it out to see the state.")] = None,
    as_json: Json = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Stop or resume the proxy's inspection, without a restart. Traffic flows either way.

    \b
    Example:
      toolpulse bypass on
    """
    from toolpulse.capture.proxy_setup.address import running_proxy
    from toolpulse.capture.proxy_setup.bypass import is_bypassed, set_bypass

    folder = data_dir_from(config, data_dir)
    if switch:
        set_bypass(folder, switch is Switch.ON)
    on = is_bypassed(folder)
    if as_json:
        typer.echo(json.dumps({"bypass": on}))
    elif on:
        typer.echo("The bypass is on: the proxy passes traffic on and records nothing.")
    else:
        typer.echo("The bypass is off: the proxy records calls.")
    if running_proxy(folder) is None:
        typer.echo(f"toolpulse: no proxy is running on {folder}; this holds once one starts.", err=True)
