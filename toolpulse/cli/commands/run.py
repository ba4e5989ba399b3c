"""`toolpulse run`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolpulse.cli.options import ConfigFile, DataDir, settings_from

if TYPE_CHECKING:
    from toolpulse.capture.proxy_setup.address import ProxyAddress

ProxyPort = Annotated[
    int | None, typer.Option("--proxy-port", metavar="PORT", help="The proxy's port.", show_default="8470")
]
WebPort = Annotated[
    int | None,
    typer.Option("--port", metavar="PORT", help="The port of metrics and pages.", show_default="9470"),
]
Mode = Annotated[
    str | None,
    typer.Option("--mode", metavar="MODE", help="forward, or reverse:URL.", show_default="forward"),
]
Workers = Annotated[
    int | None, typer.Option("--workers", metavar="N", help="Proxy processes.", show_default="1")
]
Record = Annotated[
    Path | None, typer.Option("--record", metavar="FILE", help="Add each call, redacted, to this call log.")
]


def register(app: typer.Typer) -> None:
    app.command()(run)


def run(
    proxy_port: ProxyPort = None,
    port: WebPort = None,
    mode: Mode = None,
    workers: Workers = None,
    record: Record = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Start the proxy, the monitor and the web pages.

    \b
    Examples:
      toolpulse run
      toolpulse run --mode reverse:https://api.example.com --proxy-port 8080
    """
    from toolpulse.service.run import run_all

    proxy = {"port": proxy_port, "mode": mode, "workers": workers}
    settings = settings_from(config, data_dir, proxy=proxy, web={"port": port})

    def greet(address: "ProxyAddress") -> None:
        typer.echo(
            "ToolPulse is running.\n"
            f"  Proxy      {address.url}\n"
            f"  Dashboard  {address.web_url}\n"
            f"  Metrics    {address.web_url}/metrics\n"
            f"  Data       {settings.data_dir}\n"
            f"{next_step(address, settings.data_dir if data_dir else None, config)}"
        )

    run_all(settings, greet, record)


def next_step(address: "ProxyAddress", data_dir: Path | None, config: Path | None) -> str:
    if address.reverse_target:
        return f"Next, give your agent {address.url} in place of {address.reverse_target}"
    where = f" --data-dir {shlex.quote(str(data_dir))}" if data_dir else ""
    where += f" --config {shlex.quote(str(config.absolute()))}" if config else ""
    return f"Next, start your agent through it:\n  toolpulse exec{where} -- python agent.py"
