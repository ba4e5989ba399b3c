"""Whether a git workspace's work is backed up. Git only reads, and runs nothing that the workspace names."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Final

from toolpulse.calls import HOUR
from toolpulse.decode.labels import error_text, label
from toolpulse.health.scoring.report import Workspace
from toolpulse.redact import valid_text

TIMEOUT_SECONDS: Final = 20
VARIABLES: Final = {
    "GIT_OPTIONAL_LOCKS": "0",  # or `status` would rewrite the index
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
OVERRIDES: Final = {"core.fsmonitor": "", "core.hooksPath": os.devnull, "core.untrackedCache": "false"}
STATUS: Final = (
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "-uall",
    "--ignore-submodules=dirty",
    "--",
    ".",
)
STATUS_PREFIX: Final = len("XY ")


class _GitError(Exception):
    pass


def inspect(folder: Path, stale_hours: float, now: float, before: Workspace | None = None) -> Workspace:
    """`before` is the last look, which dates work in a file that is rewritten all the time."""
    path = valid_text(str(folder))
    try:
        found = _inspect(folder, path)
    except _GitError as error:
        return Workspace(path=path, problem=error_text(str(error)))
    if found.unsaved_since is not None:
        if before and before.unsaved_since and before.last_commit_at == found.last_commit_at:
            same_commits = (found.unpushed, found.stashes) == (before.unpushed, before.stashes)
            same_backlog = found.uncommitted and before.uncommitted and same_commits
            found.unsaved_since = min(found.unsaved_since, before.unsaved_since if same_backlog else now)
        found.stale = now - found.unsaved_since >= stale_hours * HOUR
    return found


def _inspect(folder: Path, path: str) -> Workspace:
    top = Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n"))
    # `status` pipes a changed file through its clean filter, which is any command that the workspace names.
    filters = [
        key
        for key in _git(folder, "config", "--list", "--name-only", "-z").split("\0")
        if key.startswith("filter.")
    ]
    status = _git(folder, *STATUS, overrides=dict.fromkeys(filters, ""))
    changed = [entry[STATUS_PREFIX:] for entry in status.split("\0") if entry]
    commits = _commit_times(folder, "--max-count=1", "HEAD")
    has_remote = bool(_git(folder, "remote"))
    unpushed = _commit_times(folder, "HEAD", "--branches", "--not", "--remotes") if has_remote else {}
    stashes = _commit_times(folder, "--walk-reflogs", "refs/stash")
    tips = _git(folder, "for-each-ref", "--format=%(objectname) %(refname:lstrip=2)", "refs/heads")
    branches = (line.partition(" ") for line in tips.splitlines())
    unsaved = [*(_changed_at(top / name) for name in changed), *unpushed.values(), *stashes.values()]
    return Workspace(
        path=path,
        branch=label(_git(folder, "branch", "--show-current").strip()),
        last_commit_at=max(commits.values(), default=None),
        uncommitted=len(changed),
        unpushed=len(unpushed) if has_remote else None,
        unpushed_branches=[label(name) or "" for tip, _, name in branches if tip in unpushed],
        stashes=len(stashes),
        unsaved_since=min(unsaved, default=None),
    )


def _commit_times(folder: Path, *revisions: str) -> dict[str, float]:
    listed = _git(folder, "rev-list", "--timestamp", "--ignore-missing", *revisions, "--")
    return {commit: float(time) for time, commit in map(str.split, listed.splitlines())}


def _changed_at(file: Path) -> float:
    """Not the time of modification, which a copy keeps. A deleted file leaves its time on its folder."""
    for place in (file, *file.parents):
        with suppress(OSError):
            return place.lstat().st_ctime
    raise _GitError(f"{file} can't be examined")


def _git(folder: Path, *arguments: str, overrides: dict[str, str] | None = None) -> str:
    settings = OVERRIDES | (overrides or {})
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | VARIABLES
    variables["GIT_CONFIG_COUNT"] = str(len(settings))
    for number, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    command = ["git", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(
            command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise _GitError(f"git took over {TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise _GitError(f"git can't be run: {error.strerror}") from None
    if done.returncode:
        raise _GitError(os.fsdecode(done.stderr).strip().removeprefix("fatal: ") or "git failed")
    return os.fsdecode(done.stdout)
