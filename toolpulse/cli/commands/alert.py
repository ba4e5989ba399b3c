"""`toolpulse alert test` and `toolpulse alert status`."""

import logging
from contextlib import closing
from enum import StrEnum
from typing import Annotated

import typer

from toolpulse.calls import Severity
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.stored import require_data


class Level(StrEnum):
    PAGE = "page"
    WARNING = "warning"


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Test the alert channels, and see how delivery is going.", no_args_is_help=True)
    group.command("test")(send_test)
    group.command("status")(show_status)
    app.add_typer(group, name="alert")


def send_test(
    tool: Annotated[str, typer.Option(help="Route the alert as this tool's.")] = "toolpulse-test",
    severity: Annotated[Level, typer.Option(help="Route the alert as this severity.")] = Level.PAGE,
    environment: Annotated[str | None, typer.Option(help="Route the alert as this environment's.")] = None,
    channel: Annotated[str | None, typer.Option(help="Send to this channel alone.")] = None,
    hold: Annotated[
        float,
        typer.Option(min=0, metavar="SECONDS", help="Keep the alert open, so that a phone has time to ring."),
    ] = 0,
    timeout: Annotated[float, typer.Option(min=1, metavar="SECONDS", help="How long to keep trying.")] = 10,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Send a real alert, then resolve it. Exits with 1 if a channel did not accept both.

    Example: toolpulse alert test --channel pagerduty --hold 60
    """
    from toolpulse.alerts.trial import send_test_alert

    settings = settings_from(config, data_dir, environment=environment)
    logging.getLogger("toolpulse.alerts.worker").disabled = True  # the table says what went wrong
    level: Severity = "page" if severity is Level.PAGE else "warning"
    sent = send_test_alert(settings, tool=tool, severity=level, channel=channel, hold=hold, timeout=timeout)
    columns = ("channel", "action", "state", "attempts", "error")
    rows = [{column: getattr(delivery, column) for column in columns} for delivery in sent]
    if as_json:
        output.print_json(rows)
    else:
        output.print_table([c.capitalize() for c in columns], [list(row.values()) for row in rows])
    if any(delivery.state != "delivered" for delivery in sent):
        raise typer.Exit(1)


def show_status(data_dir: DataDir = None, config: ConfigFile = None, as_json: Json = False) -> None:
    """Show what each channel has taken, what waits for it, and its last error.

    Example: toolpulse alert status --json
    """
    import msgspec

    from toolpulse.alerts import status
    from toolpulse.alerts.routing import Routing
    from toolpulse.store.documents import iso
    from toolpulse.store.state import connect

    settings = settings_from(config, data_dir)
    require_data(settings.data_dir)
    with closing(connect(settings.data_dir)) as db:
        channels = status.channels(db, Routing(settings).channels)
    if as_json:
        records = map(msgspec.structs.asdict, channels)
        output.print_json(
            [{k: iso(v) if v and k.endswith("_at") else v for k, v in r.items()} for r in records]
        )
    elif not channels:
        output.say("No alert channel is set up, so incidents are only recorded.")
    else:
        output.print_table(
            ["Channel", "Delivered", "Pending", "Failed", "Last delivery", "Last error"],
            [
                [
                    c.channel,
                    c.delivered,
                    c.pending,
                    c.failed,
                    output.moment(c.last_delivered_at),
                    c.last_error and f"{output.moment(c.last_error_at)} {c.last_error}",
                ]
                for c in channels
            ],
            right=["Delivered", "Pending", "Failed"],
        )
