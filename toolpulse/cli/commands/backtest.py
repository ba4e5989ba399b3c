"""`toolpulse backtest`: tries settings on the past."""

from typing import TYPE_CHECKING

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.periods import Since, Until, parse_range
from toolpulse.cli.stored import require_data

if TYPE_CHECKING:
    from toolpulse.findings import Incident


def register(app: typer.Typer) -> None:
    app.command()(backtest)


def backtest(
    since: Since = None,
    until: Until = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Show what the [tools] settings in a file would have raised over stored history. It changes nothing.

    Example: toolpulse backtest --config proposed.toml --since 7d
    """
    from toolpulse.monitor import backtest as backtesting
    from toolpulse.store.documents import incident_document

    settings = settings_from(config, data_dir)
    require_data(settings.data_dir)
    comparisons = backtesting.backtest(settings, *parse_range(since, until))
    if any(rule.contract or rule.request_contract or rule.model for rule in settings.tools.values()):
        output.note(
            "Bodies are not stored, so a new contract is not tried here. `toolpulse check` tries one."
        )
    if as_json:
        return output.print_json(
            [
                {"change": comparison.change}
                | {name: i and incident_document(i) for name, i in comparison._asdict().items()}
                for comparison in comparisons
            ]
        )
    if comparisons:
        rows = [
            (output.moment(c.incident.opened_at), c.incident.tool, *map(_raised, c), c.incident.title)
            for c in comparisons
        ]
        output.print_table(("Opened", "Tool", "Was", "Would be", "What changed"), rows)
        output.say()
    for severity in ("page", "warning"):
        was = sum(c.recorded is not None and c.recorded.severity == severity for c in comparisons)
        would = sum(c.tested is not None and c.tested.severity == severity for c in comparisons)
        output.say(f"{wording.count(would, severity)} with these settings, against {was:,} raised.")
    return None


def _raised(incident: "Incident | None") -> object:
    return "nothing" if incident is None else output.badge(incident.severity)
