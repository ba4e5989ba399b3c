"""Names a failed exchange. mitmproxy's own message may quote the traffic, so it is never stored."""

import errno
import re

from mitmproxy import http
from mitmproxy.connection import ConnectionState

TIMEOUT = "timeout"
CONNECTION_CLOSED = "connection_closed"

# Messages of our own, in place of mitmproxy's.
TOOL_HUNG_UP = "server closed connection"
AGENT_STOPPED_READING = "client stopped reading"
CUT_OFF = "cut off by the proxy"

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
# This machine has run out of something.
_OUR_ERRNOS = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRNOTAVAIL})
_OUR_WORDS = re.compile(rf"^{CUT_OFF}|^Connection killed|^killed|body_size_limit")


def agent_left(flow: http.HTTPFlow) -> bool:
    message = flow.error.msg if flow.error else ""
    if message.startswith(("stream reset by client", AGENT_STOPPED_READING)):
        return True
    return message != TOOL_HUNG_UP and not flow.client_conn.state & ConnectionState.CAN_READ


def is_ours(message: str) -> bool:
    """Whether the proxy ended the call, or could not make it, through no fault of the tool."""
    numbers = {int(number) for number in _ERRNO.findall(message)}
    return bool(_OUR_WORDS.search(message) or (numbers and numbers <= _OUR_ERRNOS))


def name_failure(message: str) -> str:
    for number in _ERRNO.findall(message):
        if int(number) in _BY_ERRNO:
            return _BY_ERRNO[int(number)]
    return next((name for words, name in _BY_WORDS if words.search(message)), "connection_failed")
