"""A partition's stream, read as a monitor reads a spool.

The place in the stream, and the last batch of each sender, are committed with what was made of the calls.
JetStream drops a resend only within its duplicate window; these receipts do so for a month.
"""

import time
import uuid
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Final

import msgspec
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy

from toolpulse.calls import DAY
from toolpulse.capture.ship.background import LONGEST_PAUSE_SECONDS
from toolpulse.capture.ship.inbox import RECEIPT_SECONDS
from toolpulse.errors import ToolPulseError
from toolpulse.fleet.jetstream.connection import Connection, UnavailableError
from toolpulse.fleet.jetstream.names import FORMAT_HEADER, ID_HEADER, Names
from toolpulse.fleet.sending import batches
from toolpulse.monitor.monitor import Monitor
from toolpulse.spool.records import Record
from toolpulse.store.sqlite import checkpoints

FETCH_BATCHES: Final = 32
FETCH_SECONDS: Final = 2.0
SENDERS_RETURN_SECONDS: Final = LONGEST_PAUSE_SECONDS * 2
_RECEIPTS: Final = "fleet receipts"


class StreamFeed:
    def __init__(self, connection: Connection, partition: int, monitor: Monitor) -> None:
        self.is_caught_up = self.has_more = False
        self.stored_until = 0.0  # whatever was in the stream by this time is committed
        self.commits = 0
        self._connection, self._monitor = connection, monitor
        self._stream = Names(connection.settings.name).stream(partition)
        self._identity, self._place, self._committed_place, self._stored_place = "", 0, 0, 0
        self._read_until = 0.0
        self._consumer: JetStreamContext.PullSubscription | None = None
        self._last_read: Msg | None = None
        self._to_acknowledge: Msg | None = None
        self._losses: Counter[str] = Counter()
        self._receipts = self._load_receipts()
        # Silence says nothing of the tools until the senders have had time to come back after an outage.
        self._settled_at = time.monotonic() + SENDERS_RETURN_SECONDS
        monitor.decoder.add_kind(batches.KIND, batches.BatchDecoder(monitor.decoder.context))

    def starting_at(self, cursors: dict[str, int]) -> "StreamFeed":
        self._identity, self._place = next(iter(cursors.items()), ("", 0))
        self._committed_place = self._place
        return self

    def read(self, max_bytes: int) -> list[Record]:
        messages: list[Msg] = []
        try:
            self.has_more = self._connection.run(lambda js: self._fetch(js, messages, max_bytes))
        except UnavailableError:  # if it lasts, the lease runs out
            self._settled_at, self.has_more = time.monotonic() + SENDERS_RETURN_SECONDS, False
        self.is_caught_up = not self.has_more and time.monotonic() >= self._settled_at
        if self._place == self._committed_place:
            self.stored_until = self._read_until
        return self._unseen(messages)

    def cursors(self) -> dict[str, int]:
        return {self._identity: self._place}

    def take_losses(self) -> dict[str, int]:
        losses, self._losses = self._losses, Counter()
        return dict(losses)

    def release(self, cursors: dict[str, int]) -> None:
        """The commit is only local so far, so NATS hears nothing until `acknowledge`."""
        self._committed_place, self._to_acknowledge = self._place, self._last_read
        self.stored_until, self.commits = self._read_until, self.commits + 1

    def acknowledge(self) -> None:
        """Call it once the last commit is the partition's head."""
        message, self._to_acknowledge = self._to_acknowledge, None
        self._stored_place = self._committed_place
        if message and not message.is_acked:
            with suppress(UnavailableError):  # the next one covers it
                self._connection.run(lambda _: message.ack())

    def trim(self) -> None:
        """Deletes the batches that are stored, long before their age would."""

        async def purge(js: JetStreamContext) -> None:
            info = await js.stream_info(self._stream)
            if info.config.description == self._identity and 0 < info.state.first_seq <= self._stored_place:
                await js.purge_stream(self._stream, seq=self._stored_place + 1)

        self._connection.run(purge)

    def close(self) -> None:
        with suppress(UnavailableError):
            self._connection.run(lambda _: self._drop_consumer())

    async def _fetch(self, js: JetStreamContext, messages: list[Msg], room: int) -> bool:
        """Adds the next batches, in order and without a gap. True if the stream holds more."""
        asked_at, info = time.time(), await js.stream_info(self._stream)
        if (identity := info.config.description or "") != self._identity:
            self._identity, self._place, self._committed_place, self._stored_place = identity, 0, 0, 0
            await self._drop_consumer()
        if (expired := info.state.first_seq - 1 - self._place) > 0:
            self._losses["stream_expired"] += expired
            self._place += expired
            await self._drop_consumer()
        try:
            while self._place < info.state.last_seq and room > 0:
                self._consumer = self._consumer or await self._new_consumer(js)
                count = min(FETCH_BATCHES, info.state.last_seq - self._place)
                for message in await self._consumer.fetch(count, FETCH_SECONDS):
                    if message.metadata.sequence.stream != self._place + 1:  # a delivery went astray
                        await self._drop_consumer()
                        return True
                    messages.append(message)
                    self._place, self._last_read = self._place + 1, message
                    self._read_until = message.metadata.timestamp.timestamp()
                    room -= batches.unpacked_size(message.data)
        except Exception:
            await self._drop_consumer()
            raise
        if self._place >= info.state.last_seq:
            self._read_until = asked_at
        return self._place < info.state.last_seq

    async def _new_consumer(self, js: JetStreamContext) -> JetStreamContext.PullSubscription:
        """Each has its own, starting at its own place. One that was shared would deliver out of order."""
        for earlier in await js.consumers_info(self._stream):
            await js.delete_consumer(self._stream, earlier.name)
        config = ConsumerConfig(
            durable_name=f"owner-{uuid.uuid4().hex}",
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=self._place + 1,
            ack_policy=AckPolicy.ALL,
            ack_wait=DAY,
            max_ack_pending=-1,
        )
        await js.add_consumer(self._stream, config)
        return await js.pull_subscribe_bind(config.durable_name, self._stream)

    async def _drop_consumer(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            with suppress(Exception):  # its connection may be gone
                await consumer.unsubscribe()

    def _unseen(self, messages: list[Msg]) -> list[Record]:
        records, receipts = [], {}
        for message in messages:
            headers = message.headers or {}
            run, _, number = headers.get(ID_HEADER, "").partition(".")
            if not (number.isdecimal() and headers.get(FORMAT_HEADER, "").isdecimal()):
                self._losses["bad_record"] += 1
            elif int(headers[FORMAT_HEADER]) > batches.FORMAT:
                raise ToolPulseError("a sender runs a newer ToolPulse; upgrade the monitors")
            elif int(number) > self._receipts.get(run, 0):
                self._receipts[run] = int(number)
                receipts[run] = msgspec.json.encode((int(number), time.time()))
                records.append(Record(batches.KIND, {}, response=message.data))
        if receipts:
            self._monitor.writes.append(partial(checkpoints.put_many, namespace=_RECEIPTS, values=receipts))
        return records

    def _load_receipts(self) -> dict[str, int]:
        db, oldest = self._monitor.store.db, time.time() - RECEIPT_SECONDS
        saved = {run: msgspec.json.decode(blob) for run, blob in checkpoints.items(db, _RECEIPTS)}
        checkpoints.delete(db, _RECEIPTS, [run for run, (_, at) in saved.items() if at < oldest])
        return {run: number for run, (number, at) in saved.items() if at >= oldest}
