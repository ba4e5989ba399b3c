"""One agent's connection: runs the addons' hooks, and knows which calls are in flight."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from mitmproxy import http, options, tcp
from mitmproxy.proxy import commands, layer, layers, mode_specs, server_hooks

from toolpulse.capture.proxy import failures, sockets
from toolpulse.capture.proxy.exchange import STALL_SECONDS
from toolpulse.capture.proxy.gate import OwnPorts
from toolpulse.capture.proxy.lag import LAG
from toolpulse.capture.proxy.repairs.handler import Handler

logger = logging.getLogger(__name__)

_SETTLE_SECONDS = 0.5  # a connection that was busy this recently may be about to send a request
_SWITCHING_PROTOCOLS = 101


class Hooks(dict[str, list[Callable[[Any], Any]]]):
    """Each hook's handlers, in the addons' order. mitmproxy searches every addon anew for every hook."""

    def __init__(self, addons: Sequence[object]) -> None:
        self._addons = addons

    def __missing__(self, name: str) -> list[Callable[[Any], Any]]:
        self[name] = [getattr(addon, name) for addon in self._addons if hasattr(addon, name)]
        return self[name]


class AgentConnection(Handler):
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
        self.in_flight: dict[str, http.HTTPFlow] = {}
        self._opaque = False  # a tunnel or a WebSocket, in which requests cannot be told apart
        self._hooks = hooks
        self._own_ports = own_ports
        sockets.keep_alive(self.socket_of(self.client))

    @property
    def idle(self) -> bool:
        busy = self.in_flight or self.has_unsent or (self._opaque and not self.has_said_all)
        return not busy and self.silent_seconds > _SETTLE_SECONDS

    async def handle_hook(self, hook: commands.StartHook) -> None:
        (data,) = hook.args()
        try:
            if hook.name == "error":
                self._take_blame(data)
            for handler in self._hooks[hook.name]:
                if (waiting := handler(data)) is not None:
                    await waiting
            if own_handler := getattr(self, f"_on_{hook.name}", None):
                own_handler(data)
        except Exception:
            logger.exception("The %s hook failed.", hook.name)
            if hook.name in ("requestheaders", "http_connect") and data.killable:
                data.kill()  # it may not have passed the gate

    def log(self, message: str, level: int = logging.INFO, exc_info: Any = None) -> None:
        if level >= logging.WARNING:  # lower levels quote the traffic
            logger.log(level, "%s", message, exc_info=exc_info)

    def _take_blame(self, flow: http.HTTPFlow) -> None:
        """Rewords a failure that our delay or the agent's explains, before it is recorded as the tool's."""
        assert flow.error
        agent_left = failures.agent_left(flow)
        tool_left = failures.name_failure(flow.error.msg) == failures.CONNECTION_CLOSED
        if agent_left and flow.response and self.held_back_within(STALL_SECONDS):
            flow.error.msg = failures.AGENT_STOPPED_READING
        elif (agent_left or tool_left) and LAG.delayed(time.time() - flow.request.timestamp_start):
            flow.error.msg = failures.CUT_OFF

    def _on_http_connected(self, flow: http.HTTPFlow) -> None:
        self._become_opaque()

    def _on_next_layer(self, choice: layer.NextLayer) -> None:
        if isinstance(choice.layer, layers.TCPLayer):
            self._become_opaque()

    def _become_opaque(self) -> None:
        self._opaque = True
        self.lift_idle_limit()

    def _on_requestheaders(self, flow: http.HTTPFlow) -> None:
        self._opaque = False
        self.in_flight[flow.id] = flow
        if flow.response is None:  # a caller that was refused keeps mitmproxy's idle limit
            self.lift_idle_limit()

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

    def _on_server_connected(self, data: server_hooks.ServerConnectionHookData) -> None:
        assert data.server.peername
        sockets.keep_alive(self.socket_of(data.server))
        if self._own_ports.has(*data.server.peername[:2]):  # the name resolved otherwise at the gate
            self.abort(data.server)

    def _on_tcp_message(self, flow: tcp.TCPFlow) -> None:
        flow.messages.clear()  # mitmproxy would keep all that a WebSocket ever carried
