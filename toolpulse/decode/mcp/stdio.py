"""The lines that `toolpulse mcp` records, as `capture.relay` describes them."""

import re
from collections.abc import Iterator
from typing import Any, Final

import msgspec

from toolpulse.calls import MINUTE
from toolpulse.capture.stdio.relay import END_BYTES, KIND
from toolpulse.decode.content.bodies import Body
from toolpulse.decode.content.jsontext import parse_json
from toolpulse.decode.context import Context
from toolpulse.decode.http.operations import MAX_BATCH
from toolpulse.decode.interfaces import Decoded, RecordDecoder
from toolpulse.decode.labels import label
from toolpulse.decode.mcp.availability import Availability
from toolpulse.decode.mcp.messages import (
    Message,
    Peer,
    labels_of,
    parse_messages,
    part,
    request_key,
    shield_mark,
    trace_of,
)
from toolpulse.decode.mcp.pairing import CALL, MAX_SESSIONS, RequestPairing
from toolpulse.decode.mcp.results import Answer
from toolpulse.decode.recent import Recent
from toolpulse.spool.records import Record

SERVER_EXITED: Final = "server exited"
RUN_GAP: Final = 10 * MINUTE
TRACE_DIGITS: Final = 16

_TOO_LARGE: Final = Body(skipped="too_large")
_ID: Final = r'"id"\s*:\s*(-?[1-9]\d*|0|"[^"\\\x00-\x1f]*")'
_PLAIN_MEMBER: Final = r'\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*'
_FIRST_ID = re.compile(rf"\{{(?:{_PLAIN_MEMBER},)*\s*{_ID}")
_LAST_ID = re.compile(rf"{_ID}\s*(?:,{_PLAIN_MEMBER})*\}}$")
_METHOD = re.compile(rf'\{{(?:(?:{_PLAIN_MEMBER}|\s*{_ID}\s*),)*?\s*"method"\s*:\s*"(?P<method>[^"]*)"')
_TOOL = re.compile(r'"params"\s*:\s*\{\s*"name"\s*:\s*"([^"\\]+)"')


class _Connection(msgspec.Struct):
    next_number: int = 0
    mute: bool = True  # the server is known to have sent no message
    last_call: float | None = None
    runs: int = 1


class _Saved(msgspec.Struct):
    pairing: Any = msgspec.field(default=None, name="dialogue")
    availability: Any = None
    connections: dict[str, _Connection] = {}


class McpStdio(RecordDecoder):
    def __init__(self, context: Context, saved: Any) -> None:
        state = msgspec.convert(saved or {}, _Saved)
        self._context = context
        self._pairing = RequestPairing(context, state.pairing)
        self._availability = Availability(context, state.availability)
        self._connections: Recent[_Connection] = Recent(MAX_SESSIONS, state.connections.items())

    def decode(self, record: Record) -> Iterator[Decoded]:
        meta = record.meta
        channel, number, time = str(meta["connection"]), int(meta["number"]), float(meta["time"])
        server = label(meta.get("server")) or "mcp"
        peer = Peer(server=server, session=channel, source=KIND, labels=labels_of(meta, channel))
        connection = self._connections.pop(channel) or _Connection()
        if number > connection.next_number:
            self._pairing.doubt(channel)
            connection.mute = False
        if "closed" in meta:
            error = SERVER_EXITED if meta["closed"] == "server" else None
            yield from self._pairing.close(channel, time, error)
            if error and connection.mute:
                yield from self._availability.refused(peer, time, error)
            return
        connection.next_number = number + 1
        self._connections.put(channel, connection)
        line = record.request or record.response
        if meta.get("skipped") or len(line) > self._context.settings.decode.max_body_bytes:
            yield from self._oversized(peer, record, _outline(line), time)
            return
        messages = parse_messages(line.decode("utf-8-sig", "replace"))
        if not messages:
            self._context.count("dropped", "mcp_not_a_message")
        elif record.response:
            connection.mute = False
            yield from self._availability.answered(peer, time)
        if len(messages) > MAX_BATCH:
            self._context.counts["dropped", "batch_too_long"] += len(messages) - MAX_BATCH
        for position, message in enumerate(messages[:MAX_BATCH]):
            if record.request:
                caller = peer if meta.get("session") else _in_its_run(peer, connection, message, time)
                yield from self._pairing.sent(caller, channel, message, f"{meta['id']}.{position}", time)
            else:
                yield from self._pairing.received(peer, channel, message, time, **shield_mark(meta, message))

    def expire(self, now: float) -> Iterator[Decoded]:
        return self._pairing.expire(now)

    def dump(self) -> Any:
        return msgspec.to_builtins(
            _Saved(self._pairing.dump(), self._availability.dump(), dict(self._connections.items()))
        )

    def forget(self, tool: str) -> None:
        self._pairing.forget(tool)
        self._availability.forget(tool)

    def _oversized(self, peer: Peer, record: Record, outline: Message, time: float) -> Iterator[Decoded]:
        self._context.count("dropped", "mcp_message_too_large")
        if record.request:
            if outline.get("method") == CALL:
                yield from self._pairing.sent(
                    peer, peer.session, outline, record.meta["id"], time, _TOO_LARGE
                )
        elif "method" not in outline:
            if "id" in outline:
                yield from self._pairing.fail(
                    request_key(peer.session, outline["id"]),
                    Answer(_TOO_LARGE),
                    time,
                    **shield_mark(record.meta, outline),
                )
            else:
                self._pairing.doubt(peer.session)


def _in_its_run(peer: Peer, connection: _Connection, message: Message, time: float) -> Peer:
    """A process may serve one agent run after another for weeks.

    Traces tell them apart, or else pauses do.
    """
    if message.get("method") != CALL:
        return peer
    connection.runs += connection.last_call is not None and time - connection.last_call > RUN_GAP
    connection.last_call = time
    run = trace_of(part(message, "params")).get("trace_id", "")[-TRACE_DIGITS:] or connection.runs
    session = peer.session if run == 1 else f"{peer.session}-{run}"
    return msgspec.structs.replace(peer, labels=peer.labels | {"session": session})


def _outline(line: bytes) -> Message:
    """What a message's two ends tell of it."""
    head, tail = (end.decode(errors="replace") for end in (line[:END_BYTES], line[-END_BYTES:]))
    outline: Message = {}
    if found := _FIRST_ID.match(head) or _LAST_ID.search(tail):
        outline["id"] = parse_json(found[1])
    if found := _METHOD.match(head):
        outline["method"] = found["method"]
    if found := _TOOL.search(head):
        outline["params"] = {"name": found[1]}
    return outline
