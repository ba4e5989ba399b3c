"""One call on its way between agent and tool: when it is sent again, and when it ends."""

import time
from typing import Any

from mitmproxy.net.http import http1
from mitmproxy.proxy import events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http._upstream_proxy import HttpUpstreamProxy

from toolpulse.capture.proxy import failures, sockets
from toolpulse.capture.proxy.headers import BUFFERED_REQUEST_BYTES
from toolpulse.capture.proxy.lag import LAG
from toolpulse.capture.proxy.repairs.errors import Disconnected, Unprocessed
from toolpulse.capture.proxy.repairs.pool import Pool
from toolpulse.capture.proxy.repairs.tunnel import Tunnel

_IDEMPOTENT = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"})  # RFC 9110, 9.2.2
_MOST_REFUSALS = 3
_MOST_CONNECTS = 3
# A close that crossed our request comes within a round trip. A later one is the tool's reply to it.
_CROSSING_SECONDS = 1.0
_SWITCHING_PROTOCOLS = 101


class Stream(http.HttpStream):
    is_on_reused_connection = False
    _streamed: bytearray | None = None  # the request's body so far, while it is small and unanswered
    _refusals = 0
    _was_repeated = False
    _was_answered_early = False
    _has_ended_answer = False

    @property
    def is_resendable(self) -> bool:
        """Whether the request may go out again even if the tool has run it."""
        request = self.flow.request
        return request.method in _IDEMPOTENT and not request.stream and not self._was_repeated

    def make_server_connection(self) -> CommandGenerator[bool]:
        self.is_on_reused_connection = False
        return self._connect_while_behind() if LAG.is_behind else super().make_server_connection()

    def _connect_while_behind(self) -> CommandGenerator[bool]:
        """A tool may give up on a new connection before we get round to using it."""
        for _ in range(_MOST_CONNECTS):
            if not (yield from super().make_server_connection()):
                return False
            sock = Pool.around(self.context).socket_of(self.context.server)
            if self.is_on_reused_connection or not sock or not sockets.has_hung_up(sock):
                break
        return True

    def start_request_stream(self) -> CommandGenerator[None]:
        self._streamed = bytearray()
        return super().start_request_stream()

    def state_stream_request_body(self, event: Any) -> CommandGenerator[None]:
        if self._streamed is not None and isinstance(event, http.RequestData):
            self._streamed += event.data
            if len(self._streamed) > BUFFERED_REQUEST_BYTES or self.flow.response:
                self._streamed = None
        yield from super().state_stream_request_body(event)

    def handle_protocol_error(self, event: Any) -> CommandGenerator[None]:
        if self._was_answered_early:
            if isinstance(event, http.RequestProtocolError):  # the tool may leave, having said all
                self.client_state = self.state_errored
                yield http.SendHttp(event, self.context.server)
                yield from self._drop()
        elif self._may_resend(event):
            yield from self._resend()
        else:
            yield from super().handle_protocol_error(event)

    def _may_resend(self, event: events.Event) -> bool:
        sending = self.client_state in (self.state_stream_request_body, self.state_done)
        if not sending or self.flow.response or self.flow.error:
            return False
        if isinstance(event, Unprocessed):
            self._refusals += not event.routine
            if self._refusals > _MOST_REFUSALS:
                return False
            if self._sent_body is None:
                event.message = failures.CUT_OFF  # an HTTP/2 agent is told that it may send it again
            return self._sent_body is not None
        if isinstance(event, Disconnected) and not event.lost and self.is_resendable:
            prompt = time.time() - (self.flow.request.timestamp_end or 0) < _CROSSING_SECONDS
            self._was_repeated = LAG.is_behind or (self.is_on_reused_connection and prompt)
            return self._was_repeated
        return False

    @property
    def _sent_body(self) -> bytes | bytearray | None:
        held_whole = self.flow.request.raw_content
        return self._streamed if held_whole is None else held_whole

    def _resend(self) -> CommandGenerator[None]:
        request, body, is_whole = self.flow.request, self._sent_body, self.client_state == self.state_done
        if not (yield from self.make_server_connection()):
            self.client_state = self.state_errored
            return
        has_only_head = is_whole and not body and not request.trailers
        parts: list[http.HttpEvent] = [http.RequestHeaders(self.stream_id, request, has_only_head)]
        if body:
            parts.append(http.RequestData(self.stream_id, bytes(body)))
        if is_whole and request.trailers:
            parts.append(http.RequestTrailers(self.stream_id, request.trailers))
        if is_whole:
            parts.append(http.RequestEndOfMessage(self.stream_id))
        for part in parts:
            yield http.SendHttp(part, self.context.server)

    def start_response_stream(self) -> CommandGenerator[None]:
        response = self.flow.response
        assert response
        if self.client_state == self.state_stream_request_body and self._uploads_on and not response.is_http2:
            # Once it has that many bytes, curl reads no more, and so never learns that it may send the rest.
            response.headers.pop("content-length", None)
        return super().start_response_stream()

    @property
    def _uploads_on(self) -> bool:
        """curl neither stops nor finishes a sized upload once a successful HTTP/2 answer has ended."""
        request, response = self.flow.request, self.flow.response
        assert response
        return request.is_http2 and "content-length" in request.headers and response.status_code < 300

    def send_response(self, already_streamed: bool = False) -> Any:
        sending = super().send_response(already_streamed)
        return self._answer_early(sending) if self.client_state == self.state_stream_request_body else sending

    def _answer_early(self, sending: CommandGenerator[None]) -> CommandGenerator[None]:
        """mitmproxy withholds an answer's end until the upload ends, which an agent may stop on seeing it."""
        yield from sending
        request, response = self.flow.request, self.flow.response
        assert response
        ends_with_close = not request.is_http2 and http1.expected_http_body_size(request, response) == -1
        switches = response.status_code == _SWITCHING_PROTOCOLS
        self._was_answered_early = (
            self.server_state == self.state_done and not switches and not ends_with_close
        )
        if self._was_answered_early and not self._uploads_on:
            self._has_ended_answer = True
            yield http.SendHttp(http.ResponseEndOfMessage(self.stream_id), self.context.client)

    def flow_done(self) -> CommandGenerator[None]:
        return self._drop() if self._has_ended_answer else super().flow_done()

    def _drop(self) -> CommandGenerator[None]:
        self.flow.live = False
        yield http.DropStream(self.stream_id)

    def handle_connect_regular(self) -> CommandGenerator[None]:
        self.child_layer = Tunnel(self.context)
        yield from self.handle_connect_finish()

    def handle_connect_upstream(self) -> CommandGenerator[None]:
        if not self.context.server.via:  # mitmproxy has no way to reach some hosts directly
            yield from self.handle_connect_regular()
            return
        stack = HttpUpstreamProxy.make(self.context, True) / Tunnel(self.context)
        self.child_layer = stack[0]
        yield from self.handle_connect_finish()

    def passthrough(self, event: events.Event) -> CommandGenerator[None]:
        """In a tunnel, mitmproxy makes a close of a half-close, and the answer that is still due is lost."""
        if self.flow.request.data.method != b"CONNECT":
            return super().passthrough(event)  # type: ignore[no-any-return]
        if isinstance(event, http.RequestData):
            event = events.DataReceived(self.context.client, event.data)
        elif isinstance(event, http.RequestEndOfMessage):
            event = events.ConnectionClosed(self.context.client)
        assert self.child_layer
        return self.child_layer.handle_event(event)
