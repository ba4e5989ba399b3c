"""`toolpulse doctor`."""

import os
from typing import Annotated, Final

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.errors import ToolPulseError

STYLES: Final = {"ok": "green", "skipped": "dim", "warning": "yellow", "problem": "bold red"}

Fetch = Annotated[
    str | None, typer.Option(metavar="URL", help="Also GET this, as an agent started from here would.")
]


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor(
    fetch: Fetch = None, data_dir: DataDir = None, config: ConfigFile = None, as_json: Json = False
) -> None:
    """Check the proxy, its variables, trust, traffic, disk, clock and alert channels, and print each fix.

    It sends no alert, and contacts only ToolPulse unless given --fetch. It exits with 1 on a problem.

    Example: toolpulse exec -- toolpulse doctor
    """
    from toolpulse.service.doctor.checks import run_checks
    from toolpulse.service.doctor.installation import Installation

    if fetch is not None and not fetch.startswith(("http://", "https://")):
        raise ToolPulseError("--fetch takes a whole URL, starting with https:// or http://.")
    found = list(run_checks(Installation(settings_from(config, data_dir), os.environ), fetch))
    statuses = [diagnosis.status for _, diagnosis in found]
    if as_json:
        output.print_json([{"check": name, **diagnosis._asdict()} for name, diagnosis in found])
    else:
        rows: list[tuple[object, ...]] = []
        for name, (status, summary, fix) in found:
            rows.append((name, output.text(status, STYLES[status]), summary))
            if fix:
                rows.append(("", "", output.text(f"Fix: {fix}", "bold")))
        output.print_table(("Check", "Result", "Detail"), rows, whole=("Check", "Result"))
        problems, warnings = (wording.count(statuses.count(word), word) for word in ("problem", "warning"))
        output.say()
        output.say(f"{problems}, {warnings}.")
    if "problem" in statuses:
        raise typer.Exit(1)
