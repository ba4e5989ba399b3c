"""One key for each partition says who holds it, and which snapshot is its state.

Every write is a compare-and-set, so whoever has lost a lease can no longer move its head. No clocks are
compared: a lease has run out when a node has itself seen it stay unchanged for its whole length.
"""

import asyncio
import threading
import time
import uuid
from typing import Any, NamedTuple

import msgspec
from nats.js import JetStreamContext
from nats.js.errors import KeyNotFoundError, KeyWrongLastSequenceError
from nats.js.kv import KeyValue

from toolpulse.errors import ToolPulseError
from toolpulse.fleet.jetstream.connection import Connection, UnavailableError
from toolpulse.fleet.jetstream.names import Names


class LostError(ToolPulseError):
    def __init__(self) -> None:
        super().__init__("its lease has run out")


class LeaseEntry(msgspec.Struct, frozen=True):
    holder: str | None = None  # a node, by a name for people
    tenure: str | None = None  # unique to this taking of the lease
    seconds: float = 0.0
    head: str | None = None
    stored_until: float = 0.0  # whatever was in the stream by this time is in the head


class ObservedLease(NamedTuple):
    entry: LeaseEntry
    revision: int
    since: float  # when this revision was first seen, on the monotonic clock

    @property
    def vacant_for(self) -> float:
        """Negative while it is held."""
        return time.monotonic() - self.since - (self.entry.seconds if self.entry.holder else 0)


class Leases:
    def __init__(self, connection: Connection, partitions: int) -> None:
        self.connection = connection
        self._names = Names(connection.settings.name)
        self._seen = [ObservedLease(LeaseEntry(), -1, 0.0)] * partitions

    def look(self) -> list[ObservedLease]:
        async def read_all(js: JetStreamContext) -> list[tuple[LeaseEntry, int]]:
            return await asyncio.gather(*(self._read(js, number) for number in range(len(self._seen))))

        found, now = self.connection.run(read_all), time.monotonic()
        self._seen = [
            seen if seen.revision == revision else ObservedLease(entry, revision, now)
            for seen, (entry, revision) in zip(self._seen, found, strict=True)
        ]
        return self._seen

    def take(self, partition: int, seen: ObservedLease, holder: str) -> "Lease | None":
        """None if it has changed since it was seen."""
        seconds, began = self.connection.settings.lease_seconds, time.monotonic()
        entry = msgspec.structs.replace(seen.entry, holder=holder, tenure=uuid.uuid4().hex, seconds=seconds)
        revision = self.swap(partition, entry, seen.revision)
        return Lease(self, partition, entry, revision, began + seconds) if revision else None

    def swap(self, partition: int, entry: LeaseEntry, revision: int) -> int | None:
        async def update(js: JetStreamContext) -> int | None:
            try:
                bucket = _bucket(js, self._names.leases)
                return await bucket.update(_key(partition), msgspec.json.encode(entry), revision)
            except KeyWrongLastSequenceError:
                return None

        return self.connection.run(update)

    def read(self, partition: int) -> tuple[LeaseEntry, int]:
        return self.connection.run(lambda js: self._read(js, partition))

    def attend(self, node: str) -> None:
        """Counts this node among those that want a share, for the length of a lease."""
        self.connection.run(lambda js: _bucket(js, self._names.nodes).put(node, b""))

    def leave(self, node: str) -> None:
        stream, subject = f"KV_{self._names.nodes}", f"$KV.{self._names.nodes}.{node}"
        self.connection.run(lambda js: js.purge_stream(stream, subject=subject))

    def count_nodes(self) -> int:
        return self.connection.run(lambda js: _bucket(js, self._names.nodes).status()).values

    async def _read(self, js: JetStreamContext, partition: int) -> tuple[LeaseEntry, int]:
        try:
            found = await _bucket(js, self._names.leases).get(_key(partition))
        except KeyNotFoundError:
            return LeaseEntry(), 0
        return msgspec.json.decode(found.value or b"{}", type=LeaseEntry), found.revision or 0


class Lease:
    """Any thread may use it."""

    def __init__(
        self, leases: Leases, partition: int, entry: LeaseEntry, revision: int, until: float
    ) -> None:
        self.partition, self.entry = partition, entry
        self._leases, self._revision, self._until = leases, revision, until
        self._lock = threading.Lock()

    @property
    def seconds_left(self) -> float:
        """By this machine's clock. Only `write` proves that the lease is still held."""
        return self._until - time.monotonic()

    def write(self, **changes: Any) -> None:
        """Renews the lease with these changes. It outlasts trouble for as long as the lease does."""
        while self.seconds_left > 0:
            try:
                if self.attempt(**changes):
                    return
            except UnavailableError:
                time.sleep(self.entry.seconds / 50)
        raise LostError

    def attempt(self, **changes: Any) -> bool:
        with self._lock:
            if self.seconds_left <= 0:
                raise LostError
            entry, began = msgspec.structs.replace(self.entry, **changes), time.monotonic()
            if revision := self._leases.swap(self.partition, entry, self._revision):
                self.entry, self._revision = entry, revision
                self._until = began + entry.seconds if entry.holder else began
                return True
            found, revision = self._leases.read(self.partition)
            if found.tenure != self.entry.tenure:
                self._until = began
                raise LostError
            # An earlier write went through, though its answer was lost.
            self.entry, self._revision = found, revision
            return False

    def release(self) -> None:
        self.write(holder=None, tenure=None)


def _key(partition: int) -> str:
    return f"partition.{partition}"


def _bucket(js: JetStreamContext, name: str) -> KeyValue:
    """Without a request to look it up, and reading from the leader alone, which is never behind."""
    return KeyValue(name, f"KV_{name}", f"$KV.{name}.", js, direct=False)
