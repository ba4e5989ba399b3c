"""HTTP/1 with an agent and with a tool."""

import re
from typing import Any

import h11
from mitmproxy.connection import ConnectionState
from mitmproxy.net.http import http1
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http._http1 import make_body_reader

from toolpulse.capture.proxy import framing, sockets
from toolpulse.capture.proxy.lag import LAG
from toolpulse.capture.proxy.repairs.errors import Disconnected
from toolpulse.capture.proxy.repairs.pool import Peer, Pool

_FIELD_OR_ITS_REST = re.compile(rb"[ \t]|[^:]+:")


class AgentHttp1(http.Http1Server, Peer):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        Pool.around(context).peers[self.conn] = self

    def send(self, event: http.HttpEvent) -> CommandGenerator[None]:
        if isinstance(event, http.ResponseTrailers):
            return _nothing()
        if isinstance(event, http.ResponseHeaders) and event.response.is_http2:
            assert self.request
            if self.request.is_http11 and http1.expected_http_body_size(self.request, event.response) == -1:
                event.response.headers["transfer-encoding"] = "chunked"  # or a cut body would look whole
        return super().send(event)


class ToolHttp1(http.Http1Client, Peer):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._is_reusable = True
        Pool.around(context).peers[self.conn] = self

    @property
    def is_busy(self) -> bool:  # type: ignore[override]
        return self.stream_id is not None

    def takes_request(self, sock: Any, resendable: bool) -> bool:
        if self.stream_id is not None or not self._is_reusable:
            return False
        if sock is None:
            return True
        if sockets.is_readable(sock):  # a tool has nothing to send between calls but its close
            return False
        return resendable or not LAG.may_outlast_keep_alive(self.context.server.address, sock)

    def send(self, event: http.HttpEvent) -> CommandGenerator[None]:
        if isinstance(event, http.RequestTrailers):
            return _nothing()
        if isinstance(event, http.RequestHeaders) and event.request.is_http2 and not event.end_stream:
            headers = event.request.headers
            if "content-length" not in headers:  # HTTP/2 needs none, and mitmproxy would not mark the end
                headers["transfer-encoding"] = "chunked"
        return super().send(event)

    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        if self.stream_id is None:
            yield from super().read_headers(event)
        elif isinstance(event, events.DataReceived):
            yield from self._read_answer(self.stream_id, event)
        elif self.buf:
            yield from super().read_headers(event)
        else:
            if self.conn.state & ConnectionState.CAN_WRITE:
                yield commands.CloseConnection(self.conn)
            yield http.ReceiveHttp(Disconnected(self.stream_id))

    def _read_answer(self, stream_id: int, event: events.DataReceived) -> CommandGenerator[None]:
        """mitmproxy takes an interim answer for the real one, and refuses heads that clients accept."""
        assert self.request
        while (lines := self.buf.maybe_extract_lines()) is not None:
            if not lines:  # a stray line break after the last body
                continue
            head = [bytes(lines[0]), *(bytes(line) for line in lines[1:] if _FIELD_OR_ITS_REST.match(line))]
            try:
                response = http1.read_response_head(head)
                if framing.is_interim(response):
                    continue
                # After a head that needed mending, stray bytes may follow the answer.
                self._is_reusable = not framing.normalise(response) and not framing.says_close(response)
                size = http1.expected_http_body_size(self.request, response)
            except ValueError as error:
                message, code = f"Cannot parse HTTP response: {error}", http.ResponseProtocolError.code
                yield commands.CloseConnection(self.conn)
                yield http.ReceiveHttp(http.ResponseProtocolError(stream_id, message, code))
                return
            self.response = response
            yield http.ReceiveHttp(http.ResponseHeaders(stream_id, response, size == 0))
            self.body_reader = body_reader(size)
            self.state = self.read_body
            yield from self.state(event)
            return


def body_reader(expected_size: int | None) -> Any:
    """mitmproxy never finishes a chunked body that ends in trailers."""
    reader = make_body_reader(expected_size)
    return _WithoutTrailers(reader) if expected_size is None else reader


class _WithoutTrailers:
    def __init__(self, reader: Any) -> None:
        self._reader = reader
        self.read_eof = reader.read_eof

    def __call__(self, buffer: Any) -> Any:
        event = self._reader(buffer)
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event


def _nothing() -> CommandGenerator[None]:
    yield from ()
