"""One agent's connection, and the connections to tools that it leads to."""

import asyncio
import collections
import contextlib
import logging
import socket
import time
from collections.abc import Callable, Sequence
from typing import Any

from mitmproxy import connection, http, options, tcp, tls
from mitmproxy.proxy import commands, mode_specs, server, server_hooks

from toolpulse.capture.proxy.gate import OwnPorts

logger = logging.getLogger(__name__)

NEVER_SECONDS = 365 * 24 * 3600
# With no idle limit, keep-alive probes find the peers that vanished without a word: within two minutes.
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}
# mitmproxy allows five, so an HTTP/2 agent's sixth call to an HTTP/1 tool would wait for one to end.
_CONNECTIONS_PER_TOOL = 1024
_UNREAD_REPLY_BYTES = 8 * 1024**2
_SETTLE_SECONDS = 0.5  # a connection that was busy this recently may be about to send a request
_SWITCHING_PROTOCOLS = 101


class Hooks(dict[str, list[Callable[[Any], Any]]]):
    """Each hook's handlers, in the addons' order. mitmproxy searches every addon anew for every hook."""

    def __init__(self, addons: Sequence[object]) -> None:
        self._addons = addons

    def __missing__(self, name: str) -> list[Callable[[Any], Any]]:
        self[name] = [getattr(addon, name) for addon in self._addons if hasattr(addon, name)]
        return self[name]


class AgentConnection(server.LiveConnectionHandler):
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        settings: options.Options,
        mode: mode_specs.ProxyMode,
        hooks: Hooks,
        own_ports: OwnPorts,
    ) -> None:
        super().__init__(reader, writer, settings, mode)
        self.max_conns = collections.defaultdict(lambda: asyncio.Semaphore(_CONNECTIONS_PER_TOOL))
        self.in_flight: dict[str, http.HTTPFlow] = {}
        self.draining = False
        self._opaque = False  # a tunnel or a WebSocket, in which requests cannot be told apart
        self._failed_servers: list[connection.Connection] = []
        self._hooks = hooks
        self._own_ports = own_ports
        _keep_alive(writer)

    @property
    def idle(self) -> bool:
        settled = time.time() - self.timeout_watchdog.last_activity > _SETTLE_SECONDS
        return settled and not self.in_flight and not self._opaque

    def close(self) -> None:
        transport = self.transports.get(self.client)
        if transport and transport.handler:
            transport.handler.cancel()

    async def handle_hook(self, hook: commands.StartHook) -> None:
        (data,) = hook.args()
        try:
            for handler in self._hooks[hook.name]:
                if (waiting := handler(data)) is not None:
                    await waiting
            if own_handler := getattr(self, f"_on_{hook.name}", None):
                own_handler(data)
        except Exception:
            logger.exception("The %s hook failed.", hook.name)
            if hook.name in ("requestheaders", "http_connect") and data.killable:
                data.kill()  # it may not have passed the gate

    async def drain_writers(self) -> None:
        """Holds a reader back while the other side is slow. mitmproxy also waits for the reader's own side,
        which deadlocks with a peer that writes before it reads on."""
        for transport in list(self.transports.values()):
            writer = transport.writer
            if not isinstance(writer, asyncio.StreamWriter):
                continue
            allowed = _UNREAD_REPLY_BYTES if transport.handler is asyncio.current_task() else 0
            if writer.transport.get_write_buffer_size() > allowed or writer.is_closing():
                try:
                    await writer.drain()
                except OSError:
                    # A tool that stopped reading may have answered first, so its reader runs on to the end.
                    if transport.handler and transport is self.transports.get(self.client):
                        transport.handler.cancel()

    def log(self, message: str, level: int = logging.INFO, exc_info: Any = None) -> None:
        if level >= logging.WARNING:  # lower levels quote the traffic
            logger.log(level, "%s", message, exc_info=exc_info)

    def _on_http_connected(self, flow: http.HTTPFlow) -> None:
        self._opaque = True
        self.timeout_watchdog.timeout = NEVER_SECONDS

    def _on_requestheaders(self, flow: http.HTTPFlow) -> None:
        self._opaque = False
        self.in_flight[flow.id] = flow
        if flow.response is None:  # a caller that was refused keeps mitmproxy's idle limit
            self.timeout_watchdog.timeout = NEVER_SECONDS
        # mitmproxy would repeat an old failure for as long as an HTTP/2 agent stays connected.
        while self._failed_servers and not self._failed_servers[-1].connected:
            self._failed_servers.pop().error = None

    def _on_responseheaders(self, flow: http.HTTPFlow) -> None:
        assert flow.response
        if flow.response.status_code == _SWITCHING_PROTOCOLS:
            self._opaque = True
        elif self.draining and not flow.request.is_http2 and not flow.response.is_http2:
            flow.response.headers["Connection"] = "close"

    def _on_response(self, flow: http.HTTPFlow) -> None:
        self.in_flight.pop(flow.id, None)

    def _on_error(self, flow: http.HTTPFlow) -> None:
        self.in_flight.pop(flow.id, None)
        # Clients retry by themselves when a kept-alive connection closes under a request, but not on a 502.
        if flow.error and flow.error.msg == "server closed connection" and flow.killable:
            flow.kill()  # type: ignore[no-untyped-call]

    def _on_server_connected(self, data: server_hooks.ServerConnectionHookData) -> None:
        writer = self.transports[data.server].writer
        assert isinstance(writer, asyncio.StreamWriter)
        assert data.server.peername
        _keep_alive(writer)
        if self._own_ports.has(*data.server.peername[:2]):  # the name resolved otherwise at the gate
            writer.transport.abort()

    def _on_server_connect_error(self, data: server_hooks.ServerConnectionHookData) -> None:
        self._failed_servers.append(data.server)

    def _on_tls_failed_server(self, data: tls.TlsData) -> None:
        self._failed_servers.append(data.conn)

    def _on_tcp_message(self, flow: tcp.TCPFlow) -> None:
        flow.messages.clear()  # mitmproxy would keep all that a WebSocket ever carried


def _keep_alive(writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):  # the peer has already gone
        sock = writer.get_extra_info("socket")
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
