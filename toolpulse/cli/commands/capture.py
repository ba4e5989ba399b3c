"""`toolpulse capture`."""

from typing import TYPE_CHECKING, Annotated

import typer

from toolpulse.cli.commands.run import Mode, ProxyPort, Record, Workers, next_step
from toolpulse.cli.options import ConfigFile, DataDir, settings_from

if TYPE_CHECKING:
    from toolpulse.capture.proxy_setup.address import ProxyAddress

ShipTo = Annotated[str | None, typer.Option("--ship-to", metavar="URL", help="The monitor's web address.")]


def register(app: typer.Typer) -> None:
    app.command()(capture)


def capture(
    ship_to: ShipTo = None,
    proxy_port: ProxyPort = None,
    mode: Mode = None,
    workers: Workers = None,
    record: Record = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Start the proxy alone, and ship its calls to a monitor elsewhere, or to a fleet.

    The monitor's ingest token goes in TOOLPULSE_SHIP__TOKEN. While the monitor is away, calls wait here.
    With --record, no monitor is needed.

    \b
    Example:
      toolpulse capture --ship-to https://toolpulse.example.com
    """
    from toolpulse.service.capture import run_capture

    proxy = {"port": proxy_port, "mode": mode, "workers": workers}
    settings = settings_from(config, data_dir, proxy=proxy, ship={"url": ship_to})

    def greet(address: "ProxyAddress") -> None:
        typer.echo(
            "ToolPulse is running, without a monitor of its own.\n"
            f"  Proxy      {address.url}\n"
            f"  Ships to   {settings.ship.url or ', '.join(settings.fleet.servers) or 'nowhere'}\n"
            f"  Data       {settings.data_dir}\n"
            f"{next_step(address, settings.data_dir if data_dir else None, config)}"
        )

    run_capture(settings, greet, record)
