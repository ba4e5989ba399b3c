"""Metrics of agent health. All are gauges, since they cover each agent's latest transcripts."""

from collections.abc import Iterator
from contextlib import closing
from typing import Final

from prometheus_client.core import Metric

from toolpulse.config import Settings
from toolpulse.health import saved
from toolpulse.health.reading.error_classes import CAUSES
from toolpulse.health.scoring.report import SILENT_FAILURES, Agent, Workspace
from toolpulse.store.state import connect
from toolpulse.web.series.families import gauge, single

AGENT: Final = ("agent",)
WORKSPACE: Final = ("workspace",)


def health_metrics(settings: Settings) -> Iterator[Metric]:
    if not settings.health.is_on:
        return
    with closing(connect(settings.data_dir)) as db:
        report, checked_at, _ = saved.published(db, settings.health)
    yield single("health_checked_timestamp_seconds", "When the folders were last read.", checked_at or 0)
    yield single(
        "health_unreadable_files", "Transcripts and folders that can't be read.", len(report.unreadable)
    )
    yield single(
        "health_bad_lines", "Lines of transcripts that were left out.", sum(report.bad_lines.values())
    )
    overall = [] if report.score is None else [((), report.score)]
    yield gauge("health_score", "The share of all agents' latest transcripts without an error.", [], overall)
    models = (((model.model,), model.score) for model in report.models)
    yield gauge("model_health_score", "The same share, for a model.", ["model"], models, min)
    yield from _agent_metrics([agent for agent in report.agents if not agent.is_gone])
    yield from _workspace_metrics(report.workspaces)


def _agent_metrics(agents: list[Agent]) -> Iterator[Metric]:
    for name, meaning, values, merge in (
        ("health_score", "The share without an error.", [each.score for each in agents], min),
        ("tool_success_ratio", "Calls that did not fail.", [each.tool_success for each in agents], min),
        ("productivity_ratio", "The share that changed a file.", [each.productivity for each in agents], min),
        ("health_trend", "The newer half's score less the older's.", [each.trend for each in agents], min),
        ("transcripts", "How many are scored.", [each.recent.sessions for each in agents], sum),
        ("last_seen_timestamp_seconds", "The last entry's time.", [each.last_seen for each in agents], max),
    ):
        rows = (((a.agent,), value) for a, value in zip(agents, values, strict=True) if value is not None)
        yield gauge(f"agent_{name}", f"Of the agent's latest transcripts: {meaning}", AGENT, rows, merge)
    errors = (((a.agent, name), a.recent.errors.get(name, 0)) for a in agents for name in CAUSES)
    yield gauge("agent_errors", "Errors in the agent's latest transcripts.", [*AGENT, "class"], errors)
    silent = (((a.agent, kind), a.silent.get(kind, 0)) for a in agents for kind in SILENT_FAILURES)
    yield gauge("agent_silent_failures", "Its latest transcripts that show this.", [*AGENT, "kind"], silent)


def _workspace_metrics(workspaces: list[Workspace]) -> Iterator[Metric]:
    up = (((each.path,), not each.problem) for each in workspaces)
    yield gauge("workspace_up", "1 if git could check the workspace.", WORKSPACE, up, min)
    checked = [each for each in workspaces if not each.problem]
    for name, meaning, values in (
        ("backup_stale", "1 if work has gone unsaved for too long.", [each.stale for each in checked]),
        ("uncommitted_files", "Changed and untracked files.", [each.uncommitted for each in checked]),
        ("unpushed_commits", "Commits that no remote has.", [each.unpushed for each in checked]),
        ("last_commit_timestamp_seconds", "The last commit's time.", [w.last_commit_at for w in checked]),
    ):
        rows = (((w.path,), value) for w, value in zip(checked, values, strict=True) if value is not None)
        yield gauge(f"workspace_{name}", meaning, WORKSPACE, rows, max)
