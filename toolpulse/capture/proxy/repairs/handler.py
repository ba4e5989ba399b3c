"""The sockets of one agent's connection, and the back-pressure between them."""

import asyncio
import collections
import contextvars
import socket
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from mitmproxy import options
from mitmproxy.connection import Connection, ConnectionState
from mitmproxy.proxy import commands, events, mode_specs, server

from toolpulse.capture.proxy import sockets

if TYPE_CHECKING:
    from toolpulse.capture.proxy.repairs.pool import Pool

NEVER_SECONDS = 365 * 24 * 3600
# A sender's backlog is looked at once in so many bytes, so that small calls pay nothing for it.
CHECK_BYTES = 128 * 1024
# mitmproxy allows 100 streams, and five connections to an HTTP/1 tool.
CALLS_AT_ONCE = 1024
_UNREAD_REPLY_BYTES = 8 * 1024**2

Condition = Callable[[], bool]
current: contextvars.ContextVar["Handler"] = contextvars.ContextVar("handler")


class WakeWhen(commands.RequestWakeup):
    """Wakes a layer once the condition holds. It is tested after each event on the agent's connection."""

    def __init__(self, condition: Condition) -> None:
        super().__init__(0)
        self.condition = condition


class Handler(server.LiveConnectionHandler):
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        settings: options.Options,
        mode: mode_specs.ProxyMode,
    ) -> None:
        super().__init__(reader, writer, settings, mode)
        self.max_conns = collections.defaultdict(lambda: asyncio.Semaphore(CALLS_AT_ONCE))
        self.pools: list[Pool] = []  # the one that took a CONNECT, then the one inside its tunnel
        self.draining = False
        self.last_held_back_at = 0.0  # when a tool last had to wait for the agent to read
        self._waiting: dict[asyncio.Future[None], Condition] = {}
        self._unchecked_bytes: collections.Counter[Connection] = collections.Counter()
        self._blocked_tools = 0

    @property
    def silent_seconds(self) -> float:
        return time.time() - self.timeout_watchdog.last_activity

    @property
    def has_unsent(self) -> bool:
        """Whether part of an answer waits for an HTTP/2 agent to make room for it."""
        return any(pool.has_unsent for pool in self.pools)

    @property
    def has_said_all(self) -> bool:
        """Whether the agent has been told that no more data will come."""
        return not self.client.state & ConnectionState.CAN_WRITE

    def held_back_within(self, seconds: float) -> bool:
        return self._blocked_tools > 0 or time.monotonic() - self.last_held_back_at < seconds

    def lift_idle_limit(self) -> None:
        self.timeout_watchdog.timeout = NEVER_SECONDS

    def begin_draining(self) -> None:
        self.draining = True
        self._wake_waiters()

    def close(self) -> None:
        transport = self.transports.get(self.client)
        if transport and transport.handler:
            transport.handler.cancel()

    def abort(self, connection: Connection) -> None:
        writer = self.transports[connection].writer
        assert isinstance(writer, asyncio.StreamWriter)
        writer.transport.abort()

    def socket_of(self, connection: Connection) -> socket.socket | None:
        transport = self.transports.get(connection)
        writer = transport and transport.writer
        return writer.get_extra_info("socket") if isinstance(writer, asyncio.StreamWriter) else None

    async def handle_client(self) -> None:
        current.set(self)
        await super().handle_client()

    async def open_connection(self, command: commands.OpenConnection) -> None:
        """mitmproxy would keep each connection to a tool, ended or not, for as long as the agent stays."""
        try:
            await super().open_connection(command)
        finally:
            self.transports.pop(command.connection, None)
            self._unchecked_bytes.pop(command.connection, None)
            for pool in self.pools:
                pool.forget(command.connection)
            self._wake_waiters()

    async def handle_connection(self, connection: Connection) -> None:
        transport = self.transports[connection]
        assert isinstance(transport.reader, asyncio.StreamReader)
        assert isinstance(transport.writer, asyncio.StreamWriter)
        sockets.read_past_errors(transport.reader, transport.writer)
        await super().handle_connection(connection)

    async def server_event(self, event: events.Event) -> None:
        if isinstance(event, events.DataReceived):
            self._unchecked_bytes[event.connection] += len(event.data)
        elif isinstance(event, events.ConnectionClosed) and event.connection is self.client:
            writer = self.transports[self.client].writer
            if writer and writer.is_closing():  # it was reset or has vanished, so this is no half-close
                self.client.state = ConnectionState.CLOSED
        await super().server_event(event)
        if self._waiting:
            self._wake_waiters()

    async def wakeup(self, request: commands.RequestWakeup) -> None:
        if isinstance(request, WakeWhen):
            await self._wait_until(request.condition)
        await super().wakeup(request)

    async def drain_writers(self) -> None:
        """Holds a reader back while the other side is slow. mitmproxy also waits for the reader's own side,
        which deadlocks with a peer that writes before it reads on."""
        task = asyncio.current_task()
        agent = self.transports.get(self.client)
        for connection, transport in list(self.transports.items()):
            writer = transport.writer
            if not isinstance(writer, asyncio.StreamWriter):
                continue
            unsent = writer.transport.get_write_buffer_size()
            if transport.handler is task:
                if self._unchecked_bytes[connection] > CHECK_BYTES:
                    del self._unchecked_bytes[connection]
                    await self._wait_until(partial(self._may_read, connection))
                if unsent > _UNREAD_REPLY_BYTES:
                    await self._drain(connection, writer)
            elif (unsent or writer.is_closing()) and agent and (transport is agent or agent.handler is task):
                await self._drain(connection, writer)

    async def _drain(self, connection: Connection, writer: asyncio.StreamWriter) -> None:
        to_agent = connection is self.client
        self._blocked_tools += to_agent
        try:
            await writer.drain()
        except OSError:
            # A tool that stopped reading may have answered first, so its reader runs on to the end.
            if to_agent or self.has_said_all:
                self.close()
        finally:
            self._blocked_tools -= to_agent
            if to_agent:
                self.last_held_back_at = time.monotonic()

    def _may_read(self, connection: Connection) -> bool:
        """Whether what came from this socket has gone on. HTTP/2 is held back by stream instead."""
        if connection.alpn == b"h2":
            return True
        if connection is self.client and not all(transport.writer for transport in self.transports.values()):
            return False  # still connecting
        return not any(pool.is_backed_up(connection) for pool in self.pools)

    async def _wait_until(self, condition: Condition) -> None:
        if condition():
            return
        waiter = asyncio.get_running_loop().create_future()
        self._waiting[waiter] = condition
        try:
            await waiter
        finally:
            del self._waiting[waiter]

    def _wake_waiters(self) -> None:
        for waiter, condition in self._waiting.items():
            if not waiter.done() and condition():
                waiter.set_result(None)
