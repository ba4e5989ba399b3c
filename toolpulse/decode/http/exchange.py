"""One HTTP request and its answer, as protocols see it."""

import re
from functools import cached_property
from http import HTTPStatus
from typing import Any, Final

from toolpulse.calls import UNKNOWN, Call
from toolpulse.decode.content.bodies import Body, media_type, read_body, read_parameters
from toolpulse.decode.context import NO_BODY, Context
from toolpulse.decode.http.grpc import grpc_error
from toolpulse.decode.naming.namer import parse_address
from toolpulse.spool.records import Record

EVENT_STREAM: Final = "text/event-stream"
OTHER_METHOD: Final = "OTHER"

_METHOD = re.compile(r"[A-Z-]{1,20}")
_REASON = re.compile(r"[a-z_]{1,30}")


def http_method(method: Any) -> str:
    name = str(method or "GET").strip().upper()
    return name if _METHOD.fullmatch(name) else OTHER_METHOD


class Exchange:
    """Bodies are parsed on first use, once for all protocols."""

    def __init__(self, context: Context, record: Record) -> None:
        self._context = context
        self.record = record
        self.meta = meta = record.meta
        self.id: str = meta["id"]
        self.time = float(meta["time"])
        self.source: str = meta.get("source", "proxy")
        self.method = http_method(meta.get("method"))
        self.address = parse_address(meta["url"])
        self.status: int | None = meta.get("status")
        self.error: str | None = meta.get("error")  # of the transport; set too when a stream breaks
        self.duration_ms: float | None = meta.get("duration_ms")  # grows as a stream goes on
        self.request_headers: dict[str, str] = meta.get("request_headers") or {}
        self.response_headers: dict[str, str] = meta.get("response_headers") or {}
        self.error = self.error or grpc_error(self.response_headers, record.response)

        # The rest is for the protocol that claims an event stream.
        self.notes: dict[str, Any] = {}  # saved with the stream: JSON, and never bodies or secrets
        self.scratch: Any = None  # not saved, so None again after a restart
        self.held = 0  # about how many bytes `scratch` holds, for the bound on all streams together
        self.lost: str | None = None  # why events are missing, if any are: "interrupted" after a restart

    @property
    def succeeded(self) -> bool:
        return not self.error and (self.status or 0) < HTTPStatus.BAD_REQUEST

    @cached_property
    def is_stream(self) -> bool:
        return bool(self.meta.get("streaming")) or (
            media_type(self.response_headers) == EVENT_STREAM and not self.meta.get("response_skipped")
        )

    @cached_property
    def request(self) -> Body:
        """The request's body alone. UNKNOWN if it had none."""
        if isinstance(parsed := self.meta.get("request_body"), Body):  # from a call log
            return parsed
        if not (self.record.request or self.meta.get("request_skipped")):
            return NO_BODY
        return self._read(self.record.request, self.request_headers, self.meta.get("request_skipped"))

    @cached_property
    def response(self) -> Body:
        """The answer's body. UNKNOWN for a stream, and where HTTP says that there is no answer in it."""
        if isinstance(parsed := self.meta.get("response_body"), Body):
            return parsed
        status = self.status or 0
        if (
            self.is_stream
            or self.method == "HEAD"
            or status < HTTPStatus.OK
            or status in (HTTPStatus.NO_CONTENT, HTTPStatus.RESET_CONTENT)
            or HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.BAD_REQUEST
            or (self.error and not self.record.response)
        ):
            return NO_BODY
        return self._read(self.record.response, self.response_headers, self.meta.get("response_skipped"))

    @cached_property
    def arguments(self) -> Body:
        """The request's body, over the query's parameters if it is an object or absent."""
        body = self.request
        if not self.address.query or body.skipped:
            return body
        if body.value is UNKNOWN:
            return Body(self.query)
        # A call log states the arguments in full.
        merges = isinstance(body.value, dict) and "request_body" not in self.meta
        return Body(self.query | body.value) if merges else body

    @cached_property
    def query(self) -> dict[str, str]:
        return read_parameters(self.address.query)

    @cached_property
    def endpoint(self) -> str:
        """A rule's name for this address, or its host and path: the start of the names of its tools."""
        return self._context.namer.endpoint(self.method, self.address)

    def call(self, tool: str, request: Body = NO_BODY, response: Body = NO_BODY, **overrides: Any) -> Call:
        """A call with this exchange's labels. If it yields several, give each its own `id`."""
        fields: dict[str, Any] = {
            "tool": tool,
            "host": self.address.host,
            "url": self.address.url,
            "method": self.method,
            "error": self.error,
            "duration_ms": self.duration_ms,
            "source": self.source,
        }
        return self._context.call(self.meta, request=request, response=response, **(fields | overrides))

    def _read(self, data: bytes, headers: dict[str, str], skipped: str | None) -> Body:
        if skipped:
            return Body(skipped=skipped if _REASON.fullmatch(skipped) else "not_kept")
        return read_body(data, headers, self._context.settings.decode.max_body_bytes)
