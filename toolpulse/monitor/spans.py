"""Exports a span for each call over OTLP/HTTP, without bodies, and without ever holding up the monitor."""

import gzip
import hashlib
import logging
import re
import threading
from collections import Counter, deque
from collections.abc import Iterable
from typing import Final

import httpx
import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from toolpulse import outbound
from toolpulse.calls import UNKNOWN, Call
from toolpulse.config import Settings
from toolpulse.decode.otlp import decoder
from toolpulse.decode.otlp.conventions import EXPORTED_MARK, GEN_AI, NANOSECONDS
from toolpulse.decode.otlp.wire import PROTOBUF

MAX_QUEUED: Final = 20_000
BATCH_SPANS: Final = 512
IDLE_SECONDS: Final = 1.0
RETRY_PAUSES: Final = (1.0, 4.0, 16.0)
LONGEST_PAUSE: Final = 60.0
CLOSE_SECONDS: Final = 3.0
RETRIED_STATUSES: Final = frozenset({429, 502, 503, 504})
COUNT_GROUP: Final = "dropped"

_TRACE_ID = re.compile(r"(?!0+$)[0-9a-f]{32}")
_SPAN_ID = re.compile(r"(?!0+$)[0-9a-f]{16}")
_TRACE_ID_BYTES: Final = 16
_SPAN_ID_BYTES: Final = 8

log = logging.getLogger(__name__)


class SpanExporter:
    """Does nothing unless `otel.export_url` is set."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.otel
        self._queue: deque[Call] = deque()
        self._sending = 0
        self._counts: Counter[tuple[str, str]] = Counter()
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._last_problem: str | None = None
        self._thread: threading.Thread | None = None
        if url := settings.otel.export_url:
            self._url = url.get_secret_value()
            self._thread = threading.Thread(target=self._run, name="spans", daemon=True)
            self._thread.start()

    def export(self, calls: Iterable[Call]) -> None:
        """Never blocks or raises. Calls that came as spans are in their traces already."""
        if self._thread is None:
            return
        for call in calls:
            if call.source == decoder.SOURCE or not (call.trace_id or self._settings.export_untraced):
                continue
            if len(self._queue) < MAX_QUEUED:
                self._queue.append(msgspec.structs.replace(call, request=UNKNOWN, response=UNKNOWN))
            else:
                self._count("span_queue_full", 1)

    def take_counts(self) -> Counter[tuple[str, str]]:
        """Spans that were not exported since the last time, by group and reason."""
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return counts

    def close(self) -> None:
        """Sends what is queued, for `CLOSE_SECONDS` at most, and counts the rest."""
        if self._thread:
            self._closing.set()
            self._thread.join(CLOSE_SECONDS)
            self._count("span_not_sent", len(self._queue) + self._sending)
            self._queue.clear()

    def _run(self) -> None:
        with httpx.HTTPTransport() as transport:
            while not self._closing.wait(0 if self._queue else IDLE_SECONDS) or self._queue:
                self._sending = min(len(self._queue), BATCH_SPANS)
                try:
                    if batch := [self._queue.popleft() for _ in range(self._sending)]:
                        self._deliver(transport, batch)
                except Exception as error:
                    self._fail(type(error).__name__, self._sending)
                self._sending = 0

    def _deliver(self, transport: httpx.HTTPTransport, calls: list[Call]) -> None:
        request = self._request(calls)
        for pause in (*RETRY_PAUSES, None):
            asked = 0.0
            try:
                response = outbound.send(transport, request)
            except httpx.TransportError as error:
                problem = type(error).__name__
            else:
                if response.is_success:
                    self._last_problem = None
                    return self._count("span_rejected", _rejected(response))
                problem, asked = f"HTTP {response.status_code}", outbound.retry_after(response, LONGEST_PAUSE)
                if response.status_code not in RETRIED_STATUSES:
                    break
            if pause is None or self._closing.wait(asked or pause):
                break
        return self._fail(problem, len(calls))

    def _request(self, calls: list[Call]) -> httpx.Request:
        message = ExportTraceServiceRequest()
        resource_spans = message.resource_spans.add()
        resource_spans.resource.attributes.extend(_attributes({"service.name": "toolpulse"}))
        scope_spans = resource_spans.scope_spans.add()
        scope_spans.scope.name = "toolpulse"
        scope_spans.spans.extend(map(_span, calls))
        headers = {
            name: value.get_secret_value().strip() for name, value in self._settings.export_headers.items()
        }
        return httpx.Request(
            "POST",
            self._url,
            headers=headers | {"content-type": PROTOBUF, "content-encoding": "gzip"},
            content=gzip.compress(message.SerializeToString(), compresslevel=1),
        )

    def _fail(self, problem: str, spans: int) -> None:
        self._count("span_not_sent", spans)
        if problem != self._last_problem:
            self._last_problem = problem
            log.warning("Spans could not be exported to otel.export_url: %s.", problem)

    def _count(self, reason: str, spans: int) -> None:
        if spans > 0:
            with self._lock:
                self._counts[COUNT_GROUP, reason] += spans


def _span(call: Call) -> Span:
    """Its ids follow from the call's, so a wire call hangs under its decorated call in any order."""
    traced = call.trace_id is not None and _TRACE_ID.fullmatch(call.trace_id)
    parent = _derived_id(call.parent_id, _SPAN_ID_BYTES) if call.parent_id else b""
    if traced and call.span_id and _SPAN_ID.fullmatch(call.span_id):
        parent = bytes.fromhex(call.span_id)
    start = max(0, round(call.time * NANOSECONDS))
    facts = {
        "gen_ai.operation.name": GEN_AI,
        "gen_ai.tool.name": call.tool,
        "gen_ai.agent.name": call.agent,
        "gen_ai.conversation.id": call.session,
        "deployment.environment.name": call.environment,
        "server.address": call.host,
        "http.response.status_code": call.status,
        "error.type": (call.error or str(call.status)).partition(":")[0] if call.failed else None,
        "toolpulse.source": call.source,
        "toolpulse.release": call.release,
        EXPORTED_MARK: call.id,
    }
    return Span(
        trace_id=bytes.fromhex(traced[0])
        if traced
        else _derived_id(call.parent_id or call.id, _TRACE_ID_BYTES),
        span_id=_derived_id(call.id, _SPAN_ID_BYTES),
        parent_span_id=parent,
        name=f"{GEN_AI} {call.tool}",
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=start,
        end_time_unix_nano=start + round((call.duration_ms or 0.0) / 1000 * NANOSECONDS),
        attributes=_attributes(facts),
        status=Status(code=Status.STATUS_CODE_ERROR, message=call.error or "") if call.failed else None,
    )


def _derived_id(call_id: str, size: int) -> bytes:
    return hashlib.blake2b(call_id.encode(), digest_size=size).digest()


def _attributes(facts: dict[str, str | int | None]) -> list[KeyValue]:
    return [
        KeyValue(
            key=key,
            value=AnyValue(int_value=value) if isinstance(value, int) else AnyValue(string_value=value),
        )
        for key, value in facts.items()
        if value is not None
    ]


def _rejected(response: httpx.Response) -> int:
    if not response.headers.get("content-type", "").startswith(PROTOBUF):
        return 0
    return ExportTraceServiceResponse.FromString(response.content).partial_success.rejected_spans
