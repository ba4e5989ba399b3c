"""What the monitor concludes: findings, incidents and the state of each tool. Times are epoch seconds."""

import re
from collections.abc import Iterable
from typing import Any, Final, Literal
from zlib import crc32

import msgspec

from toolpulse.calls import DAY, DEFAULT_ENVIRONMENT, Severity, Side
from toolpulse.kinds import kind_of

RANK: Final[dict[Severity, int]] = {"notice": 0, "warning": 1, "page": 2}
# A finding that is left alone for this long becomes the new normal.
ADOPTION: Final[dict[Severity, int]] = {"page": 3 * DAY, "warning": DAY, "notice": DAY}
UNDO_WITHIN: Final = 3 * DAY  # of an accept. The baseline must still hold the time before the change
SERVER_KINDS: Final = ("server_down", "server_version")

Ending = Literal["healed", "accepted", "adopted", "retired"]
ProblemKind = Literal[
    "failing", "hidden_failures", "breaches", "empty", "mixed_types", "large"
]  # worst first
Origin = Literal["tool", "caller", "unclear"]


ShieldMode = Literal["off", "repair", "block"]


class Shielding(msgspec.Struct):
    """What the shield does about one finding, and what it could do."""

    mode: ShieldMode = "off"  # in effect
    switch: ShieldMode | None = None  # that a person chose, which wins over the settings
    own_rules: list[str] = []  # that the person gave
    steps: list[str] = []  # of its repair, if it has one
    before: str = ""  # part of an answer, redacted
    after: str = ""
    can_block: bool = False
    notes: list[str] = []  # why it does no more
    repaired: int = 0
    blocked: int = 0


class IncidentShield(msgspec.Struct, kw_only=True):
    """The same for all of an incident's findings."""

    mode: ShieldMode
    proposed: ShieldMode  # the least that keeps the break from agents, or "off" if nothing would help
    can_block: bool
    steps: list[str]
    before: str
    after: str
    notes: list[str]
    repaired: int
    blocked: int
    summary: str  # empty if it has never been up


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
    share: float | None = None  # of `calls`
    baseline_share: float | None = None
    calls: int = 0  # from the onset to the last bad call
    last_bad_at: float | None = None  # set once clean calls have followed it
    clean_calls: int = 0
    agents: list[str] = []
    traces: list[str] = []  # a few trace ids of bad calls
    # The test's numbers. `baseline` and `observed`, where present, map outcomes to shares, in display order.
    evidence: dict[str, Any] = {}
    covers: list[str] = []  # further fields that the same change took
    origin: Origin = "unclear"
    origin_reason: str = ""
    exemption: str = ""  # why it is quieter than its kind
    muted: bool = False
    shadow: bool = False  # its tool is in shadow mode
    signs: list[str] = []  # a call shows it if it has one of these; see `detect.signs`
    shield: Shielding | None = None

    @property
    def revision(self) -> str:
        """Names the finding as it reads now. It changes when the finding comes to be about something more."""
        about = (self.covers, self.after if self.share is None else "")
        return f"{self.id}.{crc32(repr(about).encode()):08x}"

    @property
    def aspect(self) -> str | None:
        """The aspect of a field that shows the change in the view `outcomes`."""
        aspect: str | None = self.evidence.get("aspect", kind_of(self.kind).aspect)
        return None if aspect == "latency" else aspect

    @property
    def server(self) -> str | None:
        """An MCP tool is named `SERVER/TOOL`, and a finding about the server itself is under its name."""
        if self.kind in SERVER_KINDS:
            return self.tool
        server = self.tool.rpartition("/")[0]
        return server if server and not re.search(r"\s|^\w+:\D", server) else None


def on_one_server(first: Finding, second: Finding) -> bool:
    return bool(first.host and first.host == second.host) or bool(
        first.server and first.server == second.server
    )


class Report(msgspec.Struct, frozen=True):
    """Says that a finding holds, or with its `ended_at` that it no longer does. No rule has applied yet."""

    time: float
    finding: Finding
    onset_call: int = 0  # how many calls the tool had had by the onset
    calls_so_far: int = 0
    related: tuple[str, ...] = ()  # tools that wrap this one, or that it wraps
    adoptable: bool = False
    is_news: bool = True  # it opened, rose, grew or ended, and more than its numbers have changed
    idle_since: float | None = None  # the tool had no calls from then until the onset


class Incident(msgspec.Struct, kw_only=True):
    """The findings that belong together. The worst that is still wrong comes first, and gives it its tool."""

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
    shield: IncidentShield | None = None
    findings: list[Finding] = []

    @property
    def tools(self) -> list[str]:
        return list(dict.fromkeys([self.tool, *(finding.tool for finding in self.findings)]))

    @property
    def open_findings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.ended_at is None]


def loudest(findings: Iterable[Finding]) -> Severity:
    severities: list[Severity] = ["notice", *(finding.severity for finding in findings)]
    return max(severities, key=RANK.__getitem__)


class Reach(msgspec.Struct, frozen=True):
    """How soon a tool's volume would reveal one kind of break."""

    change: str  # such as "a type change on every call"
    seconds: float | None  # the median delay, or None where the volume is too low


class LearnedRelation(msgspec.Struct, frozen=True):
    name: str  # for rules
    statement: str
    state: Literal["learning", "watched", "pinned", "broken", "ignored"]
    held: int
    checks: int  # in the baseline


class Slicing(msgspec.Struct, frozen=True):
    """One way in which a tool's calls are divided, to be watched apart."""

    by: str  # such as "`market`" or "the agent"
    values: int
    calls_dropped: int  # whose value found no room


class Problem(msgspec.Struct, frozen=True):
    """Something that is wrong with a tool as it is, which takes no baseline to see."""

    kind: ProblemKind
    summary: str
    next_step: str


class ToolStatus(msgspec.Struct, kw_only=True):
    """What the monitor knows of one tool, as of its last commit."""

    tool: str
    environment: str = DEFAULT_ENVIRONMENT
    host: str | None = None
    state: Literal["learning", "watching", "pinned"]
    needs: str = ""  # what a learning tool still lacks
    first_seen: float
    last_seen: float
    calls: int = 0  # this and the next five count from the tool's first call, and never fall
    errors: int = 0
    empties: int = 0
    retries: int = 0
    timed: int = 0  # calls whose duration is known
    duration_seconds: float = 0.0
    calls_per_day: float = 0.0
    fields: int = 0
    fields_dropped: int = 0  # sightings of fields past the cap
    divergence: float = 0.0  # the largest KL divergence at the last window's close, in nats
    drift_score: float = 0.0  # the strongest evidence of change over its threshold: 1 raises a finding
    reach: list[Reach] = []
    problems: list[Problem] = []
    answer_characters: float = 0.0  # the mean of a sample
    relations: list[LearnedRelation] = []
    relations_dropped: int = 0  # candidates and fields past a limit, in the latest round of learning
    slices: list[Slicing] = []
    slices_dropped: int = 0  # arguments and signals past a limit
    repaired: int = 0  # answers, by the shield, from the tool's first call
    blocked: int = 0
    rule: dict[str, Any] = {}  # the keys of `[tools.NAME]` that are in force, less those at their defaults

    @property
    def past_limits(self) -> list[str]:
        """What found no room among its relations and slices."""
        losses = {"candidate": (self.relations_dropped, "for relations")}
        losses["argument or signal"] = (self.slices_dropped, "for slices")
        losses["call"] = (sum(each.calls_dropped for each in self.slices), "with no slice of their own")
        return [
            f"{number:,} {noun}{'s' * (number > 1)} {use}" for noun, (number, use) in losses.items() if number
        ]
