"""Binds ports before any child starts, so that they stay open while one restarts."""

import errno
import os
import socket

from toolpulse.errors import ToolPulseError

_BACKLOG = 1024


def listen(host: str, port: int, flag: str) -> socket.socket:
    """`flag` is the option that picks another port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        both = host == "::" and socket.has_dualstack_ipv6()
        return socket.create_server((host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=both)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ToolPulseError(
                f"port {port} on {host} is in use; stop what listens there, or pick another with {flag}"
            ) from None
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise ToolPulseError(f"cannot listen on {host} port {port}: {reason}") from None


def address_of(sock: socket.socket) -> tuple[str, int]:
    host, port = sock.getsockname()[:2]
    return host, port
