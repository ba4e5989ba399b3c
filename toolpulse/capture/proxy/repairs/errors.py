"""Ways in which a tool leaves a request unanswered. mitmproxy makes a 502 of them all."""

from collections.abc import Set
from typing import Any

from h2.errors import ErrorCodes
from mitmproxy.proxy.layers.http import ResponseProtocolError, _events

from toolpulse.capture.proxy import failures

# The code with which mitmproxy ends a call without an error page. Release 11 has numbers for codes.
_NO_PAGE: Any = getattr(getattr(_events, "ErrorCode", None), "KILL", 444)


class Reset(ResponseProtocolError):  # noqa: N818 - an event, not an exception
    """An HTTP/2 agent's stream is reset with `reason`, and an HTTP/1 agent's connection is closed."""

    def __init__(self, stream_id: int, reason: int = ErrorCodes.INTERNAL_ERROR) -> None:
        super().__init__(stream_id, failures.TOOL_HUNG_UP, _NO_PAGE)
        self.reason = reason


class Disconnected(Reset):
    """The tool closed its connection. Over HTTP/2, that cost the streams in `lost`."""

    def __init__(self, stream_id: int, lost: Set[int] = frozenset()) -> None:
        super().__init__(stream_id)
        self.lost = lost


class Unprocessed(Reset):
    """The tool has provably not run the request. It is `routine` if a connection ended that served others."""

    def __init__(self, stream_id: int, routine: bool) -> None:
        super().__init__(stream_id, ErrorCodes.REFUSED_STREAM)
        self.routine = routine
