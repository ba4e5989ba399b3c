"""Ships a machine's spool to the fleet.

Decoding the same records twice need not give the same batches. So batches are first stored, with their
numbers, in the transaction that moves the spool's cursors, and a resend is always the very same message.
"""

import asyncio
import json
import logging
import sqlite3
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Final

from nats.js import JetStreamContext

from toolpulse.calls import UNKNOWN, Call
from toolpulse.config import Settings
from toolpulse.decode.interfaces import Decoded
from toolpulse.errors import ToolPulseError
from toolpulse.fleet.jetstream import setup, shield_book
from toolpulse.fleet.jetstream.connection import Connection, UnavailableError
from toolpulse.fleet.jetstream.names import FORMAT_HEADER, ID_HEADER, Names
from toolpulse.fleet.sending import batches
from toolpulse.fleet.sending.routing import partition_of
from toolpulse.profile.masking import Masker
from toolpulse.spool.folder import make_private, read_note
from toolpulse.spool.reader import SpoolReader
from toolpulse.store.layout import Layout
from toolpulse.store.sqlite import checkpoints
from toolpulse.store.state import connect as connect_state

READ_BYTES: Final = 4 * 2**20
FILE_NAME: Final = "sender.sqlite"
_FORMAT: Final = 1
_SCHEMA: Final = f"""
    BEGIN;
    CREATE TABLE batches (number INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT, partition INTEGER, body BLOB);
    CREATE TABLE progress AS SELECT '{{}}' AS cursors, NULL AS decoder;
    PRAGMA user_version = {_FORMAT};
    COMMIT;
"""

log = logging.getLogger(__name__)


class Sender:
    """One thread uses it, and one process to a data folder."""

    def __init__(self, settings: Settings, connection: Connection, is_node: bool = False) -> None:
        """A node has the shield's rules from its own view."""
        assert settings.fleet.mask_key
        self.target = connection
        self._settings, self._names = settings, Names(settings.fleet.name)
        self._masker = Masker(settings.fleet.mask_key.get_secret_value().strip())
        # Owners pass over a run's numbers that they have had. A new name for each run keeps the copies of a
        # data folder, as in a machine image, from being taken for each other.
        self._run = uuid.uuid4().hex
        self._partitions = 0
        self._rules = None if is_node else shield_book.Follower(connection, settings.data_dir)
        self._open: tuple[sqlite3.Connection, SpoolReader, batches.SenderDecoder] | None = None

    def ship(self) -> None:
        """All that the spool holds. Raises ToolPulseError or OSError if something is left."""
        self._partitions = self._partitions or setup.require(self.target).partitions
        with self._opened() as (db, reader, decoder):
            self._publish(db)  # while that fails, calls stay in the spool, which is bounded
            while True:
                self._pack(db, reader, decoder)
                self._publish(db)
                if self._rules:
                    self._rules.follow()
                if reader.is_caught_up:
                    return

    def close(self) -> None:
        opened, self._open = self._open, None
        if opened:
            opened[0].close()

    @contextmanager
    def _opened(self) -> Iterator[tuple[sqlite3.Connection, SpoolReader, batches.SenderDecoder]]:
        """After a fault, what is in memory may be ahead of what is stored, so it is loaded again."""
        folder = self._settings.data_dir / "spool"
        try:
            if self._open is None:
                make_private(folder)
                db = _connect(str(folder / FILE_NAME))
                cursors, state = db.execute("SELECT cursors, decoder FROM progress").fetchone()
                if state is None:
                    cursors, state = _left_by_a_monitor(Layout(self._settings.data_dir))
                reader = SpoolReader(folder, json.loads(cursors), self._settings.spool)
                self._open = db, reader, batches.SenderDecoder(self._settings, state)
            yield self._open
        except UnavailableError:
            raise
        except BaseException as error:
            self.close()
            if isinstance(error, sqlite3.Error):
                raise ToolPulseError(f"cannot use {folder / FILE_NAME}: {error}") from error
            raise

    def _pack(self, db: sqlite3.Connection, reader: SpoolReader, decoder: batches.SenderDecoder) -> None:
        before = reader.cursors()
        with db:
            for items in decoder.decode_in_batches(reader.read(READ_BYTES)):
                self._store(db, items, Counter())
            items = decoder.expire(time.time()) if reader.is_caught_up else []
            losses = Counter({("dropped", why): n for why, n in reader.take_losses().items()})
            self._store(db, items, decoder.take_counts() + losses)
            if not (db.in_transaction or reader.cursors() != before):
                return
            progress = (json.dumps(reader.cursors()), decoder.dump())
            db.execute("UPDATE progress SET cursors = ?, decoder = ?", progress)
        reader.release(reader.cursors())

    def _store(self, db: sqlite3.Connection, items: list[Decoded], counts: Counter[tuple[str, str]]) -> None:
        parts: dict[int, list[Decoded]] = defaultdict(list)
        for item in items:
            if isinstance(item, Call):
                self._mask(item, counts)
            parts[partition_of(item.tool, self._partitions)].append(item)
        for partition, part in (parts or {0: []}).items():
            for body in batches.pack(part, counts):
                db.execute("INSERT INTO batches VALUES (NULL, ?, ?, ?)", (self._run, partition, body))
            counts.clear()

    def _mask(self, call: Call, counts: Counter[tuple[str, str]]) -> None:
        try:
            self._masker.mask(call)
        except Exception as error:  # one strange body must neither leave as it is, nor hold up the rest
            log.debug("A body could not be masked: %s", type(error).__name__)
            call.request, call.response, call.skipped = UNKNOWN, UNKNOWN, "unmaskable"
            call.parses = None
            counts["bodies_skipped", call.skipped] += 1

    def _publish(self, db: sqlite3.Connection) -> None:
        waiting: dict[int, list[tuple[int, str, bytes]]] = defaultdict(list)
        for partition, *batch in db.execute("SELECT partition, number, run, body FROM batches ORDER BY 2"):
            waiting[partition].append(tuple(batch))
        taken: list[tuple[int]] = []

        async def in_order(js: JetStreamContext, partition: int) -> None:
            for number, run, body in waiting[partition]:
                headers = {ID_HEADER: f"{run}.{number}", FORMAT_HEADER: str(batches.FORMAT)}
                await js.publish(self._names.subject(partition), body, headers=headers)
                taken.append((number,))

        async def side_by_side(js: JetStreamContext) -> None:
            for error in await asyncio.gather(*(in_order(js, p) for p in waiting), return_exceptions=True):
                if error:
                    raise error

        if waiting:
            try:
                self.target.run(side_by_side)
            finally:
                with db:
                    db.executemany("DELETE FROM batches WHERE number = ?", taken)


def _left_by_a_monitor(layout: Layout) -> tuple[str, bytes | None]:
    """In a folder that was a single machine's, the sender goes on where that monitor stopped."""
    if layout.is_view or not layout.exists:
        return json.dumps(read_note(layout.root / "spool").cursors or {}), None

    from toolpulse.monitor import checkpoint  # slow to load

    with closing(connect_state(layout.root)) as db:
        saved = dict(checkpoints.items(db, checkpoint.MONITOR))
    cursors = saved.get(checkpoint.CURSORS)
    return json.dumps(checkpoint.decode(cursors, dict) if cursors else {}), saved.get(checkpoint.DECODER)


def _connect(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=0, check_same_thread=False)
    try:
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
        with closing(db.execute("PRAGMA user_version")) as answer:
            version = answer.fetchone()[0]
        if version > _FORMAT:
            raise sqlite3.DatabaseError("a newer ToolPulse wrote it")
        if not version:
            db.executescript(_SCHEMA)
    except sqlite3.Error:
        db.close()
        raise
    return db
