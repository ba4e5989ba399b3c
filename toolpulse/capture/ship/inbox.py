"""The monitor's end: puts each shipped record into its spool exactly once.

A batch's new records are staged as a segment and synced. One transaction then notes that segment and how far
each writer has come, and the segment moves into the spool. After a crash, a staged segment is moved if it was
noted and deleted if not. The receipts have a database of their own, so senders never wait for the store.
"""

import contextlib
import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Final

from toolpulse.capture.ship.batch import Entry
from toolpulse.errors import ToolPulseError
from toolpulse.spool import folder as spool_folder
from toolpulse.spool.frames import encode_header

SHARE_OF_SPOOL: Final = 0.5  # the rest is left to capture on this machine, which cannot wait
MOST_SEGMENTS: Final = 10_000  # the reader lists them all, on every read
SCAN_SECONDS: Final = 1.0
RECEIPT_SECONDS: Final = 30 * 24 * 3600

_WRITER: Final = "shipped"
_FORMAT: Final = 1
_SCHEMA: Final = f"""
    BEGIN;
    CREATE TABLE receipts (
        writer TEXT PRIMARY KEY, segment TEXT NOT NULL, up_to INTEGER NOT NULL, time REAL NOT NULL
    );
    CREATE INDEX receipts_by_age ON receipts (time);
    CREATE TABLE last_segment AS SELECT 0 AS number;
    PRAGMA user_version = {_FORMAT};
    COMMIT;
"""

Place = tuple[str, int]  # a segment, and an offset in it


class NotNowError(ToolPulseError):
    """The sender should keep the batch, and try again."""


class Inbox:
    """Any thread may call it. It touches no file until it is used."""

    def __init__(self, spool: Path, max_bytes: int) -> None:
        self._spool = spool
        self._folder = spool / "inbox"
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._bytes = self._segments = 0
        self._scan_at = 0.0

    def recover(self) -> None:
        """Finishes what a crash cut short, without waiting for the next batch."""
        if self._folder.exists():
            with self._exclusively() as db:
                self._settle(db)

    def accept(self, entries: Sequence[Entry]) -> int:
        """Returns how many were new, once all are on disk."""
        with self._exclusively() as db:
            last = self._settle(db)
            new, places = _unseen(db, entries)
            if new:
                self._check_room()
                # The reader's cursors go by name, so no name may return, even if the receipts were lost.
                number = max(last + 1, time.time_ns())
                staged = self._stage(spool_folder.segment_name(_WRITER, number), new)
                _note(db, number, places)
                staged.rename(self._spool / staged.name)
            return len(new)

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    @contextlib.contextmanager
    def _exclusively(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if not self._folder.exists():  # at first, or after someone emptied the spool
                    self._disconnect()
                    spool_folder.make_private(self._folder)
                with _opened(self._folder) as folder:
                    fcntl.flock(folder, fcntl.LOCK_EX)  # a server that is stopping may overlap with the next
                    self._db = self._db or _connect(self._folder / "receipts.sqlite")
                    yield self._db
            except OSError as error:
                raise NotNowError(f"The monitor cannot write to its spool: {error.strerror}.") from error
            except sqlite3.Error as error:
                self._disconnect()
                raise NotNowError(f"The monitor cannot use its receipts in spool/inbox: {error}.") from error

    def _disconnect(self) -> None:
        db, self._db = self._db, None
        if db:
            db.close()

    def _settle(self, db: sqlite3.Connection) -> int:
        last: int = db.execute("SELECT number FROM last_segment").fetchone()[0]
        for name in spool_folder.list_segments(self._folder):
            if name <= spool_folder.segment_name(_WRITER, last):
                (self._folder / name).rename(self._spool / name)
            else:
                (self._folder / name).unlink()
        return last

    def _check_room(self) -> None:
        if time.monotonic() >= self._scan_at:
            segments = spool_folder.list_segments(self._spool)
            self._bytes, self._segments = sum(stat.st_size for stat in segments.values()), len(segments)
            self._scan_at = time.monotonic() + SCAN_SECONDS
        if self._bytes >= self._max_bytes * SHARE_OF_SPOOL or self._segments >= MOST_SEGMENTS:
            raise NotNowError("The monitor is behind, and its spool has no room for more.")

    def _stage(self, name: str, entries: Sequence[Entry]) -> Path:
        path, now = self._folder / name, time.time()
        path.touch(spool_folder.OWNER_ONLY_FILE)
        with path.open("wb") as file:
            for entry in entries:
                file.writelines((encode_header(name, now, entry.payload), entry.payload))
            file.flush()
            os.fsync(file.fileno())
            self._bytes, self._segments = self._bytes + file.tell(), self._segments + 1
        with _opened(self._folder) as folder:
            os.fsync(folder)
        return path


def _unseen(db: sqlite3.Connection, entries: Sequence[Entry]) -> tuple[list[Entry], dict[str, Place]]:
    """The entries past their writer's receipt, and each writer's place after them."""
    new = []
    places: dict[str, Place] = {}
    for entry in entries:
        writer = spool_folder.writer_of(entry.segment)
        if writer not in places:
            receipt = db.execute("SELECT segment, up_to FROM receipts WHERE writer = ?", (writer,)).fetchone()
            places[writer] = receipt or ("", 0)
        if (entry.segment, entry.end) > places[writer]:
            places[writer] = (entry.segment, entry.end)
            new.append(entry)
    return new, places


def _note(db: sqlite3.Connection, number: int, places: dict[str, Place]) -> None:
    now = time.time()
    with db:
        rows = [(writer, *place, now) for writer, place in places.items()]
        db.executemany("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?)", rows)
        db.execute("DELETE FROM receipts WHERE time < ?", (now - RECEIPT_SECONDS,))
        db.execute("UPDATE last_segment SET number = ?", (number,))


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, check_same_thread=False)
    try:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > _FORMAT:
            raise sqlite3.DatabaseError("a newer ToolPulse wrote them")
        if not version:
            db.executescript(_SCHEMA)
    except sqlite3.Error:
        db.close()
        raise
    return db


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
