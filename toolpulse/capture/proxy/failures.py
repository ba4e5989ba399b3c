"""Names a failed exchange. mitmproxy's own message may quote the traffic, so it is never stored."""

import errno
import re

from mitmproxy import http
from mitmproxy.connection import ConnectionState

TIMEOUT = "timeout"
CONNECTION_CLOSED = "connection_closed"

_BY_ERRNO = {
    errno.ECONNREFUSED: "connection_refused",
    errno.ETIMEDOUT: TIMEOUT,
    errno.ECONNRESET: CONNECTION_CLOSED,
    errno.EHOSTUNREACH: "unreachable",
    errno.ENETUNREACH: "unreachable",
}
_BY_WORDS = (
    (re.compile(r"^upstream proxy|^error connecting to", re.I), "upstream_proxy"),
    (re.compile(r"^cannot parse|^unexpected server response|^received .* from server", re.I), "protocol"),
    (re.compile(r"\[Errno -\d+\]|nodename nor servname"), "dns"),
    (re.compile(r"certificate|tls|ssl", re.I), "tls"),
    (re.compile(r"closed|reset|disconnect", re.I), CONNECTION_CLOSED),
    (re.compile(r"protocol error", re.I), "protocol"),
)
_ERRNO = re.compile(r"\[Errno (\d+)\]")


def agent_left(flow: http.HTTPFlow) -> bool:
    reset = flow.error is not None and flow.error.msg.startswith("stream reset by client")
    return reset or not flow.client_conn.state & ConnectionState.CAN_READ


def name_failure(message: str) -> str:
    for number in _ERRNO.findall(message):
        if int(number) in _BY_ERRNO:
            return _BY_ERRNO[int(number)]
    return next((name for words, name in _BY_WORDS if words.search(message)), "connection_failed")
