"""Groups an agent's errors so that each line names one thing to fix."""

import json
import os
import posixpath
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

from toolpulse import wording
from toolpulse.decode.transcripts.events import UNKNOWN_MODEL
from toolpulse.health.reading.error_classes import FILE_CLASSES, MODEL_CRASH, Cause
from toolpulse.health.reading.tables import AgentRun
from toolpulse.health.scoring.report import Error, Fix

MOST_FIXES: Final = 10
LAST_ERRORS: Final = 30
REPEATS: Final = 3  # of one failing call within one transcript
FILE_VERBS: Final = ("read", "write", "edit")

_OF_RUNS: Final = "FROM health_errors WHERE run IN (SELECT value FROM json_each(:runs))"


class _Group(NamedTuple):
    error_class: str
    cause: Cause
    tool: str | None
    topic: str
    errors: int
    sessions: int
    paths: int
    path: str | None
    model: str
    message: str
    run: int
    time: float


def ranked(fixes: Iterable[Fix]) -> list[Fix]:
    """An error weighs more for each transcript that it spoils, since those make the score."""
    return sorted(fixes, key=lambda fix: (-fix.count * fix.sessions, -fix.sessions))[:MOST_FIXES]


def error_fixes(db: sqlite3.Connection, agent: str, runs: Sequence[AgentRun]) -> list[Fix]:
    # With one max(), SQLite takes the bare columns from the latest row.
    rows = db.execute(
        "SELECT class, cause, tool, topic, count(*), count(DISTINCT run), count(DISTINCT path), "
        f"path, model, message, run, max(time) {_OF_RUNS} "
        "GROUP BY class, cause, tool, topic, iif(tool IS NULL, model, '') "
        "ORDER BY count(*) * count(DISTINCT run) DESC, max(time) DESC LIMIT :most",
        {"runs": _ids(runs), "most": MOST_FIXES},
    )
    folders = {run.id: run.cwd for run in runs}
    return [
        Fix(
            agent,
            group.cause,
            group.error_class,
            group.errors,
            group.sessions,
            _summary(group, folders[group.run]),
        )
        for group in map(_Group._make, rows)
    ]


def repeated_failures(db: sqlite3.Connection, agent: str, runs: Sequence[AgentRun]) -> list[Fix]:
    """One fix, if any call failed again and again with the same arguments."""
    sessions, count, tool = db.execute(
        "SELECT count(DISTINCT run), max(repeats), tool FROM (SELECT run, tool, count(*) AS repeats "
        f"{_OF_RUNS} AND call IS NOT NULL GROUP BY run, call HAVING repeats >= :least)",
        {"runs": _ids(runs), "least": REPEATS},
    ).fetchone()
    summary = f"the same failing call to `{tool}` was made {count or 0:,} times in one transcript"
    return [Fix(agent, "model", "repeated_failure", count, sessions, summary)] if sessions else []


def by_cause(db: sqlite3.Connection, runs: Sequence[AgentRun]) -> dict[str, int]:
    query = f"SELECT cause, count(*) {_OF_RUNS} GROUP BY cause ORDER BY 2 DESC"
    return dict(db.execute(query, {"runs": _ids(runs)}).fetchall())


def last_errors(db: sqlite3.Connection, agent: str, runs: Sequence[AgentRun]) -> list[Error]:
    latest = sorted((run for run in runs if run.failed_at), key=lambda run: run.failed_at)[-LAST_ERRORS:]
    sessions = {run.id: run.session for run in latest}
    rows = db.execute(
        f"SELECT time, run, class, cause, tool, model, message {_OF_RUNS} "
        "ORDER BY time DESC, rowid DESC LIMIT :most",
        {"runs": _ids(latest), "most": LAST_ERRORS},
    )
    return [Error(time, agent, sessions[run], *rest) for time, run, *rest in rows]


def _ids(runs: Sequence[AgentRun]) -> str:
    return json.dumps([run.id for run in runs])


def _summary(group: _Group, cwd: str | None) -> str:
    calls = f"{wording.count(group.errors, 'call')} to `{group.tool}`"
    if group.error_class == MODEL_CRASH:
        model = "the model" if group.model == UNKNOWN_MODEL else f"`{group.model}`"
        return f"{wording.count(group.errors, 'turn')} of {model} failed: {group.message}"
    if group.error_class == "tool_not_found":
        return f"{calls}, a tool that the agent doesn't have"
    if group.error_class == "timeout":
        return f"{calls} timed out"
    if group.error_class not in FILE_CLASSES or group.path is None:
        return f"{calls} failed: {group.message}"
    verb = (group.tool or "").lower()
    uses = wording.count(group.errors, verb if verb in FILE_VERBS else f"`{group.tool}` call")
    file, folder = f"`{_shortened(group.path, cwd)}`", f"`{_shortened(group.topic, cwd).rstrip('/')}/`"
    one = f"{uses} {'of' if verb in FILE_VERBS else 'on'} {file}"
    if group.error_class == "EACCES":
        return f"{one if group.paths == 1 else f'{uses} under {folder}'}, where permission is denied"
    if group.error_class == "EISDIR":
        return f"{one}, which is a folder" if group.paths == 1 else f"{uses} of folders under {folder}"
    if _is_missing_here(group.topic, cwd):
        return f"{uses} under {folder}, which doesn't exist"
    return (
        f"{one}, which doesn't exist"
        if group.paths == 1
        else f"{uses} under {folder}, of files that don't exist"
    )


def _shortened(path: str, cwd: str | None) -> str:
    """A path in the workspace starts at the workspace's own name."""
    if cwd and f"{path}/".startswith(f"{cwd.rstrip('/')}/"):
        return path.removeprefix(posixpath.dirname(cwd.rstrip("/")).rstrip("/") + "/")
    return path


def _is_missing_here(folder: str, cwd: str | None) -> bool:
    """A transcript only says that a file was missing. With its workspace at hand, the folder is checked."""
    try:
        if cwd and posixpath.isabs(folder) and os.path.isdir(cwd):  # noqa: PTH112 (Path's may raise)
            os.stat(folder)  # noqa: PTH116
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError)
    return False
