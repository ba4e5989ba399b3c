"""Chooses the connection that carries each of an agent's requests to its tool."""

import time
from typing import Any

from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http

from toolpulse.capture.proxy.repairs import handler


class Peer:
    """What a pool asks of the layer that speaks HTTP/1 or HTTP/2 on one connection."""

    is_busy = False

    def takes_request(self, sock: Any, resendable: bool) -> bool:
        return False

    def has_unsent(self, stream_id: int | None = None) -> bool:
        """Whether data of this stream, or of any, waits for the other end to make room."""
        return False


_NO_PEER = Peer()


class _Ended:
    """Stands for a forgotten connection, to which a stream may still send."""

    def handle_event(self, event: events.Event) -> CommandGenerator[None]:
        yield from ()


class _Layers(dict[Connection, Any]):
    def __missing__(self, connection: Connection) -> _Ended:
        return _Ended()


class Pool(http.HttpLayer):
    def __init__(self, context: Context, mode: http.HTTPMode) -> None:
        super().__init__(context, mode)
        self.connections = _Layers()
        self.peers: dict[Connection, Peer] = {}
        self._handler = handler.current.get()
        self._handler.pools.append(self)

    @staticmethod
    def around(context: Context) -> "Pool":
        return next(layer for layer in reversed(context.layers) if isinstance(layer, Pool))

    @property
    def has_unsent(self) -> bool:
        return self.peers.get(self.context.client, _NO_PEER).has_unsent()

    def get_connection(self, event: http.GetHttpConnection, *, reuse: bool = True) -> CommandGenerator[None]:
        """mitmproxy would reuse a connection that is about to close, and repeat an old failure to connect."""
        stream: Any = self.command_sources[event]
        for connection in list(self.connections) if reuse else ():
            if not event.connection_spec_matches(connection):
                continue
            if connection in self.waiting_for_establishment:
                self.waiting_for_establishment[connection].append(event)
                return
            peer = self.peers.get(connection)
            if peer is None or not connection.connected:
                continue
            if peer.takes_request(self.socket_of(connection), stream.is_resendable):
                del self.command_sources[event]
                stream.is_on_reused_connection = True
                reply = http.GetHttpConnectionCompleted(event, (connection, None))
                yield from self.event_to_child(stream, reply)
                return
            if not peer.is_busy:
                del self.peers[connection]
                yield commands.CloseConnection(self._outermost(connection))
        self.context.server.error = None
        yield from super().get_connection(event, reuse=False)

    def socket_of(self, connection: Connection) -> Any:
        return self._handler.socket_of(self._outermost(connection))

    def forget(self, ended: Connection) -> None:
        for connection in [each for each in self.connections if self._outermost(each) is ended]:
            if connection is not self.context.server and connection not in self.waiting_for_establishment:
                del self.connections[connection]
                self.peers.pop(connection, None)

    def is_backed_up(self, source: Connection, stream_id: int | None = None) -> bool:
        """Whether data that came from `source`, in this stream or in any, waits in our memory."""
        for number in self.streams if stream_id is None else self.streams.keys() & {stream_id}:
            stream = self.streams[number]
            agent, tool = stream.context.client, stream.context.server
            sink = self.peers.get(tool if source is agent else agent, _NO_PEER)
            if source in (agent, tool, self._outermost(tool)) and (stream._paused or sink.has_unsent(number)):
                if source is not agent:
                    self._handler.last_held_back_at = time.monotonic()
                return True
        return False

    def _outermost(self, connection: Connection) -> Connection:
        """The connection that has the socket, which is an upstream proxy's if there is one."""
        return getattr(self.connections.get(connection), "tunnel_connection", connection)
