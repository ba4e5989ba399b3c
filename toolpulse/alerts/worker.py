"""Delivers one channel's messages, one at a time, at a pace that the receiver accepts."""

import logging
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Final

import msgspec

from toolpulse.alerts import queue, records
from toolpulse.alerts.channels.base import Channel
from toolpulse.alerts.message import Message
from toolpulse.alerts.transport import Outcome, Sender
from toolpulse.config import Settings

BACKOFF_SECONDS: Final = (0.5, 1, 2, 4, 8, 15, 30)
RESOLVE_REPEATED_FOR: Final = 5 * 60  # seconds, to a receiver that may ignore it while its clock is behind

log = logging.getLogger(__name__)


class ChannelWorker:
    """Waits are kept in memory only, so that a restart with mended settings tries again at once."""

    def __init__(
        self,
        name: str,
        channel: Channel[Any],
        settings: Settings,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.name = name
        self.sender = Sender(channel, settings)
        self._channel = channel
        self._clock = clock
        self._sent_at: deque[float] = deque(maxlen=channel.rate_limit[0])
        self._failures = 0  # in a row
        self._retry_at = self._throttled_until = self._repeat_at = clock()
        self._to_repeat: list[records.Alert | Message] = []
        self._resolved: dict[str, tuple[float, Message]] = {}  # until when each is repeated, by key
        self._unrecorded: tuple[queue.Queued | None, Outcome] | None = None

    def step(self, db: sqlite3.Connection) -> bool:
        """Sends one message if one is due, and says whether it did."""
        self._record(db)
        now = self._clock()
        is_full = len(self._sent_at) == self._sent_at.maxlen
        if now < self._throttled_until or (is_full and now - self._sent_at[0] < self._channel.rate_limit[1]):
            return False
        queued = queue.next_queued(db, self.name)
        # A new message doesn't wait out the backoff, which may be owed to some other message alone.
        if queued and (queued.attempts == 0 or now >= self._retry_at):
            outcome = self._send_queued(queued)
        elif now >= self._retry_at and (repeat := self._next_repeat(db, now)):
            queued, outcome = None, self._send(repeat)
        else:
            return False
        self._unrecorded = queued, outcome
        self._record(db)
        return True

    def _record(self, db: sqlite3.Connection) -> None:
        """Holds on to an outcome until it is stored, or a full disk would send the same page without end."""
        if self._unrecorded:
            queue.record(db, self.name, *self._unrecorded, time.time())
            self._unrecorded = None

    def _send_queued(self, queued: queue.Queued) -> Outcome:
        try:
            message = msgspec.json.decode(queued.message, type=Message)
        except msgspec.DecodeError as error:
            return Outcome(f"the queued message is damaged: {error}", final=True)
        self._resolved.pop(message.key, None)
        if message.action == "resolve" and self._channel.repeat_seconds:
            self._resolved[message.key] = (self._clock() + RESOLVE_REPEATED_FOR, message)
        return self._send(message)

    def _send(self, message: Message) -> Outcome:
        outcome = self.sender.send(message)
        now = self._clock()
        self._sent_at.append(now)
        if outcome.error is None:
            self._failures, self._retry_at = 0, now
        elif outcome.final:
            log.error("%s refused the %s of %s: %s", self.name, message.action, message.key, outcome.error)
        else:
            wait = max(BACKOFF_SECONDS[min(self._failures, len(BACKOFF_SECONDS) - 1)], outcome.retry_after)
            self._failures += 1
            self._retry_at = now + wait
            if outcome.throttled:
                self._throttled_until = self._retry_at
            log.warning("%s: %s; trying again in %g s", self.name, outcome.error, wait)
        return outcome

    def _next_repeat(self, db: sqlite3.Connection, now: float) -> Message | None:
        if self._channel.repeat_seconds and not self._to_repeat and now >= self._repeat_at:
            self._resolved = {key: held for key, held in self._resolved.items() if held[0] > now}
            self._to_repeat = [*records.open_alerts(db, self.name), *(m for _, m in self._resolved.values())]
            self._repeat_at = now + self._channel.repeat_seconds
        while self._to_repeat:
            due = self._to_repeat.pop()
            if isinstance(due, Message):
                if due.key in self._resolved:  # or it has fired again meanwhile
                    return due
            elif (message := records.describe(db, due, "update")).incidents:  # or it has closed meanwhile
                return message
        return None
