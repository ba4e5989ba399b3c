"""The inside of a CONNECT tunnel, before its protocol is known."""

from mitmproxy import tls
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator, Layer, NextLayer
from mitmproxy.proxy.layers import ClientTLSLayer
from mitmproxy.proxy.mode_specs import ReverseMode

_GREETING_SECONDS = 0.5
# If the tool can't be reached, a slow agent still gets to send its request, which is then recorded as failed.
_REQUEST_SECONDS = 3.0


class Tunnel(Layer):
    """Connects to the tool if the agent stays silent, since in SMTP or MySQL the server speaks first."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        context.layers.remove(self)  # mitmproxy tells from that list what comes next
        self._inner = NextLayer(context)
        self._timer = commands.RequestWakeup(_GREETING_SECONDS)
        self._is_silent = True
        self._has_tried = False

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        agent, tool = self.context.client, self.context.server
        if isinstance(event, events.Wakeup) and event.command is self._timer:
            if self._is_silent and self._has_tried:
                yield commands.CloseConnection(agent)
            elif self._is_silent and (yield commands.OpenConnection(tool)):
                self._has_tried, tool.timestamp_start, tool.error = True, None, None
                self._timer = commands.RequestWakeup(_REQUEST_SECONDS)
                yield self._timer
            return
        if isinstance(event, events.Start):
            yield self._timer
        elif self._is_silent:
            self._is_silent = False
            if isinstance(event, events.ConnectionClosed):
                yield commands.CloseConnection(agent)
                return
        yield from self._inner.handle_event(event)


class GreetingsOverTls:
    """The same inside TLS that names no protocol, as IMAP's and SMTP's."""

    def tls_established_client(self, data: tls.TlsData) -> None:
        context = data.context
        is_tunnel = context.server.address and not isinstance(context.client.proxy_mode, ReverseMode)
        if is_tunnel and not context.client.alpn_offers and not context.server.connected:
            outer = context.layers[-1]
            assert isinstance(outer, ClientTLSLayer)
            outer.child_layer = Tunnel(context)
