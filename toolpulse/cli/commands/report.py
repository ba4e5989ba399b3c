"""`toolpulse report`."""

from typing import Annotated

import typer

from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.stored import require_data


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    incident: Annotated[str, typer.Argument(metavar="INCIDENT", help="An incident's id, or its start.")],
    vendor: Annotated[
        bool, typer.Option("--vendor", help="Leave out agents, traces, alerts, people, links and SQL.")
    ] = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Write an incident up as Markdown, for a post-mortem or a vendor's ticket.

    Example: toolpulse report 3f9a --vendor > ticket.md
    """
    from toolpulse.alerts.report import report as write_up
    from toolpulse.store.queries.reader import Reader
    from toolpulse.store.sqlite import incidents

    settings = settings_from(config, data_dir)
    require_data(settings.data_dir)
    with Reader(settings.data_dir) as reader:
        found = incidents.find(reader.db, incident)
        markdown = write_up(reader, found, settings, for_vendor=vendor)
    if as_json:
        output.print_json({"id": found.id, "markdown": markdown})
    else:
        print(markdown, end="")
