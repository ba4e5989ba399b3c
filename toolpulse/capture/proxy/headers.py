"""What is taken from headers. Any header not named here stays out of the spool."""

import functools
import hashlib
import re
from typing import Any
from urllib.parse import unquote

from mitmproxy import http
from mitmproxy.net.http.url import parse_authority

from toolpulse.redact import scrub_text, scrub_url

MAX_VALUE_BYTES = 512
BUFFERED_REQUEST_BYTES = 256 * 1024

_OURS = b"x-toolpulse-"
_LABELS = {
    b"tool": "tool",
    b"agent": "agent",
    b"session": "session",
    b"release": "release",
    b"environment": "environment",
    b"parent": "parent_id",
}
_NO = (b"", b"0", b"false", b"no", b"off")
_TRACEPARENT = re.compile(rb"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}")
_SESSION = b"mcp-session-id"
_SESSION_DIGITS = 32
_LOCATION = b"location"
_MAX_LOCATION_BYTES = 8192
_VERBATIM = frozenset({b"content-length", b"last-event-id"})  # the latter must match the stream's own ids
_KEPT = _VERBATIM | {
    _SESSION,
    b"content-type",
    b"content-encoding",
    b"mcp-protocol-version",
    b"mcp-method",
    b"mcp-name",
    b"deprecation",
    b"sunset",
    b"grpc-status",
    b"grpc-message",
    _LOCATION,
}


def strip_own(request: http.Request) -> dict[bytes, bytes]:
    """Removes every `X-ToolPulse-*` header, and returns them by the rest of their name."""
    fields = request.headers.fields
    own = {name[len(_OURS) :].lower(): value for name, value in fields if name.lower().startswith(_OURS)}
    if own:
        request.headers.fields = tuple(field for field in fields if not field[0].lower().startswith(_OURS))
    return own


def labels(own: dict[bytes, bytes], request: http.Request) -> dict[str, Any]:
    found: dict[str, Any] = {
        _LABELS[name]: _scrubbed(value[:MAX_VALUE_BYTES])
        for name, value in own.items()
        if value and name in _LABELS
    }
    if own.get(b"probe", b"").lower() not in _NO:
        found["probe"] = True
    for name, value in request.headers.fields:
        if name.lower() == b"traceparent" and (trace := _TRACEPARENT.match(value)):
            found.update(trace_id=trace[1].decode(), span_id=trace[2].decode())
    return found


def kept(headers: http.Headers) -> dict[str, str]:
    found: dict[str, str] = {}
    for raw_name, value in headers.fields:
        name = raw_name.lower()
        if name not in _KEPT:
            continue
        if name == _SESSION:  # whoever holds the id can use the session
            text = hashlib.sha256(value).hexdigest()[:_SESSION_DIGITS]
        elif name == _LOCATION:
            text = scrub_url(value[:_MAX_LOCATION_BYTES].decode(errors="replace").strip())
        elif name == b"grpc-message":
            text = scrub_text(unquote(value[:MAX_VALUE_BYTES].decode(errors="replace")))
        elif name in _VERBATIM:
            text = value[:MAX_VALUE_BYTES].decode(errors="replace")
        else:
            text = _scrubbed(value[:MAX_VALUE_BYTES])
        key = name.decode()
        found[key] = f"{found[key]}, {text}" if key == "content-encoding" and key in found else text
    return found


def named_host(request: http.Request) -> str:
    """As `pretty_host`, which checks the name anew for each request."""
    return _host_in(authority) if (authority := request.host_header) else request.host


def has_small_body(request: http.Request) -> bool:
    """Whether the headers promise a body that is harmless to hold until it is whole."""
    length = request.headers.get("content-length")
    if length is None:
        unsized = request.is_http2 and request.method not in ("GET", "HEAD")
        return not unsized and "transfer-encoding" not in request.headers
    return length.isdecimal() and float(length) <= BUFFERED_REQUEST_BYTES


@functools.lru_cache(1024)
def _host_in(authority: str) -> str:
    return parse_authority(authority, check=False)[0]


@functools.lru_cache(1024)
def _scrubbed(value: bytes) -> str:
    return scrub_text(value.decode(errors="replace").strip(), keep_ids=True)
