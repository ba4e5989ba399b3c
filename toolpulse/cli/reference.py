"""Writes docs/commands.md from the commands' own help."""

from collections.abc import Iterator
from typing import Any, Final

import typer

from toolpulse.cli.app import build

_HEAD: Final = """\
# Commands

`make docs` generates this page. `toolpulse COMMAND --help` gives each command's flags and an example. Each
takes `--data-dir` and `--config`, and `--json` where it prints data. Bad input exits with 2.

| Command | What it does |
|---|---|
"""


def render() -> str:
    return _HEAD + "".join(_rows(typer.main.get_command(build()), ""))


def _rows(group: Any, prefix: str) -> Iterator[str]:
    for name, command in sorted(group.commands.items()):
        if hasattr(command, "commands"):
            yield from _rows(command, f"{prefix}{name} ")
        else:
            summary = " ".join(command.help.partition("\n\n")[0].split())
            yield f"| `{prefix}{name}` | {summary} |\n"


if __name__ == "__main__":
    print(render(), end="")
