"""Decides which calls are sent, and keeps the reason for each that is not."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Final, Literal

from msgspec.structs import replace

from toolpulse.compare.call_file import MCP_PATHS, Candidate, read_calls
from toolpulse.compare.examples import stored_calls
from toolpulse.compare.listings import Listing
from toolpulse.compare.records import SAFE_METHODS, Request
from toolpulse.compare.sides import Side, identity
from toolpulse.decode.context import Context
from toolpulse.detect.phrases import listed
from toolpulse.errors import ToolPulseError

MOST_SENT: Final = 2000
MAY_WRITE: Final = "it may change something. To send it, name its tool with --allow"

Source = Literal["file", "snapshot", "examples", "none"]

_PREFIXED = re.compile(r"(?:mcp__(.+?)__|(.+)/)(.+)")


@dataclass(frozen=True)
class Wishes:
    """What the user has said of the calls."""

    file: Path | None = None
    none: bool = False
    name: str | None = None
    read_only: bool = False
    allowed: Sequence[str] = ()


@dataclass
class Plan:
    source: Source
    is_mcp: bool
    name: str  # the server's part of each tool's name, or the host
    candidates: list[Candidate]
    wishes: Wishes
    skipped: Counter[tuple[str, str]] = field(default_factory=Counter)  # by tool and reason
    notes: list[str] = field(default_factory=list)

    @property
    def sends_only_reads(self) -> bool:
        """The user lists the calls of a file, and listed those of a snapshot when it was made."""
        return bool(self.candidates) and (self.wishes.read_only or self.source == "examples")

    def requests(
        self, listing: Listing | None, only_reads: Callable[[Request], bool | None]
    ) -> list[Request]:
        chosen: list[Request] = []
        sent: set[str] = set()
        for call in self._of_the_server(listing) if listing else self.candidates:
            request = call.request
            if call.redacted and self.source != "file":
                self.skipped[
                    request.tool, "its arguments were redacted or cut short. List it in --calls"
                ] += 1
            elif only_reads(request):
                # The same read gives the same answer, until something is written.
                chosen += [] if identity(request) in sent else [request]
                sent.add(identity(request))
            elif self.sends_only_reads and not self._is_allowed(request.tool):
                self.skipped[request.tool, MAY_WRITE] += 1
            else:
                chosen.append(request)
                sent.clear()
        if len(chosen) > MOST_SENT:
            raise ToolPulseError(f"There are {len(chosen):,} calls to send, and {MOST_SENT:,} is the limit.")
        if self.source == "file" and (redacted := sum(call.redacted for call in self.candidates)):
            self.notes.append(f"Calls that were recorded with secrets, and go with stand-ins: {redacted:,}.")
        return chosen

    def _is_allowed(self, tool: str) -> bool:
        names = (tool, f"{self.name}/{tool}")
        return any(
            fnmatchcase(name, each.replace("[", "[[]")) for name in names for each in self.wishes.allowed
        )

    def _of_the_server(self, listing: Listing) -> Iterator[Candidate]:
        """A recording names a tool `SERVER/TOOL`, and may have the calls of several servers."""
        named = [(*_server_and_tool(call.request.tool, listing), call) for call in self.candidates]
        servers = sorted({server for server, tool, _ in named if server and tool in listing.tools})
        if self.source == "file" and not self.wishes.name and self.name not in servers and servers:
            self.name = _the_one(servers, "servers")
        elif self.source == "examples" and self.name not in servers and servers:
            self.notes.append(
                f"{listed(servers)} has stored examples of such tools. To send them, give --name."
            )
        for server, tool, call in named:
            arguments = {} if call.request.arguments is None else call.request.arguments
            if self.source == "examples" and server != self.name:
                continue
            if server not in (None, self.name):
                self.skipped[call.request.tool, "it is another server's"] += 1
            elif tool not in listing.tools:
                self.skipped[tool, "the old side lists no such tool"] += 1
            elif not isinstance(arguments, dict):
                raise ToolPulseError(f'A call of {tool} has a "request" that is not an object.')
            else:
                yield call._replace(request=Request(tool, arguments))


def is_safe_method(request: Request) -> bool:
    return request.method in SAFE_METHODS


def plan_for(sides: Sequence[Side], wishes: Wishes, context: Context) -> Plan:
    """The first side is the old one."""
    source, candidates = _candidates(sides, wishes, context)
    is_mcp = _is_mcp(sides, source, candidates, wishes)
    names = [wishes.name] if wishes.name else [side.name(is_mcp) for side in sides]
    plan = Plan(source, is_mcp, names[0], [], wishes)
    if is_mcp:
        plan.candidates = [call for call in candidates if call.may_be_mcp]
        owners = {call.request.tool.rpartition("/")[0] for call in plan.candidates}
        plan.name = next((name for name in names if name in owners), plan.name)
        if source == "file":
            plan.skipped.update((c.request.tool, "it is plain HTTP") for c in candidates if not c.may_be_mcp)
        return plan
    hosts = sorted({call.host for call in candidates if call.host})
    if source == "file" and hosts and set(names).isdisjoint(hosts) and not wishes.name:
        names = [_the_one(hosts, "hosts")]
    plan.name = next((name for name in names if name in hosts), plan.name)
    for call in candidates:
        if call.request.method and call.host in ((plan.name,) if source == "examples" else (plan.name, "")):
            plan.candidates.append(call if source == "snapshot" else _below_base(call, sides))
        elif source == "file":
            plan.skipped[call.request.tool, "it is another host's" if call.host else "it has no url"] += 1
    return plan


def _candidates(sides: Sequence[Side], wishes: Wishes, context: Context) -> tuple[Source, list[Candidate]]:
    if wishes.none:
        if wishes.file:
            raise ToolPulseError("Give --calls or --no-calls, but not both.")
        return "none", []
    if wishes.file:
        return "file", read_calls(wishes.file, context)
    if saved := next((side.saved for side in sides if side.saved), None):
        return "snapshot", [Candidate(asked.request, redacted=asked.redacted) for asked in saved.calls]
    return "examples", stored_calls(context)


def _is_mcp(sides: Sequence[Side], source: Source, candidates: list[Candidate], wishes: Wishes) -> bool:
    """Decided without asking, since a handshake is a POST that nobody listed for a plain HTTP service."""
    known = {side.is_mcp for side in sides} - {None}
    if len(known) > 1:
        raise ToolPulseError("One side is an MCP server, and the other a snapshot of plain HTTP.")
    if known:
        return bool(known.pop())
    if sides[0].base_path.endswith(MCP_PATHS):
        return True
    plain = [call for call in candidates if call.request.method]
    if source == "examples":
        return not {call.host for call in plain} & {wishes.name, *(side.name(False) for side in sides)}
    return not plain


def _below_base(call: Candidate, sides: Iterable[Side]) -> Candidate:
    """With the sides `…/v1` and `…/v2`, a recorded `/v1/search` is the `/search` of each."""
    path = call.request.path
    for base in filter(None, (side.base_path for side in sides)):
        if path.startswith(base) and path[len(base) :][:1] in ("", "/", "?"):
            return call._replace(request=replace(call.request, path=path.removeprefix(base)))
    return call


def _server_and_tool(name: str, listing: Listing) -> tuple[str | None, str]:
    found = None if name in listing.tools else _PREFIXED.fullmatch(name)
    return (found[1] or found[2], found[3]) if found else (None, name)


def _the_one(names: list[str], plural: str) -> str:
    if len(names) > 1:
        raise ToolPulseError(f"The calls are for several {plural}: {listed(names)}. Choose one with --name.")
    return names[0]
