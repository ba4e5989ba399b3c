"""What the monitor concludes: findings, incidents and the state of each tool. Times are epoch seconds."""

from typing import Any, Final, Literal

import msgspec

from toolpulse.calls import DAY, DEFAULT_ENVIRONMENT, Severity, Side

RANK: Final[dict[Severity, int]] = {"notice": 0, "warning": 1, "page": 2}
# A finding that is left alone for this long becomes the new normal.
ADOPTION: Final[dict[Severity, int]] = {"page": 3 * DAY, "warning": DAY, "notice": DAY}

Ending = Literal["healed", "accepted", "adopted", "retired"]
Origin = Literal["tool", "caller", "unclear"]


class Finding(msgspec.Struct, kw_only=True):
    """One thing that changed about one tool."""

    id: str
    tool: str
    environment: str = DEFAULT_ENVIRONMENT
    host: str | None = None
    kind: str
    side: Side = "response"
    field: str | None = None  # None for the whole call
    severity: Severity  # after the user's settings
    onset: float  # the first bad call
    detected_at: float  # when the evidence sufficed
    ended_at: float | None = None
    ending: Ending | None = None
    summary: str  # one sentence
    before: str = ""  # a few words each, such as "number" and "string"
    after: str = ""
    share: float | None = None  # of calls since the onset
    baseline_share: float | None = None
    calls: int = 0  # since the onset
    agents: list[str] = []
    traces: list[str] = []  # a few trace ids of bad calls
    # The test's numbers. `baseline` and `observed`, where present, map outcomes to shares, in display order.
    evidence: dict[str, Any] = {}
    covers: list[str] = []  # further fields that the same change took
    origin: Origin = "unclear"
    origin_reason: str = ""
    muted: bool = False


class Report(msgspec.Struct, frozen=True):
    """A finding as detection sees it at one moment, before the user's settings apply."""

    time: float
    finding: Finding
    onset_call: int = 0  # how many calls the tool had had by the onset
    calls_so_far: int = 0
    related: tuple[str, ...] = ()  # tools that wrap this one, or that it wraps


class Incident(msgspec.Struct, kw_only=True):
    """The findings of one tool that belong together, likely cause first."""

    id: str  # stable, so it serves as the dedup key
    tool: str
    environment: str = DEFAULT_ENVIRONMENT
    host: str | None = None
    severity: Severity
    onset: float
    opened_at: float
    paged_at: float | None = None
    resolved_at: float | None = None
    resolution: Ending | None = None
    title: str = ""  # the likely cause, without the tool's name
    story: str = ""  # cause, effects and who changed, as a short paragraph
    origin: Origin = "unclear"
    agents: list[str] = []
    sql: str = ""  # a query to start digging with
    shadow: bool = False  # recorded, never sent
    findings: list[Finding] = []


class Announcement(msgspec.Struct, frozen=True):
    """News about an incident that channels should hear.

    `trigger` comes when it first reaches warning, and again if it rises to page. `update` says that it
    gained findings, and must not page anyone again. `resolve` only follows a trigger.
    """

    action: Literal["trigger", "update", "resolve"]
    time: float
    incident: Incident


class Reach(msgspec.Struct, frozen=True):
    """How soon a tool's volume would reveal one kind of break."""

    change: str  # such as "a type change on every call"
    seconds: float | None  # the median delay, or None where the volume is too low


class ToolStatus(msgspec.Struct, kw_only=True):
    """What the monitor knows of one tool, as of its last commit."""

    tool: str
    environment: str = DEFAULT_ENVIRONMENT
    host: str | None = None
    state: Literal["learning", "watching", "pinned"]
    needs: str = ""  # what a learning tool still lacks
    first_seen: float
    last_seen: float
    calls: int = 0  # this and the next four count from the tool's first call, and never fall
    errors: int = 0
    empties: int = 0
    retries: int = 0
    duration_seconds: float = 0.0
    calls_per_day: float = 0.0
    fields: int = 0
    fields_dropped: int = 0  # sightings of fields past the cap
    divergence: float = 0.0  # the largest KL divergence at the last window's close, in nats
    drift_score: float = 0.0  # the strongest evidence of change over its threshold: 1 raises a finding
    reach: list[Reach] = []
