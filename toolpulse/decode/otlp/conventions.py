"""Turns a request's tool spans into records. Only the attributes named here are kept, so no prompt is."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Final

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from toolpulse.decode.labels import MAX_ERROR, MAX_LABEL, shorten
from toolpulse.decode.otlp.wire import plain
from toolpulse.redact import excerpt
from toolpulse.redact.fingerprints import request_meta
from toolpulse.spool.records import Record

KIND: Final = "otlp"
EXPORTED_MARK: Final = "toolpulse.call.id"  # on the spans that ToolPulse itself exports
NANOSECONDS: Final = 1e9

# The kinds of tool span. A call keeps its kind as `method`, since one call may have a span of each.
GEN_AI: Final = "execute_tool"
MCP_CLIENT: Final = "mcp_client"
MCP_SERVER: Final = "mcp_server"
OPEN_INFERENCE: Final = "openinference"
AI_SDK: Final = "ai_sdk"

_HEADER: Final = "http.request.header."
_MCP_CALL: Final = "tools/call"
_HIDDEN: Final = "__REDACTED__"
_DEFAULT_PORTS: Final = ("80", "443")
_SESSION_KEYS: Final = (
    "gen_ai.conversation.id",
    "session.id",
    "ai.telemetry.metadata.sessionId",
    "traceloop.association.properties.thread_id",
)
_SESSION_DIGITS: Final = 32
_NAMES_A_TOOL: Final = re.compile(r"tool(?:[._]?call)?[._]?name$", re.IGNORECASE)


class _Attributes:
    def __init__(self, pairs: Iterable[KeyValue]) -> None:
        self.values: dict[str, AnyValue] = {pair.key: pair.value for pair in pairs}

    def text(self, *keys: str) -> str | None:
        """The first of these that is set."""
        for key in keys:
            if key in self.values and type(value := plain(self.values[key])) in (str, int) and value != "":
                return shorten(str(value), MAX_LABEL)
        return None

    def body(self, *keys: str) -> bytes:
        found = (plain(self.values[key]) for key in keys if key in self.values)
        return next((json.dumps(value).encode() for value in found if value != _HIDDEN), b"")


def tool_records(request: ExportTraceServiceRequest, max_body_bytes: int) -> Iterator[Record | None]:
    """None stands for a tool span of an unknown convention, or that lacks a name, ids or a start time."""
    for resource_spans in request.resource_spans:
        resource = _Attributes(resource_spans.resource.attributes)
        for scope_spans in resource_spans.scope_spans:
            for span in scope_spans.spans:
                attributes = _Attributes(span.attributes)
                if EXPORTED_MARK in attributes.values:
                    continue
                if kind := _kind(span, attributes):
                    yield _record(span, kind, attributes, resource, max_body_bytes)
                elif _is_about_a_tool(attributes):
                    yield None


def _kind(span: Span, attributes: _Attributes) -> str | None:
    if attributes.text("mcp.method.name") == _MCP_CALL:
        return MCP_SERVER if span.kind == Span.SPAN_KIND_SERVER else MCP_CLIENT
    if attributes.text("gen_ai.operation.name") == GEN_AI:
        return GEN_AI
    if "ai.toolCall.name" in attributes.values:
        return AI_SDK
    return OPEN_INFERENCE if (attributes.text("openinference.span.kind") or "").upper() == "TOOL" else None


def _is_about_a_tool(attributes: _Attributes) -> bool:
    """A span that says it is another operation, such as a chat, may name a tool too."""
    if attributes.text("gen_ai.operation.name", "openinference.span.kind", "mcp.method.name"):
        return False
    return attributes.text("traceloop.span.kind") == "tool" or any(
        map(_NAMES_A_TOOL.search, attributes.values)
    )


def _record(
    span: Span, kind: str, attributes: _Attributes, resource: _Attributes, limit: int
) -> Record | None:
    name = attributes.text("gen_ai.tool.name", "tool.name", "ai.toolCall.name") or _name_in(span.name, kind)
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    if not (name and start and any(span.trace_id) and any(span.span_id)):
        return None
    host = _host(attributes)
    meta = {
        "id": span.trace_id.hex() + span.span_id.hex(),
        "time": start / NANOSECONDS,
        "duration_ms": (end - start) / NANOSECONDS * 1000 if end >= start else None,
        "tool": f"{host}/{name}" if host and kind == MCP_CLIENT else name,
        "method": kind,
        "host": host,
        "trace_id": span.trace_id.hex(),
        "error": _error(span, attributes),
        "session": attributes.text(*_SESSION_KEYS) or _mcp_session(attributes),
        "environment": resource.text("deployment.environment.name", "deployment.environment"),
        "agent": attributes.text("gen_ai.agent.name", "agent.name", "ai.telemetry.functionId"),
        "response_is_json": kind == AI_SDK or "json" in (attributes.text("output.mime_type") or "") or None,
    }
    meta |= request_meta(attributes.values.get("url.full", AnyValue()).string_value, _request_headers(span))
    service = resource.text("service.name")
    if kind != MCP_SERVER:  # whose resource is the tool, and not its caller
        meta["release"] = resource.text("service.version")
        if service and not service.startswith("unknown_service"):
            meta["agent"] = meta["agent"] or service
    bodies = {
        "request": attributes.body("gen_ai.tool.call.arguments", "input.value", "ai.toolCall.args"),
        "response": attributes.body("gen_ai.tool.call.result", "output.value", "ai.toolCall.result"),
    }
    for side, body in bodies.items():
        if len(body) > limit:
            bodies[side], meta[f"{side}_skipped"] = b"", "too_large"
    return Record(KIND, {key: value for key, value in meta.items() if value is not None}, **bodies)


def _request_headers(span: Span) -> Iterator[tuple[bytes, bytes]]:
    for pair in span.attributes:
        if pair.key.startswith(_HEADER):
            for value in pair.value.array_value.values or [pair.value]:
                yield pair.key.removeprefix(_HEADER).encode(), value.string_value.encode()


def _name_in(span_name: str, kind: str) -> str:
    """As in `execute_tool NAME`, and the Python MCP client's `MCP send tools/call NAME`."""
    if kind != OPEN_INFERENCE:
        span_name = span_name.partition(f"{GEN_AI if kind == GEN_AI else _MCP_CALL} ")[2]
    return shorten(span_name.strip(), MAX_LABEL)


def _host(attributes: _Attributes) -> str | None:
    address, port = attributes.text("server.address"), attributes.text("server.port")
    return address and (address if port in (None, *_DEFAULT_PORTS) else f"{address}:{port}").lower()


def _mcp_session(attributes: _Attributes) -> str | None:
    """Whoever holds the id can use the session, so only its digest is kept."""
    session = attributes.text("mcp.session.id")
    return session and hashlib.sha256(session.encode()).hexdigest()[:_SESSION_DIGITS]


def _error(span: Span, attributes: _Attributes) -> str | None:
    kind = attributes.text("error.type")
    if span.status.code == Status.STATUS_CODE_OK or not (
        kind or span.status.code == Status.STATUS_CODE_ERROR
    ):
        return None
    raised = _Attributes(
        pair for event in span.events if event.name == "exception" for pair in event.attributes
    )
    kind = (
        kind
        or attributes.text("rpc.response.status_code", "rpc.status_code")
        or raised.text("exception.type")
    )
    message = span.status.message
    if not message and "exception.message" in raised.values:
        message = raised.values["exception.message"].string_value
    if kind and not message.startswith(kind.rpartition(".")[2]):
        message = f"{kind}: {message}" if message else kind
    return excerpt(message, MAX_ERROR) or "error"
