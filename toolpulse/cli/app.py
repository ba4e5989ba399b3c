"""Gathers the commands. Each module in `commands/` has `register(app)`, so a new one needs no edit here."""

import importlib
import io
import pkgutil
import sys

import typer

from toolpulse.cli import commands
from toolpulse.errors import ToolPulseError

BAD_INPUT = 2


def build() -> typer.Typer:
    app = typer.Typer(
        name="toolpulse",
        help="Learn what your agents' tools normally return, and get paged when that changes.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # its tracebacks would print local variables, bodies among them
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    try:
        build()(prog_name="toolpulse")
    except ToolPulseError as error:
        print(f"toolpulse: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
