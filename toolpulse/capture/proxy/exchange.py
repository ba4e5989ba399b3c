"""One request and its answer on their way to the spool."""

import os
import random
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mitmproxy import http

from toolpulse.capture.proxy import failures, headers
from toolpulse.shield import outcomes
from toolpulse.spool.records import Record
from toolpulse.spool.writer import SpoolWriter

if TYPE_CHECKING:
    from toolpulse.capture.proxy.shielding import ShieldedExchange

# An agent that leaves in the middle of a body has timed out if the tool was silent this long. Otherwise it
# has read all that it wants.
STALL_SECONDS = 1.0
# One endless stream must not fill the spool for every other tool.
STREAM_BYTES_PER_PERIOD = 32 * 1024**2
STREAM_PERIOD_SECONDS = 60.0
# Nor must a crowd of large, slow bodies fill the memory. Small ones are always copied.
ALL_COPIES_BYTES = 96 * 1024**2
SMALL_COPY_BYTES = 256 * 1024

CAPTURE_ERROR = "capture_error"
_ID_BYTES = 16
_SWITCHING_PROTOCOLS = 101

_ids = random.Random()  # an id is no secret, and the system's source costs a system call for each
os.register_at_fork(after_in_child=_ids.seed)


def new_id() -> str:
    return _ids.randbytes(_ID_BYTES).hex()


class Tap:
    """A mitmproxy stream callback that hands bytes on at once, and keeps a copy up to a limit."""

    def __init__(self, limit: int, all_copies: Callable[[], int]) -> None:
        self.kept: bytearray | None = bytearray()
        self.was_used = False
        self.last_at = time.monotonic()
        self._limit, self._all_copies = limit, all_copies

    def __call__(self, data: bytes) -> bytes:
        self.was_used = True
        self.last_at = time.monotonic()
        if self.kept is not None:
            size = len(self.kept) + len(data)
            if size > self._limit or (size > SMALL_COPY_BYTES and self._all_copies() > ALL_COPIES_BYTES):
                self.kept = None
            else:
                self.kept += data
        return data


class EventTap:
    """A stream callback that spools an event stream piece by piece, since it may never end."""

    def __init__(self, writer: SpoolWriter, stream: str) -> None:
        self.was_used = False
        self.marks: dict[str, str] = {}  # what the shield did with the events that end in the next chunk
        self._writer = writer
        self._stream = stream
        self._number = 0
        self._ended = False
        self._allowance = 0
        self._period_ends_at = 0.0

    def __call__(self, data: bytes) -> bytes:
        self.was_used = True
        if data and not self._ended:
            try:
                self._take(data)
            except Exception:  # mitmproxy would drop the connection
                self._writer.count_loss(CAPTURE_ERROR)
        return data

    def end(self, error: str | None = None) -> None:
        if not self._ended:
            self._ended = True
            self._write(b"", {"last": True, "error": error} if error else {"last": True})

    def _take(self, data: bytes) -> None:
        now = time.monotonic()
        if now >= self._period_ends_at:
            self._allowance, self._period_ends_at = STREAM_BYTES_PER_PERIOD, now + STREAM_PERIOD_SECONDS
        self._allowance -= len(data)
        if self._allowance >= 0:
            self._write(data, {outcomes.META_KEY: self.marks} if self.marks else {})
        else:
            self._writer.count_loss("stream_too_fast")
        self._number += 1

    def _write(self, data: bytes, more: dict[str, Any]) -> None:
        meta = {"id": new_id(), "time": time.time(), "stream": self._stream, "number": self._number, **more}
        self._writer.append(Record("http_chunk", meta, response=data))


class Exchange:
    def __init__(self, writer: SpoolWriter, meta: dict[str, Any], request: Tap, response: Tap) -> None:
        self.request = request
        self.events: EventTap | None = None
        self.shield: ShieldedExchange | None = None
        self._response = response
        self._writer = writer
        self.meta = meta
        self._began = time.monotonic()

    @property
    def copied_bytes(self) -> int:
        return len(self.request.kept or b"") + len(self._response.kept or b"")

    def mark(self, outcome: str | dict[str, str]) -> None:
        self.meta[outcomes.META_KEY] = outcome

    def answered(self, flow: http.HTTPFlow, response: http.Response) -> Tap | EventTap:
        """Takes the response's head, and returns the tap for its body."""
        kept = headers.kept(response.headers)
        self.meta.update(status=response.status_code, response_headers=kept)
        self._response.last_at = time.monotonic()
        if not kept.get("content-type", "").lower().startswith("text/event-stream"):
            return self._response
        self._write(flow, streaming=True)
        self.events = EventTap(self._writer, self.meta["id"])
        return self.events

    def finished(self, flow: http.HTTPFlow, response: http.Response) -> None:
        if response.trailers and "response_headers" in self.meta:
            self.meta["response_headers"] |= headers.kept(response.trailers)
        tap = self.events or self._response
        # mitmproxy has the body if it was another addon's own answer, or with `store_streamed_bodies`.
        if response.raw_content and not tap.was_used:
            tap(response.raw_content)
        if self.events:
            self.events.end()
        elif response.status_code == _SWITCHING_PROTOCOLS:
            self._write(flow, response_skipped="upgraded")
        elif self._response.kept is None:
            self._write(flow, response_skipped="too_large")
        else:
            self._write(flow, bytes(self._response.kept))

    def failed(self, flow: http.HTTPFlow, message: str) -> None:
        agent_left = failures.agent_left(flow)
        stalled = time.monotonic() - self._response.last_at >= STALL_SECONDS
        if self.events:  # leaving is how an agent ends a stream
            self.events.end(None if agent_left else failures.name_failure(message))
        elif not agent_left:
            self._write(flow, error=failures.name_failure(message), response_skipped="incomplete")
        elif message == failures.AGENT_STOPPED_READING or ("status" in self.meta and not stalled):
            self._write(flow, response_skipped="incomplete")
        elif flow.request.timestamp_end is not None:  # an abandoned upload says nothing about the tool
            self._write(flow, error=failures.TIMEOUT, response_skipped="incomplete")

    def _write(self, flow: http.HTTPFlow, response: bytes = b"", **outcome: Any) -> None:
        meta = self.meta | outcome
        meta["duration_ms"] = round((time.monotonic() - self._began) * 1000, 3)
        if flow.request.raw_content and not self.request.was_used:  # a small body, which was held whole
            self.request(flow.request.raw_content)
        request = b""
        if self.request.kept is None:
            meta["request_skipped"] = "too_large"
        elif flow.request.timestamp_end is None:
            meta["request_skipped"] = "incomplete"
        else:
            request = bytes(self.request.kept)
        self._writer.append(Record("http", meta, request, response))
