"""`toolpulse baseline export`: pins what has been learned."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.periods import Environment
from toolpulse.cli.stored import require_data
from toolpulse.errors import ToolPulseError


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Pin what tools should return.", no_args_is_help=True)
    group.command()(export)
    app.add_typer(group, name="baseline")


def export(
    tools: Annotated[list[str] | None, typer.Argument(metavar="[TOOL]...", help="By default, all.")] = None,
    folder: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Where to.", show_default="baselines")
    ] = None,
    environment: Environment = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Write each tool's baseline to a file. In baselines/, it protects the tool from its first call.

    Example: toolpulse baseline export external_search
    """
    from toolpulse.baseline.normal import CALLS_TO_LEARN
    from toolpulse.monitor.baselines import learned_pins, write_pin
    from toolpulse.store import state
    from toolpulse.store.layout import Layout
    from toolpulse.store.queries.scope import find_tool

    settings = settings_from(config, data_dir)
    require_data(settings.data_dir)
    with closing(state.connect(settings.data_dir)) as db:
        names = {find_tool(db, tool) for tool in tools} if tools else None
    if settings.fleet.servers:
        from toolpulse.fleet.view.baselines import memories

        pins = [pin for db in memories(settings) for pin in learned_pins(settings, names, environment, db)]
    else:
        Layout(settings.data_dir).refuse_view()
        pins = learned_pins(settings, names, environment)
    if not pins:
        raise ToolPulseError(
            "There are no healthy calls to make a baseline of. `toolpulse tools` lists them."
        )
    files = [write_pin(pin, folder or settings.detection.baselines) for pin in pins]
    for pin, file in zip(pins, files, strict=True):
        if not as_json:
            fields = wording.count(len(pin.request) + len(pin.response), "field")
            output.say(f"{file}: {pin.tool}, {fields} from about {wording.count(pin.calls, 'call')}.")
        if pin.calls < CALLS_TO_LEARN:
            output.note(f"{pin.tool} has had few calls, so its baseline may lack what is rare. Review it.")
    if as_json:
        output.print_json(
            [
                {"tool": pin.tool, "environment": pin.environment, "calls": pin.calls, "file": str(file)}
                for pin, file in zip(pins, files, strict=True)
            ]
        )
