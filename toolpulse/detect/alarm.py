"""One test that has fired. Several alarms may make up one finding."""

from hashlib import blake2b
from typing import Final

import msgspec

from toolpulse.baseline.counts import Counts
from toolpulse.calls import Call
from toolpulse.detect.recovery import Recovery
from toolpulse.detect.scope import Scope
from toolpulse.findings import Finding
from toolpulse.profile.vocabulary import VOID

MOST_CALLERS: Final = 32
MOST_TRACES: Final = 5


class Share(msgspec.Struct, array_like=True):
    """One agent's or release's calls since an alarm, and how many of them were bad."""

    calls: int = 0
    hits: int = 0


class Alarm(msgspec.Struct, kw_only=True):
    detector: str
    finding: Finding
    headline: str = ""  # the summary without its numbers
    detail: str = ""  # what its latest bad call showed
    scope: Scope | None = None
    signal: int = VOID
    recovery: Recovery = msgspec.field(default_factory=Recovery)
    position: int = -1  # of the call that set it off, in its profile
    onset_call: int = 0
    lead: str | None = None  # the id of the finding that speaks for it
    over: bool = False  # it healed, and waits for the other alarms of its finding
    adoptable: bool = True
    tests: list[str] = []  # that fired, as the session test names them
    doubt: str = ""  # the name of an exemption that only its detector can tell
    item_share: float = 1.0  # of the items in the latest bad call
    items: int = 0  # how many of them were bad
    usual: Counts = {}  # what a shift is set against
    agents: dict[str, Share] = {}
    releases: dict[str, Share] = {}
    # Clean calls, by agent and release. They may be from after a fix, until the next hit shows otherwise.
    since_last_hit: dict[tuple[str | None, str | None], int] = {}
    settled_calls: int = 0  # of agents that are no newcomers, between the onset and the alarm

    @property
    def hit_agents(self) -> list[str]:
        return sorted(name for name, share in self.agents.items() if share.hits)

    def note_call(self, call: Call, hit: bool) -> None:
        caller, clean = (call.agent, call.release), self.since_last_hit
        if hit:
            while clean:
                (agent, release), calls = clean.popitem()
                self.note_caller(agent, release, calls, 0)
            self.note_caller(*caller, 1, 1)
            self.note_trace(call)
        elif caller in clean or len(clean) < MOST_CALLERS or call.agent in self.agents:
            clean[caller] = clean.get(caller, 0) + 1

    def note_caller(self, agent: str | None, release: str | None, calls: int, hits: int) -> None:
        for shares, name in ((self.agents, agent), (self.releases, release)):
            if name is not None and (name in shares or len(shares) < MOST_CALLERS):
                share = shares.setdefault(name, Share())
                share.calls += calls
                share.hits += hits

    def note_trace(self, call: Call) -> None:
        traces = self.finding.traces
        if call.trace_id and len(traces) < MOST_TRACES and call.trace_id not in traces:
            traces.append(call.trace_id)


def stable_id(*parts: object) -> str:
    """The same after a crash and a second run over the same calls, so that nobody is paged twice."""
    return blake2b(repr(parts).encode(), digest_size=6).hexdigest()
