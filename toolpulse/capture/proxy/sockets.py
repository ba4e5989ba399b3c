"""What the kernel knows of a connection. A busy worker's event loop learns the same only later."""

import asyncio
import contextlib
import os
import select
import socket
import struct
import sys

# With no idle limit, keep-alive probes find the peers that vanished without a word: within two minutes.
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}
_PEER_CLOSED = getattr(select, "POLLRDHUP", select.POLLHUP)
_LAST_DATA_RECEIVED_MS = struct.Struct("52xI")  # in Linux's `struct tcp_info`
_READ_BYTES = 65536


def keep_alive(sock: socket.socket | None) -> None:
    if sock is None:
        return
    with contextlib.suppress(OSError):  # the peer has already gone
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def is_readable(sock: socket.socket) -> bool:
    return _is_ready(sock, select.POLLIN)


def has_hung_up(sock: socket.socket) -> bool:
    return _is_ready(sock, _PEER_CLOSED)


def idle_seconds(sock: socket.socket) -> float:
    """Since the peer last sent data. Only Linux tells; elsewhere it is 0."""
    if sys.platform != "linux":
        return 0.0
    info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_RECEIVED_MS.size)
    return float(_LAST_DATA_RECEIVED_MS.unpack(info)[0] / 1000)


def read_past_errors(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """When a write fails, asyncio drops what the peer sent before it closed, such as a 413 or a GOAWAY."""
    sock = writer.get_extra_info("socket")

    def read_to_end(error: BaseException) -> None:
        with contextlib.suppress(OSError):
            while data := os.read(sock.fileno(), _READ_BYTES):
                reader.feed_data(data)
        reader.feed_eof()

    reader.set_exception = read_to_end  # type: ignore[method-assign, assignment]


def _is_ready(sock: socket.socket, mask: int) -> bool:
    if sock.fileno() < 0:
        return True
    poll = select.poll()
    poll.register(sock, mask)
    return bool(poll.poll(0))
