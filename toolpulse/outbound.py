"""One HTTP request to a service that the user named, and how long that service asks to be left alone."""

import time
from contextlib import closing, suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Final

import httpx

TIMEOUT: Final = httpx.Timeout(10.0, connect=5.0)
# The status is what counts, so a body that is endless or slow is cut short.
MAX_BODY_BYTES: Final = 64 * 1024
BODY_SECONDS: Final = 1.0


def send(transport: httpx.HTTPTransport, request: httpx.Request) -> httpx.Response:
    """Takes a bare transport: a client would log the URL, which may be a secret, and heed proxy variables."""
    if request.url.userinfo:
        request = next(httpx.BasicAuth(request.url.username, request.url.password).auth_flow(request))
    request.extensions["timeout"] = TIMEOUT.as_dict()
    with closing(transport.handle_request(request)) as response, suppress(httpx.TransportError):
        body, deadline = b"", time.monotonic() + BODY_SECONDS
        for chunk in response.iter_raw():
            body += chunk
            if len(body) >= MAX_BODY_BYTES or time.monotonic() > deadline:
                break
    response.headers.pop("content-encoding", None)  # none was asked for, and a bomb must not be unpacked
    return httpx.Response(response.status_code, headers=response.headers, content=body)


def retry_after(response: httpx.Response, longest: float) -> float:
    """The seconds that its `Retry-After` names, as a number or a date. Without one, 0."""
    asked = response.headers.get("retry-after", "")
    try:
        if asked.isdecimal():
            return min(float(asked), longest)
        until = parsedate_to_datetime(asked).replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return 0.0
    return min(max(until.timestamp() - time.time(), 0.0), longest)
