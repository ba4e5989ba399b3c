"""HTTP/2 with an agent and with a tool."""

import collections
from typing import Any

import h2.events
from h2.errors import ErrorCodes
from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http._http2 import Http2Connection, StreamState

from toolpulse.capture.proxy import framing, sockets
from toolpulse.capture.proxy.repairs import handler
from toolpulse.capture.proxy.repairs.errors import Disconnected, Reset, Unprocessed
from toolpulse.capture.proxy.repairs.http2_frames import STREAM_WINDOW_BYTES, Frames, GoAway, goaway_notice
from toolpulse.capture.proxy.repairs.pool import Peer, Pool

_STALE_ENTRIES = 256  # so many closed streams are forgotten at a time


class _FlowControlled(Http2Connection, Peer):
    """Lets a stream's sender go on only once what it sent has been passed on. Other streams don't wait."""

    h2_conn: Frames

    def __init__(self, context: Context, conn: Connection) -> None:
        super().__init__(context, conn)
        self.h2_conn = Frames(self.h2_conf)
        self._pool = Pool.around(context)
        self._pool.peers[conn] = self
        self._unacknowledged: collections.Counter[int] = collections.Counter()  # 0 is the whole connection
        self._held: dict[commands.Command, int] = {}

    def handle_h2_event(self, event: h2.events.Event) -> CommandGenerator[bool]:
        if not isinstance(event, h2.events.DataReceived):
            return (yield from super().handle_h2_event(event))
        stream_id, size = event.stream_id, event.flow_controlled_length
        assert stream_id and size is not None
        state = self.streams.get(stream_id)
        if state is StreamState.EXPECTING_HEADERS:
            return (yield from super().handle_h2_event(event))
        if state and event.data:  # as an HTTP/1 chunk, an empty frame would end the body
            yield http.ReceiveHttp(self.ReceiveData(stream_id, event.data))
        self._unacknowledged[0] += size
        if self._unacknowledged[0] > STREAM_WINDOW_BYTES:
            self.h2_conn.increment_flow_control_window(self._unacknowledged.pop(0))
        if self.h2_conn.may_receive(stream_id):
            yield from self._acknowledge(stream_id, size)
        return False

    def _acknowledge(self, stream_id: int, size: int) -> CommandGenerator[None]:
        before = self._unacknowledged[stream_id]
        self._unacknowledged[stream_id] += size
        if not before <= handler.CHECK_BYTES < before + size:
            return
        agents_id = self._agents_id(stream_id)
        if self._pool.is_backed_up(self.conn, agents_id):
            wakeup = handler.WakeWhen(lambda: not self._pool.is_backed_up(self.conn, agents_id))
            self._held[wakeup] = stream_id
            yield wakeup
        else:
            self._open_window(stream_id)

    def _release(self, wakeup: events.Wakeup) -> CommandGenerator[None]:
        self._open_window(self._held.pop(wakeup.command))
        yield from self._flush()

    def _open_window(self, stream_id: int) -> None:
        size = self._unacknowledged.pop(stream_id, 0)
        if size and self.h2_conn.may_receive(stream_id):
            self.h2_conn.increment_flow_control_window(size, stream_id)

    def _flush(self) -> CommandGenerator[None]:
        if data := self.h2_conn.data_to_send():
            yield commands.SendData(self.conn, data)

    def _agents_id(self, stream_id: int) -> int:
        return stream_id

    def _forget_closed_streams(self) -> None:
        """Call this only between batches of frames: h2 closes a stream before we see its last events."""
        for stream_id in [each for each in self.streams if self.is_closed(each)]:
            del self.streams[stream_id]
        for stream_id in self._unacknowledged.keys() - self.streams.keys() - {0}:
            del self._unacknowledged[stream_id]


class AgentHttp2(http.Http2Server, _FlowControlled):
    def has_unsent(self, stream_id: int | None = None) -> bool:
        unsent = self.h2_conn.stream_buffers
        return bool(unsent if stream_id is None else unsent.get(stream_id))

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, Reset):
            yield from self._pass_on_reset(event)
        elif not isinstance(event, events.Wakeup):
            yield from super()._handle_event(event)
            if isinstance(event, events.Start):
                agent = handler.current.get()
                yield handler.WakeWhen(lambda: agent.draining)
            elif (
                isinstance(event, events.DataReceived)
                and len(self.streams) > handler.CALLS_AT_ONCE + _STALE_ENTRIES
            ):
                self._forget_closed_streams()
        elif event.command in self._held:
            yield from self._release(event)
        else:
            yield commands.SendData(self.conn, goaway_notice())

    def handle_h2_event(self, event: h2.events.Event) -> CommandGenerator[bool]:
        if isinstance(event, GoAway):  # the agent closes when it has its answers
            return False
        return (yield from super().handle_h2_event(event))

    def _pass_on_reset(self, event: Reset) -> CommandGenerator[None]:
        if self.is_closed(event.stream_id):
            return
        # Clients tell a lost connection from a failed call: gRPC retries only the first.
        if isinstance(event, Disconnected) and all(map(self.is_closed, self.streams.keys() - event.lost)):
            yield from self.close_connection(event.message)
        else:
            self.h2_conn.reset_stream(event.stream_id, event.reason)
            yield from self._flush()


class ToolHttp2(http.Http2Client, _FlowControlled):
    """`streams` holds those whose answer is still due, by our own numbers. The rest goes by the agent's."""

    is_busy = True  # it closes by itself, after its last stream
    _is_going_away = False
    _has_served = False

    def takes_request(self, sock: Any, resendable: bool) -> bool:
        return not self._is_going_away and not (sock and sockets.has_hung_up(sock))

    def has_unsent(self, stream_id: int | None = None) -> bool:
        ours = self.our_stream_id.get(stream_id or 0, 0)
        return stream_id in self.stream_queue or bool(self.h2_conn.stream_buffers.get(ours))

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, events.Wakeup):
            yield from self._release(event)
        elif isinstance(event, http.RequestHeaders):
            self.our_stream_id.pop(event.stream_id, None)  # of an attempt that was refused
            self.stream_queue[event.stream_id] = [event]
        elif not isinstance(event, http.HttpEvent):
            yield from self._receive(event)
        elif event.stream_id not in self.stream_queue:
            yield from self._send(event)
        elif isinstance(event, http.RequestProtocolError):
            del self.stream_queue[event.stream_id]
        else:
            self.stream_queue[event.stream_id].append(event)
        yield from self._open_queued_streams()
        is_spent = self._is_going_away and not self.streams and not self.h2_conn.open_outbound_streams
        if is_spent and self.conn in self._pool.peers:
            yield from self.close_connection("")

    def handle_h2_event(self, event: h2.events.Event) -> CommandGenerator[bool]:
        if isinstance(event, GoAway):
            yield from self._give_back(event.last_stream_id)
        elif isinstance(event, h2.events.StreamReset):
            assert event.stream_id and event.error_code is not None
            if self.streams.pop(event.stream_id, None):
                refused = event.error_code == ErrorCodes.REFUSED_STREAM
                number, reason = event.stream_id, event.error_code
                yield http.ReceiveHttp(
                    Unprocessed(number, routine=False) if refused else Reset(number, reason)
                )
        else:
            stop = yield from super().handle_h2_event(event)
            if isinstance(event, h2.events.StreamEnded):  # a reset after this only ends the upload
                self.streams.pop(event.stream_id or 0, None)
            return stop
        return False

    def close_connection(self, msg: str) -> CommandGenerator[None]:
        self._is_going_away = True
        self._handle_event = self.done  # type: ignore[method-assign]
        self._pool.peers.pop(self.conn, None)
        yield commands.CloseConnection(self.conn)
        streams, self.streams = self.streams, {}
        lost = {self.their_stream_id[ours] for ours in streams}
        for ours in streams:
            if msg == "peer closed connection":
                yield http.ReceiveHttp(Disconnected(ours, lost))
            else:
                yield http.ReceiveHttp(self.ReceiveProtocolError(ours, msg, self.ReceiveProtocolError.code))

    def _receive(self, event: events.Event) -> CommandGenerator[None]:
        for command in self._handle_event2(event):
            if isinstance(command, http.ReceiveHttp):
                command.event.stream_id = self.their_stream_id[command.event.stream_id]
                if isinstance(command.event, http.ResponseHeaders):
                    framing.normalise(command.event.response)
            yield command
        if self._is_going_away:
            while self.stream_queue:
                del self.stream_queue[stream_id := next(iter(self.stream_queue))]
                yield http.ReceiveHttp(Unprocessed(stream_id, routine=self._has_served))
        if len(self.their_stream_id) > 2 * len(self.streams) + _STALE_ENTRIES:
            self._forget_closed_streams()

    def _send(self, event: http.HttpEvent) -> CommandGenerator[None]:
        if ours := self.our_stream_id.get(event.stream_id):
            event.stream_id = ours
            yield from self._handle_event2(event)
            if isinstance(event, http.RequestProtocolError):
                self.streams.pop(ours, None)

    def _open_queued_streams(self) -> CommandGenerator[None]:
        """mitmproxy does this by recursion, which a thousand waiting calls would overflow."""
        frames = self.h2_conn
        while self.stream_queue and not self._is_going_away:
            most = self.provisional_max_concurrency or frames.remote_settings.max_concurrent_streams
            if frames.open_outbound_streams >= most:
                return
            theirs, ours = next(iter(self.stream_queue)), frames.get_next_available_stream_id()
            self.our_stream_id[theirs], self.their_stream_id[ours] = ours, theirs
            for event in self.stream_queue.pop(theirs):
                assert isinstance(event, http.HttpEvent)
                yield from self._send(event)

    def _give_back(self, last_stream_id: int) -> CommandGenerator[None]:
        """The tool will answer the streams up to this one, and has ignored the rest."""
        self._is_going_away = True
        self._has_served = last_stream_id > 0
        for ours in [each for each in self.streams if each > last_stream_id]:
            del self.streams[ours]
            self.h2_conn.discard(ours)
            yield http.ReceiveHttp(Unprocessed(ours, routine=self._has_served))

    def _agents_id(self, stream_id: int) -> int:
        return self.their_stream_id[stream_id]

    def _forget_closed_streams(self) -> None:
        super()._forget_closed_streams()
        still_open = [
            (ours, theirs) for ours, theirs in self.their_stream_id.items() if not self.is_closed(ours)
        ]
        self.their_stream_id = dict(still_open)
        self.our_stream_id = {theirs: ours for ours, theirs in still_open}
