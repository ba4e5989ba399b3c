"""Lists `toolpulse mcp` among the commands. `__main__` starts it without loading any of them."""

from typing import Annotated

import typer

from toolpulse.cli.commands.run import Record
from toolpulse.cli.options import ConfigFile, DataDir


def register(app: typer.Typer) -> None:
    app.command("mcp", context_settings={"allow_interspersed_args": False})(mcp)


def mcp(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The server to start.")],
    name: Annotated[str | None, typer.Option(help="The server's part of each tool's name.")] = None,
    agent: Annotated[str | None, typer.Option(help="The agent that makes the calls.")] = None,
    environment: Annotated[str | None, typer.Option(help="The environment of the calls.")] = None,
    ship_to: Annotated[str | None, typer.Option(metavar="URL", help="A monitor to ship calls to.")] = None,
    record: Record = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Start an MCP server that speaks over stdio, and record its tool calls.

    Example: toolpulse mcp --name git -- uvx mcp-server-git
    """
    from toolpulse.capture.stdio.wrapper import wrap

    flags = {"name": name, "agent": agent, "environment": environment, "data-dir": data_dir, "config": config}
    flags |= {"ship-to": ship_to, "record": record}
    wrap([*(f"--{flag}={value}" for flag, value in flags.items() if value), "--", *command])
