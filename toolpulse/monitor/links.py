"""Pairs an in-process call with the HTTP calls beneath it, to compare what each of them got."""

from collections.abc import Iterable
from typing import Final, NamedTuple, TypeVar

import msgspec

from toolpulse.answers.contents import contents
from toolpulse.calls import HOUR, UNKNOWN, Call
from toolpulse.findings import Report

MOST_WAITING: Final = 20_000
MOST_LINKS: Final = 5000
MOST_TOOLS_BENEATH: Final = 16
WRAPPER_SOURCES: Final = ("sdk",)

T = TypeVar("T")


class _Half(NamedTuple):
    tool: str
    time: float
    results: int | None


class Link(msgspec.Struct):
    last_seen: float
    # The latest call in which the agent got nothing of what the vendor sent.
    lost_at: float = 0.0
    lost: int = 0


class Links:
    def __init__(self, known: dict[tuple[str, str, str], Link]) -> None:
        self.known = known  # by environment, wrapper and wire tool
        self._wrappers: dict[str, _Half] = {}
        self._wires: dict[str, dict[str, _Half]] = {}  # by parent, then by tool

    def observe(self, calls: Iterable[Call]) -> None:
        """Either half may come first."""
        for call in calls:
            if call.source in WRAPPER_SOURCES:
                half = _with_room(self._wrappers)[call.id] = _half(call)
                for wire in self._wires.pop(call.id, {}).values():
                    self._pair(call.environment, half, wire)
            elif call.parent_id is not None:
                half, siblings = _half(call), _with_room(self._wires).setdefault(call.parent_id, {})
                if len(siblings) < MOST_TOOLS_BENEATH:
                    siblings[call.tool] = half
                if wrapper := self._wrappers.get(call.parent_id):
                    self._pair(call.environment, wrapper, half)

    def annotate(self, report: Report) -> Report:
        finding, related = report.finding, set()
        for (environment, wrapper, wire), link in self.known.items():
            if environment == finding.environment and finding.tool in (wrapper, wire):
                related.add(wire if finding.tool == wrapper else wrapper)
                if link.lost and link.lost_at >= max(finding.onset, report.time - HOUR):
                    results = f"{link.lost} result{'s' * (link.lost != 1)}"
                    finding.evidence["wire"] = f"the vendor sent {results}, the agent got 0 from `{wrapper}`"
                    if finding.tool == wrapper and finding.kind == "empty_rate":
                        finding.origin_reason = f"`{wire}` sends results, and the wrapper loses them"
                        finding.origin = "unclear"
        return msgspec.structs.replace(report, related=tuple(sorted(related))) if related else report

    def forget(self, tool: str) -> None:
        for key in [key for key in self.known if tool in key[1:]]:
            del self.known[key]

    def _pair(self, environment: str, wrapper: _Half, wire: _Half) -> None:
        key = (environment, wrapper.tool, wire.tool)
        if key not in self.known and len(self.known) >= MOST_LINKS:
            stalest = min(self.known, key=lambda other: self.known[other].last_seen)
            del self.known[stalest]
        link = self.known.setdefault(key, Link(wire.time))
        link.last_seen = wire.time
        if wrapper.results == 0 and wire.results:
            link.lost_at, link.lost = wire.time, wire.results


def _with_room(waiting: dict[str, T]) -> dict[str, T]:
    if len(waiting) >= MOST_WAITING:
        for old in list(waiting)[: MOST_WAITING // 2]:
            del waiting[old]
    return waiting


def _half(call: Call) -> _Half:
    if call.failed or call.response is UNKNOWN:
        return _Half(call.tool, call.time, None)
    found = contents(call.answer)
    return _Half(call.tool, call.time, 0 if found.empty else found.results)
