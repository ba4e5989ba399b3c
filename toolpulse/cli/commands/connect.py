"""`toolpulse connect`: wraps the servers in the settings of MCP clients."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Final

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, data_dir_from
from toolpulse.errors import ToolPulseError

if TYPE_CHECKING:
    from toolpulse.capture.stdio_setup.clients import SettingsFile
    from toolpulse.capture.stdio_setup.files import Rewrite

BAD_INPUT: Final = 2
CLIENTS: Final = "Claude Code, Claude Desktop, Cursor, VS Code or Codex"


def register(app: typer.Typer) -> None:
    app.command()(connect)


def connect(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help=f"By default, the settings of {CLIENTS}.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take the wrappers out again.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the change, and write nothing.")] = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Put `toolpulse mcp` in front of each server in your MCP clients' settings.

    Example: toolpulse connect --dry-run
    """
    from toolpulse.capture.stdio_setup import clients, files

    # Clients pass a server few variables, and some give it another home.
    folder = data_dir_from(config, data_dir).expanduser().absolute()
    done: list[tuple[SettingsFile, Rewrite]] = []
    problems = []
    for file in clients.identified(paths) if paths else clients.find_files():
        flags = [f"--agent={file.client}"] * bool(file.client) + [f"--data-dir={folder}"]
        try:
            rewrite = files.unwrapping(file.path) if undo else files.wrapping(file.path, _program(), flags)
            if paths and not (rewrite.outcomes or undo):
                raise ToolPulseError(f"{file.path} lists no MCP servers, as under `mcpServers` or `servers`.")
            if rewrite.after != rewrite.before and not dry_run:
                files.save(rewrite, with_backup=not undo)
            done += [(file, rewrite)] * bool(rewrite.outcomes)
        except ToolPulseError as error:
            problems.append(str(error))
    if as_json:
        output.print_json([server for _, rewrite in done for server in _documents(rewrite)])
    else:
        for file, rewrite in done:
            _print(file, rewrite, has_backup=not (undo or dry_run))
        if done or not problems:
            run = "toolpulse run" + (f" --data-dir {shlex.quote(str(folder))}" if data_dir else "")
            output.say(_conclusion([rewrite for _, rewrite in done], undo, dry_run, run))
    for problem in problems:
        print(f"toolpulse: {output.printable(problem)}", file=sys.stderr)
    raise typer.Exit(BAD_INPUT if problems else 0)


def _program() -> list[str]:
    """By its whole path, since a client that is started from the desktop has a short PATH."""
    for path in (Path(sys.argv[0]), Path(sys.executable).with_name("toolpulse")):
        if path.name == "toolpulse" and shutil.which(path.absolute()):
            return [str(path.absolute())]
    return [sys.executable, "-m", "toolpulse"]


def _documents(rewrite: "Rewrite") -> list[dict[str, Any]]:
    return [
        {"file": str(rewrite.path), "server": each.place[-1], "state": each.state, "detail": each.detail}
        for each in rewrite.outcomes
    ]


def _print(file: "SettingsFile", rewrite: "Rewrite", has_backup: bool) -> None:
    output.say(file.path, style="bold")
    for place, state, detail, _ in rewrite.outcomes:
        name = f"{place[-1]} (in {place[1]})" if place[0] == "projects" else place[-1]
        output.say(
            f"{name}: {state}", {"wrapped": ", as ", "left": ", since "}.get(state, ""), detail, indent=2
        )
    if has_backup and rewrite.after != rewrite.before:
        output.say(f"The file as it was is in {rewrite.backup}.", style="dim", indent=2)
        if file.is_shared:
            output.say("It now names paths of this machine. Commit neither it nor its backup.", indent=2)
    output.say()


def _conclusion(rewrites: list["Rewrite"], undo: bool, dry_run: bool, run: str) -> str:
    changed = sum(outcome.edit is not None for rewrite in rewrites for outcome in rewrite.outcomes)
    servers = wording.count(changed, "server")
    if not changed:
        if undo or rewrites:
            return "There was nothing to change."
        return f"Found no MCP servers of {CLIENTS}. Name a settings file: `toolpulse connect FILE`."
    if dry_run:
        return f"That would change {servers}. Nothing was written."
    if undo:
        return f"Unwrapped {servers}. Restart your MCP clients."
    return (
        f"Wrapped {servers}. Restart your MCP clients, and start `{run}` to see their calls. "
        "Before you uninstall ToolPulse, run `toolpulse connect --undo`."
    )
