"""What is remembered of a call, and when two of those are the same call."""

from itertools import islice
from typing import Any, Final

import msgspec

from toolpulse.calls import MINUTE, UNKNOWN, Call
from toolpulse.redact import REDACTED

SDK: Final = "sdk"
SPAN: Final = "otlp"
HISTORY: Final = "model_api"
REST: Final = "proxy"

# Whose record is kept: what the agent really received, then the bytes as sent, then others' accounts of them.
RICHNESS: Final = {SDK: 10, "mcp_stdio": 9, "mcp": 8, REST: 7, SPAN: 4, HISTORY: 2}
BARE_SPAN: Final = 0  # one without content
SERVER_SPAN: Final = "mcp_server"  # it knows neither the agent, nor the time that the agent waited

SLACK_SECONDS: Final = 0.25
CLOCK_SKEW_SECONDS: Final = 5.0  # allowed for within one trace
HISTORY_DELAY: Final = 10 * MINUTE  # a result is sent to the model after the call has ended
COMPARED_ARGUMENTS: Final = 8
COMPARED_CHARACTERS: Final = 200


class Fingerprint(msgspec.Struct, eq=False, gc=False):
    id: str
    tool: str
    name: str  # without its MCP server
    environment: str
    source: str
    observer: str  # the source, and for spans their kind; one observer reports a call once
    richness: int
    start: float
    end: float
    trace_id: str | None
    parent_id: str | None
    arguments: dict[int, int]  # hashes of names and values
    seen_at: float
    also_from: tuple[str, ...] = ()  # the observers that have reported this call too


def fingerprint_of(call: Call, now: float) -> Fingerprint | None:
    """None for a call that no other source could report: a recording, a probe, or one named by its URL."""
    richness = RICHNESS.get(call.source)
    if richness is None or call.probe or (call.source == REST and call.tool.startswith(f"{call.method} ")):
        return None
    observer = call.source
    if call.source == SPAN:
        observer = f"{SPAN} {call.method}"
        if call.response is UNKNOWN and not call.failed:
            richness = BARE_SPAN
        richness += call.method != SERVER_SPAN
    return Fingerprint(
        id=call.id,
        tool=call.tool,
        name=call.tool.rpartition("/")[2],
        environment=call.environment,
        source=call.source,
        observer=observer,
        richness=richness,
        start=call.time,
        end=call.time + (call.duration_ms or 0.0) / 1000,
        trace_id=call.trace_id,
        parent_id=call.parent_id,
        arguments=_hashed_arguments(call.request),
        seen_at=now,
    )


def distance(one: Fingerprint, other: Fingerprint, default_environment: str) -> float | None:
    """How far apart two fingerprints of one call are, or None if they can't be of one call."""
    if not names_agree(one.tool, one.source, other.tool, other.source):
        return None
    # A source that was told no environment gets the default one.
    if len({one.environment, other.environment} - {default_environment}) > 1:
        return None
    if one.source == other.source != SPAN or one.observer == other.observer:
        return None
    for child, parent in ((one, other), (other, one)):
        if child.parent_id and parent.source == SDK and child.source != SDK:
            return 0.0 if child.parent_id == parent.id else None
    if one.observer in other.also_from or other.observer in one.also_from:
        return None
    same_trace = one.trace_id is not None and one.trace_id == other.trace_id
    if one.trace_id and other.trace_id and not same_trace:
        return None
    if any(other.arguments.get(name, value) != value for name, value in one.arguments.items()):
        return None
    if HISTORY in (one.source, other.source):
        history, real = (one, other) if one.source == HISTORY else (other, one)
        delay = history.start - real.end
        return abs(delay) if -CLOCK_SKEW_SECONDS <= delay <= HISTORY_DELAY else None
    slack = CLOCK_SKEW_SECONDS if same_trace else SLACK_SECONDS
    inner, outer = sorted((one, other), key=lambda fingerprint: fingerprint.end - fingerprint.start)
    if inner.start < outer.start - slack or inner.end > outer.end + slack:
        return None
    return abs(one.start - other.start) + abs(one.end - other.end)


def names_agree(one: str, one_source: str, other: str, other_source: str) -> bool:
    """Spans and histories seldom name an MCP tool's server, so their `search` may be `docs/search`."""
    return (
        one == other
        or (one_source in (SPAN, HISTORY) and other.endswith(f"/{one}"))
        or (other_source in (SPAN, HISTORY) and one.endswith(f"/{other}"))
    )


def _hashed_arguments(request: Any) -> dict[int, int]:
    """Of plain values only, and loosely: a query string's "3" is the function's 3.0."""
    if not isinstance(request, dict):
        return {}
    return {
        hash(name): hash(str(value)[:COMPARED_CHARACTERS].lower().removesuffix(".0"))
        for name, value in islice(request.items(), COMPARED_ARGUMENTS)
        if isinstance(value, int | float) or (isinstance(value, str) and not value.startswith(REDACTED))
    }
