"""The shield's book of rules, under one key in NATS, for senders that have no view of the fleet."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Final

import zstandard
from nats.js import JetStreamContext
from nats.js.errors import NotFoundError

from toolpulse.fleet.jetstream.connection import Connection, UnavailableError
from toolpulse.fleet.jetstream.names import SHIELD_KEY, Names
from toolpulse.shield import book

ASK_SECONDS: Final = 1.5
RESTATE_SECONDS: Final = 30.0  # NATS may have come back empty, or another node have written since


class Publisher:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._last: tuple[bytes, float] | None = None

    def put(self, content: bytes) -> None:
        """A refusal must not keep the node from its partitions, so it only tries again later."""
        if self._last and self._last[0] == content and time.monotonic() < self._last[1]:
            return

        async def put(js: JetStreamContext) -> None:
            bucket = await js.key_value(Names(self._connection.settings.name).leases)
            await bucket.put(SHIELD_KEY, zstandard.compress(content))

        with suppress(UnavailableError):
            self._connection.run(put)
            self._last = content, time.monotonic() + RESTATE_SECONDS


class Follower:
    def __init__(self, connection: Connection, data_dir: Path) -> None:
        self._connection, self._data_dir = connection, data_dir
        self._due = 0.0

    def follow(self) -> None:
        """While NATS has no book to give, the last one stays until it expires."""
        if time.monotonic() < self._due:
            return

        async def get(js: JetStreamContext) -> bytes | None:
            with suppress(NotFoundError):
                return (
                    await (await js.key_value(Names(self._connection.settings.name).leases)).get(SHIELD_KEY)
                ).value
            return None

        self._due = time.monotonic() + ASK_SECONDS
        try:
            packed = self._connection.run(get)
        except UnavailableError:  # perhaps this sender may not read the key, and each try costs a timeout
            self._due = time.monotonic() + RESTATE_SECONDS
        else:
            if packed:
                book.write(self._data_dir, zstandard.decompress(packed))
