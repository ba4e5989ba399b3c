"""Mends the cases in which mitmproxy would break traffic that works without it. Only our own worker does so.

Each repair wraps a private part of mitmproxy, so run the end-to-end tests against any new release.
"""

import re
from collections.abc import Callable
from typing import Any

import h11
from mitmproxy.proxy import events
from mitmproxy.proxy.layers.http import HttpStream, _http1
from mitmproxy.proxy.layers.http._events import RequestHeaders

# Any 1xx but 101, with its headers.
_INTERIM_RESPONSE = re.compile(rb"HTTP/1\.[01] 1(?!01)\d\d\b.*?\n\r?\n", re.DOTALL)


def apply() -> None:
    _wrap(_http1.Http1Client, "read_headers", _skip_interim_responses)
    _wrap(_http1.Http1Client, "send", _frame_unsized_bodies)
    _wrap(_http1, "make_body_reader", _drop_trailers)
    _wrap(HttpStream, "handle_connect_upstream", _tunnel_directly_without_via)


def _wrap(owner: object, name: str, repair: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, lambda *arguments: repair(original, *arguments))


def _skip_interim_responses(
    original: Callable[..., Any], client: _http1.Http1Client, event: events.Event
) -> Any:
    """mitmproxy takes `103 Early Hints` or `102 Processing` for the answer, and drops the real one."""
    if isinstance(event, events.DataReceived):
        while interim := _INTERIM_RESPONSE.match(bytes(client.buf)):
            client.buf.maybe_extract_at_most(interim.end())
    return original(client, event)


def _frame_unsized_bodies(
    original: Callable[..., Any], client: _http1.Http1Client, event: events.Event
) -> Any:
    """An HTTP/2 body needs no length. mitmproxy hands it to an HTTP/1 tool with nothing to mark its end."""
    if isinstance(event, RequestHeaders) and event.request.is_http2 and not event.end_stream:
        headers = event.request.headers
        if "content-length" not in headers:
            headers["transfer-encoding"] = "chunked"
    return original(client, event)


def _drop_trailers(original: Callable[..., Any], expected_size: int | None) -> Any:
    """mitmproxy never finishes a chunked HTTP/1 body that ends in trailers."""
    reader = original(expected_size)
    return _WithoutTrailers(reader) if expected_size is None else reader


class _WithoutTrailers:
    def __init__(self, reader: Any) -> None:
        self._reader = reader
        self.read_eof = reader.read_eof

    def __call__(self, buffer: Any) -> Any:
        event = self._reader(buffer)
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event


def _tunnel_directly_without_via(original: Callable[..., Any], stream: Any) -> Any:
    """With an upstream proxy, mitmproxy has no way to reach some hosts directly."""
    return original(stream) if stream.context.server.via else stream.handle_connect_regular()
