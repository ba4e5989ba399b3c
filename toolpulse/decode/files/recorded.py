"""Gives a recorded exchange the meta that the proxy would have given it."""

from collections.abc import Iterable
from typing import Any

Fields = Iterable[tuple[bytes, bytes]]


def header_meta(request_fields: Fields, response_fields: Fields) -> dict[str, Any]:
    """The labels and allow-listed headers."""
    # mitmproxy is slow to import, and call logs don't need it.
    from mitmproxy import http

    from toolpulse.capture.proxy import headers

    request = http.Request("", 0, b"", b"", b"", b"", b"", http.Headers(request_fields), None, None, 0, None)
    return headers.labels(headers.strip_own(request), request) | {
        "request_headers": headers.kept(request.headers),
        "response_headers": headers.kept(http.Headers(response_fields)),
    }
