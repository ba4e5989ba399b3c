"""Reads what an agent called from its captured traffic, and works out whether anything could be missing."""

import asyncio
import time
from contextlib import closing
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from toolpulse.calls import DAY, MINUTE
from toolpulse.capture.proxy_setup.address import running_proxy
from toolpulse.capture.proxy_setup.bypass import is_bypassed
from toolpulse.config import Settings
from toolpulse.decode.duplicates.fingerprints import HISTORY, REST
from toolpulse.probes.definitions.probe import Probe, names_tool
from toolpulse.probes.targets.reply import ToolCall
from toolpulse.spool import folder as spool
from toolpulse.store import state
from toolpulse.store.layout import Layout
from toolpulse.store.sqlite import counters, fleet, tools

WRITE_SECONDS: Final = 0.25  # for capture to get a finished call into the spool
SHIP_SECONDS: Final = 3.0  # for a fleet's senders to get it from there into the streams
LONGEST_WAIT_SECONDS: Final = 1.5 * MINUTE  # a busy monitor commits every 30 s
POLL_SECONDS: Final = 0.1
SILENT_MONITOR_SECONDS: Final = MINUTE
CLOCK_SKEW_SECONDS: Final = 5 * MINUTE
MOST_CALLS: Final = 1000
# How long a traced call shows that the agent can be seen: to fail a check, and to pass one on an absence.
MEMORY_SECONDS: Final = 7 * DAY
FRESH_SECONDS: Final = DAY
MEMORY_RUNS: Final = 3  # for a probe that runs more seldom than that
PROXY_SOURCES: Final = frozenset({REST, "mcp", HISTORY})

_CALLERS: Final = "SELECT DISTINCT tool, source, agent FROM calls WHERE"


class ObservedCall(NamedTuple):
    tool: str
    source: str
    agent: str | None


@dataclass
class ObservedCalls:
    traced: list[ObservedCall] = field(default_factory=list)  # under this attempt's trace, in order
    earlier: list[ObservedCall] = field(default_factory=list)  # under other probe traces of this agent
    fresh: bool = False  # whether one of those is recent
    others: list[ObservedCall] = field(default_factory=list)  # meanwhile, under no probe's trace
    known: list[str] = field(default_factory=list)  # every watched tool
    proxy_is_up: bool = False
    why_unseen: str | None = None

    @property
    def calls(self) -> list[ToolCall]:
        """A model's history reports a call late, so it counts only for tools that no other source saw."""
        direct = [seen.tool for seen in self.traced if seen.source != HISTORY]
        return [
            ToolCall(seen.tool)
            for seen in self.traced
            if seen.source != HISTORY or not any(names_tool(seen.tool, name) for name in direct)
        ]

    def doubt(self, name: str, expected: bool) -> str | None:
        if self.why_unseen:
            return self.why_unseen
        followed = self.traced + self.earlier
        if not followed or not (expected or self.traced or self.fresh):
            return (
                "no recent call has carried the trace of this agent's probes; "
                "it must be captured, and pass the `traceparent` header on to its tools"
            )
        before = [seen for seen in followed if names_tool(name, seen.tool)]
        if expected and not before and not any(names_tool(name, tool) for tool in self.known):
            saw = ", ".join(sorted({f"`{seen.tool}`" for seen in followed}))
            return f"no tool named `{name}` has ever been captured; this agent's probes have shown {saw}"
        agents = {seen.agent for seen in followed}
        untraced = any(names_tool(name, seen.tool) and seen.agent in agents for seen in self.others)
        if untraced and not (before and self.traced):
            return (
                f"`{name}` was called meanwhile without the probe's trace, which the agent may have dropped"
            )
        working = {seen.source for seen in self.traced + self.others}
        by_proxy = any(seen.source in PROXY_SOURCES for seen in before or followed)
        if by_proxy and not self.proxy_is_up and not working & PROXY_SOURCES:
            return "the proxy is not running"
        return None


class CallObserver:
    """Make it just before the question is asked. Its methods that are not async block."""

    def __init__(self, settings: Settings, probe: Probe, trace_id: str) -> None:
        self._folder, self._probe, self._trace_id = settings.data_dir, probe, trace_id
        self._why_unseen, self._dropped = self._health()
        self._began = time.time()

    async def look(self, answered_at: float) -> ObservedCalls:
        """Waits until the monitor has stored all that is in the spool by now."""
        if not self._why_unseen and not await self._caught_up():
            return ObservedCalls(why_unseen="the monitor has not stored the probe's calls in time")
        return await asyncio.to_thread(self._read, answered_at)

    def _health(self) -> tuple[str | None, float]:
        """Why nothing can be seen, if so, and how many records have ever been lost."""
        no_monitor = f"no monitor is running on {self._folder}; start `toolpulse run`"
        if not Layout(self._folder).exists:
            return no_monitor, 0
        with closing(state.connect(self._folder)) as db:
            heartbeat = counters.read_gauges(db).get("heartbeat", {}).get("", 0)
            dropped = sum(counters.read(db).get("dropped", {}).values())
        if time.time() - heartbeat > SILENT_MONITOR_SECONDS:
            return no_monitor, dropped
        return "the bypass is on" if is_bypassed(self._folder) else None, dropped

    async def _caught_up(self) -> bool:
        await asyncio.sleep(WRITE_SECONDS)
        folder, deadline = self._folder / "spool", time.monotonic() + LONGEST_WAIT_SECONDS
        sizes = {name: stat.st_size for name, stat in spool.list_segments(folder).items()}
        shipped_by = time.time() + SHIP_SECONDS
        while time.monotonic() < deadline:
            stored = spool.read_note(folder).cursors or {}
            if all(
                stored.get(name, 0) >= size or not (folder / name).exists() for name, size in sizes.items()
            ) and await asyncio.to_thread(self._fleet_has_stored, shipped_by):
                return True
            await asyncio.sleep(POLL_SECONDS)
        return False

    def _fleet_has_stored(self, until: float) -> bool:
        """True on a single machine."""
        with closing(state.connect(self._folder)) as db:
            status = fleet.load(db)
        return status is None or status.stored_until >= until

    def _read(self, answered_at: float) -> ObservedCalls:
        from toolpulse.store.queries.reader import Reader

        if self._why_unseen and not Layout(self._folder).exists:
            return ObservedCalls(why_unseen=self._why_unseen)
        why_unseen, dropped = self._health()
        lost = "some captured calls were dropped meanwhile" if dropped > self._dropped else None
        with Reader(self._folder) as reader:

            def seen(query: str, **values: object) -> list[ObservedCall]:
                return [ObservedCall(*row) for row in reader.rows(query, values)]

            def earlier(seconds: float) -> list[ObservedCall]:
                return seen(
                    f"{_CALLERS} probe AND time >= to_timestamp($since) AND starts_with(trace_id, $start)",
                    since=self._began - max(seconds, MEMORY_RUNS * self._probe.definition.every),
                    start=self._probe.trace_prefix,
                )

            return ObservedCalls(
                traced=seen(
                    "SELECT tool, source, agent FROM calls WHERE time >= to_timestamp($since) "
                    f"AND trace_id = $trace ORDER BY time LIMIT {MOST_CALLS}",
                    since=self._began - CLOCK_SKEW_SECONDS,
                    trace=self._trace_id,
                ),
                earlier=earlier(MEMORY_SECONDS),
                fresh=bool(earlier(FRESH_SECONDS)),
                others=seen(
                    f"{_CALLERS} probe IS NOT TRUE "
                    "AND time BETWEEN to_timestamp($since) AND to_timestamp($until)",
                    since=self._began,
                    until=answered_at,
                ),
                known=[status.tool for status in tools.load_all(reader.db)],
                proxy_is_up=running_proxy(self._folder) is not None,
                why_unseen=self._why_unseen or why_unseen or lost,
            )
