"""The health report, as `toolpulse health --json` and the API give it. Shares run from 0 to 1."""

from typing import Any, Final, Literal

import msgspec

from toolpulse.health.reading.error_classes import Cause
from toolpulse.store.documents import iso

TIME_KEYS: Final = frozenset({"time", "last_seen", "last_written_at", "last_commit_at", "unsaved_since"})
SILENT_FAILURES: Final = ("call_as_text", "no_tool_calls", "no_file_changes", "repeated_failure")

Outcome = Literal["productive", "idle", "failed", "unreadable"]


class Counts(msgspec.Struct, kw_only=True):
    sessions: int
    tool_calls: int
    tool_errors: int
    errors: dict[str, int]  # by class, the largest first


class Scored(Counts, kw_only=True):
    """The counts cover every transcript. The rest covers the latest ones, whose counts are in `recent`."""

    score: float
    tool_success: float | None
    productivity: float
    trend: float | None  # the score of their newer half, less that of their older half
    recent: Counts
    outcomes: list[Outcome]  # oldest first
    last_seen: float


class Model(Scored, kw_only=True):
    model: str


class Error(msgspec.Struct):
    time: float
    agent: str
    session: str
    error_class: str = msgspec.field(name="class")
    cause: Cause
    tool: str | None
    model: str
    message: str


class Fix(msgspec.Struct):
    agent: str
    cause: Cause
    kind: str  # a class of error, or a silent failure
    count: int
    sessions: int
    summary: str


class Agent(Scored, kw_only=True):
    agent: str
    causes: dict[str, int]
    silent: dict[str, int]  # transcripts that show each silent failure
    last_written_at: float | None  # of its files; None once they are all gone
    models: list[Model]
    fixes: list[Fix]
    last_errors: list[Error]

    @property
    def is_gone(self) -> bool:
        return self.last_written_at is None


class Problem(msgspec.Struct):
    path: str
    agent: str
    problem: str


class Workspace(msgspec.Struct, kw_only=True):
    path: str
    problem: str | None = None
    branch: str | None = None
    last_commit_at: float | None = None
    uncommitted: int = 0  # files
    unpushed: int | None = None  # commits on any branch; None without a remote
    unpushed_branches: list[str] = []
    stashes: int = 0
    unsaved_since: float | None = None
    stale: bool = False


class Report(msgspec.Struct, kw_only=True):
    score: float | None = None
    window: int
    threshold: float
    agents: list[Agent] = []  # the lowest score first, and those that are gone last
    models: list[Model] = []
    fixes: list[Fix] = []
    last_errors: list[Error] = []
    unreadable: list[Problem] = []
    bad_lines: dict[str, int] = {}  # by file
    other_files: int = 0  # found in the folders, but no transcripts
    workspaces: list[Workspace] = []


def document(value: Any) -> Any:
    """The public JSON of a report or a part of one, with times in ISO 8601."""
    if isinstance(value, msgspec.Struct):
        members = {f.encode_name: getattr(value, f.name) for f in msgspec.structs.fields(value)}
        return {k: iso(v) if k in TIME_KEYS and v is not None else document(v) for k, v in members.items()}
    return [document(item) for item in value] if isinstance(value, list) else value
