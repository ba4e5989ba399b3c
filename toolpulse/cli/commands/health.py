"""`toolpulse health`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.errors import ToolPulseError

if TYPE_CHECKING:
    from toolpulse.health.scoring.report import Report, Scored, Workspace

SCORES: Final = ("Score", "Trend", "Transcripts", "Calls", "Succeeded", "Productive")

Paths = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[PATH]...", help="Transcripts, or folders of them.", show_default=False),
]
Window = Annotated[
    int | None,
    typer.Option("--window", metavar="N", help="Score each agent's last N transcripts.", show_default="20"),
]


def register(app: typer.Typer) -> None:
    app.command()(health)


def health(
    paths: Paths = None,
    window: Window = None,
    as_json: Json = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Score agents from their transcripts, and say what to fix.

    Without paths, it reads `health.folders`, or else the usual folders of OpenClaw, Claude Code and Codex.

    \b
    Examples:
      toolpulse health
      toolpulse health ~/.openclaw/agents/scout --json
    """
    from toolpulse.health.once import report_once
    from toolpulse.health.reading.discovery import is_absent, usual_folders
    from toolpulse.health.scoring.report import document

    settings = settings_from(config, data_dir, health={"window": window})
    if missing := next(filter(is_absent, paths or ()), None):
        raise ToolPulseError(f"{output.printable(missing)} does not exist.")
    named = paths or settings.health.folders
    report = report_once(settings, named or [folder for folder in usual_folders() if not is_absent(folder)])
    if as_json:
        output.print_json(document(report))
    else:
        _show(report)
    for each in report.unreadable:
        output.note(f"Can't read {each.path}: {each.problem}.")
    for path, count in report.bad_lines.items():
        lines = wording.count(count, "line")
        output.note(f"{path}: left out {lines} with no valid JSON object, or from another kind of agent.")
    if not report.agents:
        output.note(f"Found no transcripts in {', '.join(map(str, named or usual_folders()))}.")
    elif all(agent.models == [] and set(agent.outcomes) == {"unreadable"} for agent in report.agents):
        raise ToolPulseError("No transcript could be read.")


def _show(report: "Report") -> None:
    if report.fixes:
        first = report.fixes[0]
        output.say(f"Fix first, for {first.agent}: {first.summary}", style="bold")
        print()
    if report.agents:
        scope = f"each agent's last {wording.count(report.window, 'transcript')}"
        output.say(f"Score {wording.percent(report.score)}: the share without an error, of {scope}.")
        print()
        rows = [
            (agent.agent, *_scores(agent), _listed(agent.recent.errors), _listed(agent.silent))
            for agent in report.agents
        ]
        output.print_table(("Agent", *SCORES, "Errors", "Silent failures"), rows, right=SCORES)
    if report.models:
        print()
        models = [(model.model, *_scores(model), _listed(model.recent.errors)) for model in report.models]
        output.print_table(("Model", *SCORES, "Errors"), models, right=SCORES)
    if report.fixes:
        print()
        fixes = [(fix.agent, fix.cause, fix.sessions, fix.summary) for fix in report.fixes]
        output.print_table(("Agent", "Cause", "Transcripts", "What to fix"), fixes, right=("Transcripts",))
    if report.workspaces:
        print()
        headers = ("Workspace", "Last commit", "Uncommitted", "Unpushed", "Stashes", "Backup")
        output.print_table(headers, map(_backup, report.workspaces), right=headers[2:5])


def _scores(scored: "Scored") -> tuple[object, ...]:
    return (
        wording.percent(scored.score),
        None if scored.trend is None else f"{scored.trend * 100:+.0f}",
        f"{scored.recent.sessions:,}",
        f"{scored.recent.tool_calls:,}",
        wording.percent(scored.tool_success),
        wording.percent(scored.productivity),
    )


def _listed(counts: dict[str, int]) -> str | None:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or None


def _backup(workspace: "Workspace") -> tuple[object, ...]:
    if workspace.problem:
        return workspace.path, None, None, None, None, output.text(workspace.problem, "yellow")
    return (
        workspace.path,
        output.moment(workspace.last_commit_at),
        workspace.uncommitted,
        "no remote" if workspace.unpushed is None else workspace.unpushed,
        workspace.stashes,
        output.text("stale", "yellow") if workspace.stale else "current",
    )
