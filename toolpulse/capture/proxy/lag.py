"""How far a worker's event loop is behind, and what follows from that for the calls in it."""

import asyncio
import collections
import heapq
import socket
import time
from collections.abc import Hashable

from toolpulse.capture.proxy import sockets

TICK_SECONDS = 0.05
_STALL_SECONDS = 0.1
_BEHIND_SECONDS = 2.0  # after the last stall
_REMEMBERED_STALLS = 1024
# A call waits for the event loop only a few times, however long its tool takes.
_STALLS_PER_CALL = 4
_HARMFUL_DELAY_SECONDS = 0.5
# Keep-alive limits are a second or more, and a server closes a little after its limit.
_KEEP_ALIVE_MARGIN_SECONDS = 0.5


class Lag:
    def __init__(self) -> None:
        self._due_at = float("inf")
        self._behind_until = 0.0
        self._stalls: collections.deque[tuple[float, float]] = collections.deque(maxlen=_REMEMBERED_STALLS)
        self._longest_idle: dict[Hashable, float] = {}

    async def tick(self) -> None:
        """Sleeps briefly, and notes how late it wakes. The worker does so all the time."""
        self._due_at = time.monotonic() + TICK_SECONDS
        await asyncio.sleep(TICK_SECONDS)
        now = time.monotonic()
        if now - self._due_at > _STALL_SECONDS:
            self._stalls.append((now, now - self._due_at))
            self._behind_until = now + _BEHIND_SECONDS
        elif now > self._behind_until:
            self._longest_idle.clear()
        self._due_at = float("inf")

    @property
    def is_behind(self) -> bool:
        now = time.monotonic()
        return now < self._behind_until or now - self._due_at > _STALL_SECONDS

    def delayed(self, seconds: float) -> bool:
        """Whether we took most of the time of a call that we first saw so long ago."""
        now = time.monotonic()
        stalls = [length for ended_at, length in self._stalls if ended_at > now - seconds - _STALL_SECONDS]
        delay = sum(heapq.nlargest(_STALLS_PER_CALL, [*stalls, max(now - self._due_at, 0)]))
        return delay > max(seconds / 2, _HARMFUL_DELAY_SECONDS)

    def may_outlast_keep_alive(self, tool: Hashable, sock: socket.socket) -> bool:
        """Whether our delay may have kept this open connection idle until the tool is about to close it."""
        if not self.is_behind:
            return False
        idle = sockets.idle_seconds(sock)
        longest = self._longest_idle[tool] = max(idle, self._longest_idle.get(tool, 0))
        return idle > max(_KEEP_ALIVE_MARGIN_SECONDS, longest - _KEEP_ALIVE_MARGIN_SECONDS)


LAG = Lag()  # a worker is a process with one event loop
