"""`toolpulse config check`."""

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.errors import ToolPulseError


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Work with the settings.", no_args_is_help=True)
    group.command("check")(check)
    app.add_typer(group, name="config")


def check(data_dir: DataDir = None, config: ConfigFile = None, as_json: Json = False) -> None:
    """Check the settings, baselines and contracts, without starting or sending anything.

    Each problem names its source, its key and the fix, and the exit status is then 2.

    Example: toolpulse config check --config /etc/toolpulse/toolpulse.toml
    """
    from toolpulse.alerts.routing import Routing
    from toolpulse.config.loading import stray_variables
    from toolpulse.decode.mcp import pins
    from toolpulse.decode.openapi.operations import Apis
    from toolpulse.monitor.rules import load_rules, unknown_kinds
    from toolpulse.web.auth import lockout

    settings = settings_from(config, data_dir)
    if problems := unknown_kinds(settings):
        raise ToolPulseError("\n".join(problems))
    rules = load_rules(settings, strict=True)
    if problem := lockout(settings.web):
        raise ToolPulseError(problem)
    channels = Routing(settings).channels
    warnings = stray_variables()
    paged = [channel for channel in channels.values() if "page" in channel.settings.severities]
    if not paged:
        warnings.append("no alert channel takes pages, so only /metrics and the dashboard will show them")
    if len({type(channel) for channel in paged if channel.is_pager}) > 1:
        warnings.append("pages go to both PagerDuty and Alertmanager, which may page on-call twice")
    file = str(settings.source_file) if settings.source_file else None
    if as_json:
        output.print_json(
            {
                "file": file,
                "data_dir": str(settings.data_dir),
                "channels": list(channels),
                "warnings": warnings,
            }
        )
        return
    output.say("The settings are valid.")
    output.say("File: ", file or "none", indent=2)
    output.say("Data folder: ", settings.data_dir, indent=2)
    output.say(f"Pinned baselines: {len(rules.pins)}. Contracts: {len(rules.checks)}.", indent=2)
    for api in Apis(settings.decode.openapi).all:
        counts = f"{wording.count(len(api.operations), 'operation')}, {api.contracts:,} with a contract"
        output.say(f"OpenAPI for {api.rule.host}: {counts}.", indent=2)
    for pin in pins.pin_files(settings.detection.baselines):
        output.say("Pinned listing: ", pins.load_pin(pin).server, indent=2)
    for name, channel in channels.items():
        output.say(f"Channel {name}: ", ", ".join(channel.settings.severities) or "nothing", indent=2)
    for warning in warnings:
        output.say("Warning: ", warning, style="yellow")
