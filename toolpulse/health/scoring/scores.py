"""Makes the report from the tables."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Final, NamedTuple

from toolpulse import wording
from toolpulse.config.health import HealthSettings
from toolpulse.decode.transcripts.containers import owner_of
from toolpulse.health.reading.discovery import ABSENT, DENIED
from toolpulse.health.reading.error_classes import MODEL_CRASH, Cause
from toolpulse.health.reading.tables import AgentRun, FileState, HealthTables, ModelCounts
from toolpulse.health.scoring import fixes, names
from toolpulse.health.scoring.report import Agent, Counts, Fix, Model, Outcome, Problem, Report
from toolpulse.redact import valid_text

UNKNOWN_AGENT: Final = "unknown"
LEAST_FOR_TREND: Final = 4
CLEAN: Final = ("productive", "idle")


class _Session(NamedTuple):
    """A transcript, or one model's part in it, or a file that can't be read."""

    time: float
    tallies: Sequence[ModelCounts]
    run: AgentRun | None
    file: FileState | None  # None once it is gone

    @property
    def problem(self) -> str | None:
        return self.file.problem if self.file else None

    @property
    def calls(self) -> int:
        return sum(tally.calls for tally in self.tallies)

    @property
    def changed_files(self) -> bool:
        return any(tally.changes for tally in self.tallies)

    @property
    def outcome(self) -> Outcome:
        if self.problem:
            return "unreadable"
        if any(tally.errors for tally in self.tallies):
            return "failed"
        return "productive" if self.changed_files else "idle"


def make_report(tables: HealthTables, settings: HealthSettings) -> Report:
    by_agent: dict[str, list[_Session]] = defaultdict(list)
    neighbours: dict[str, str] = {}  # the agent whose transcripts lie in a file or a folder
    problems = {path: state for path, state in tables.files.items() if state.problem}
    partly_read, runs = set(), list(tables.all_runs())
    # A path in the settings that leads nowhere is reported, but it is no transcript.
    files = {path: state for path, state in tables.files.items() if state.problem != ABSENT}
    names.tell_apart(run for _, run in runs)
    for path, run in runs:
        neighbours[path] = neighbours[posixpath.dirname(path)] = run.agent
        if path in problems:
            partly_read.add(path)
        by_agent[run.agent].append(_Session(run.time, list(run.models.values()), run, files.get(path)))
    unreadable = []
    for path, state in sorted(problems.items()):
        agent = neighbours.get(path) or owner_of(
            Path(path, "-") if state.stamp == state.problem else Path(path)
        )
        agent = agent or neighbours.get(posixpath.dirname(path), UNKNOWN_AGENT)
        unreadable.append(Problem(valid_text(path), agent, state.problem or ""))
        if path in files and path not in partly_read:
            by_agent[agent].append(_Session(state.modified, [], None, state))
    agents = [
        _agent(tables, name, _in_order(sessions), settings.window) for name, sessions in by_agent.items()
    ]
    present = [agent for agent in agents if not agent.is_gone]
    everyone = [session for agent in present for session in by_agent[agent.agent]]
    errors = sorted((error for each in present for error in each.last_errors), key=lambda error: -error.time)
    outcomes = [outcome for agent in present for outcome in agent.outcomes]
    return Report(
        score=_clean_share(outcomes) if outcomes else None,
        window=settings.window,
        threshold=settings.threshold,
        agents=sorted(agents, key=lambda agent: (agent.is_gone, agent.score, agent.agent)),
        models=_models(_in_order(everyone), settings.window),
        fixes=fixes.ranked(fix for agent in present for fix in agent.fixes),
        last_errors=errors[: fixes.LAST_ERRORS],
        unreadable=unreadable,
        bad_lines={valid_text(path): count for path, count in tables.bad_lines().items()},
        other_files=sum(not (state.is_transcript or state.problem) for state in tables.files.values()),
    )


def _in_order(sessions: Iterable[_Session]) -> list[_Session]:
    return sorted(sessions, key=lambda session: session.time)


def _agent(tables: HealthTables, name: str, sessions: list[_Session], window: int) -> Agent:
    recent = sessions[-window:]
    runs = [session.run for session in recent if session.run]
    repeated = fixes.repeated_failures(tables.db, name, runs)
    as_text = [n for session in recent if (n := sum(tally.calls_as_text for tally in session.tallies))]
    quiet = [session for session in recent if session.outcome == "idle"]
    silent = {
        "call_as_text": len(as_text),
        "no_tool_calls": sum(not (session.problem or session.calls) for session in recent),
        "no_file_changes": sum(bool(session.calls) and not session.changed_files for session in recent),
        "repeated_failure": sum(fix.sessions for fix in repeated),
    }
    found = fixes.error_fixes(tables.db, name, runs) + repeated
    if as_text:
        summary = f"{wording.count(sum(as_text), 'tool call')} written out as chat text, and never run"
        found.append(Fix(name, "model", "call_as_text", sum(as_text), len(as_text), summary))
    if unread := [session.problem for session in recent if session.problem]:
        summary = f"{wording.count(len(unread), 'transcript')} can't be read: {unread[-1]}"
        cause: Cause = "permission" if unread[-1].startswith(DENIED) else "environment"
        found.append(Fix(name, cause, "unreadable", len(unread), len(unread), summary))
    if len(quiet) == len(recent) and not as_text and not any(session.calls for session in quiet):
        summary = f"no tool call at all in the last {wording.count(len(quiet), 'transcript')}"
        found.append(Fix(name, "model", "no_tool_calls", len(quiet), len(quiet), summary))
    return Agent(
        agent=name,
        **_scores(sessions, window),
        causes=fixes.by_cause(tables.db, runs),
        silent={kind: count for kind, count in silent.items() if count},
        last_written_at=max((session.file.modified for session in sessions if session.file), default=None),
        models=_models(sessions, window),
        fixes=fixes.ranked(found),
        last_errors=fixes.last_errors(tables.db, name, [session.run for session in sessions if session.run]),
    )


def _models(sessions: list[_Session], window: int) -> list[Model]:
    by_model: dict[str, list[_Session]] = defaultdict(list)
    for session in sessions:
        for model, tally in session.run.models.items() if session.run else ():
            if tally.turns or tally.calls or tally.errors:
                by_model[model].append(session._replace(tallies=[tally]))
    models = [Model(model=name, **_scores(parts, window)) for name, parts in by_model.items()]
    return sorted(models, key=lambda model: (model.score, model.model))


def _scores(sessions: list[_Session], window: int) -> dict[str, Any]:
    recent = sessions[-window:]
    totals, counts, outcomes = _counts(sessions), _counts(recent), [session.outcome for session in recent]
    half = len(outcomes) // 2
    has_trend = len(outcomes) >= LEAST_FOR_TREND
    return {
        "sessions": totals.sessions,
        "tool_calls": totals.tool_calls,
        "tool_errors": totals.tool_errors,
        "errors": totals.errors,
        "score": _clean_share(outcomes),
        "tool_success": max(0.0, 1 - counts.tool_errors / counts.tool_calls) if counts.tool_calls else None,
        "productivity": sum(session.changed_files for session in recent) / len(recent),
        "trend": round(_clean_share(outcomes[half:]) - _clean_share(outcomes[:half]), 9)
        if has_trend
        else None,
        "recent": counts,
        "outcomes": outcomes,
        "last_seen": sessions[-1].time,
    }


def _counts(sessions: Sequence[_Session]) -> Counts:
    errors: Counter[str] = Counter()
    for tally in (tally for session in sessions for tally in session.tallies if tally.errors):
        errors.update(tally.errors)
    return Counts(
        sessions=len(sessions),
        tool_calls=sum(session.calls for session in sessions),
        tool_errors=errors.total() - errors[MODEL_CRASH],
        errors=dict(errors.most_common()),
    )


def _clean_share(outcomes: Sequence[Outcome]) -> float:
    return sum(outcome in CLEAN for outcome in outcomes) / len(outcomes)
