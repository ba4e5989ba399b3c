"""`toolpulse monitor`."""

import typer

from toolpulse.cli.commands.run import WebPort
from toolpulse.cli.options import ConfigFile, DataDir, settings_from


def register(app: typer.Typer) -> None:
    app.command()(monitor)


def monitor(port: WebPort = None, data_dir: DataDir = None, config: ConfigFile = None) -> None:
    """Start the monitor and the web pages without the proxy.

    It reads what the mitmdump addon, the SDK or the stdio wrapper write to the data folder.

    \b
    Example:
      toolpulse monitor --port 9470
    """
    settings = settings_from(config, data_dir, web={"port": port})

    from toolpulse.service.monitor import run_monitor

    def greet(url: str) -> None:
        typer.echo(
            "ToolPulse is monitoring, without a proxy.\n"
            f"  Dashboard  {url}\n"
            f"  Metrics    {url}/metrics\n"
            f"  Data       {settings.data_dir}"
        )

    run_monitor(settings, greet)
