"""The disk side of a writer. Everything here may block, so only the writer's own thread calls it."""

import contextlib
import fcntl
import os
import time
from collections import Counter
from pathlib import Path

from toolpulse.spool import folder as spool_folder
from toolpulse.spool.frames import HEADER_BYTES, LOSSES, encode_header, encode_payload
from toolpulse.spool.records import Record

# Only a sealed segment can be deleted, so these bound how long stored bodies stay on disk.
SEGMENT_SECONDS = 10.0
SEGMENT_BYTES = 8 * 1024**2

SCAN_SECONDS = 1.0
IDLE_SCAN_SECONDS = 60.0
_SCAN_PAUSE_FACTOR = 50  # scans of a crowded folder take at most a fiftieth of the time
_SCANS_PER_FILL = 16  # other writers fill the folder too, so look again after using this part of it

Entry = tuple[float, bytes]  # when a record was appended, and its payload


class Segments:
    def __init__(self, folder: Path, max_bytes: int | None, max_age_seconds: float | None) -> None:
        self.losses: Counter[str] = Counter()
        self._folder = folder
        self._max_bytes = max_bytes
        self._max_age_seconds = max_age_seconds
        self._writer = f"{os.getpid()}-{os.urandom(6).hex()}"
        self._number = 0
        self._descriptor: int | None = None
        self._size = 0
        self._seal_at = 0.0
        self._room = 0
        self._scan_below = 0
        self._scan_at = 0.0
        self._idle_scan_at = 0.0

    def write(self, entries: list[Entry], *, closing: bool = False) -> None:
        """Writes what fits and counts the rest. With no entries, it only keeps house."""
        now = time.monotonic()
        if now >= self._seal_at or self._size >= SEGMENT_BYTES:
            self.seal()
        due = self._scan_at if entries or self.losses else self._idle_scan_at
        if now >= due or self._room < self._scan_below:
            self._scan()
        fitting = []
        for entry in entries:
            needed = HEADER_BYTES + len(entry[1])
            if needed <= self._room:
                self._room -= needed
                fitting.append(entry)
            else:
                self.losses["full"] += 1
        if unwritten := len(fitting) - self._append(fitting):
            self.losses["disk_error"] += unwritten
        # A process's last counts may pass the size limit, since nobody else could report them.
        if self.losses and (closing or self._room > 0):
            payload = encode_payload(Record(LOSSES, dict(self.losses)))
            if self._append([(time.time(), payload)]):
                self._room -= HEADER_BYTES + len(payload)
                self.losses.clear()
        if closing:
            self.seal()

    def seal(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # closing would leave it to any forked child
            self.abandon()

    def abandon(self) -> None:
        """Closes the segment but leaves its lock, which after a fork is the parent's."""
        descriptor, self._descriptor, self._size = self._descriptor, None, 0
        if descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(descriptor)

    def _scan(self) -> None:
        """Deletes segments past their age, and works out the room that is left."""
        began = time.monotonic()
        note = spool_folder.read_note(self._folder)
        max_bytes = self._max_bytes or note.max_bytes
        oldest = time.time() - (self._max_age_seconds or note.max_age_seconds)
        self._room = max_bytes
        with contextlib.suppress(OSError):  # writing will fail as well, and is counted there
            for name, stat in spool_folder.list_segments(self._folder).items():
                if stat.st_mtime < oldest:
                    self.losses += spool_folder.expire(self._folder / name, (note.cursors or {}).get(name, 0))
                else:
                    self._room -= stat.st_size
        if self._descriptor is not None and os.fstat(self._descriptor).st_nlink == 0:
            self.seal()  # someone emptied the folder
        now = time.monotonic()
        self._scan_below = self._room - max_bytes // _SCANS_PER_FILL
        self._scan_at = now + max(SCAN_SECONDS, (now - began) * _SCAN_PAUSE_FACTOR)
        self._idle_scan_at = now + IDLE_SCAN_SECONDS

    def _append(self, entries: list[Entry]) -> int:
        """Returns how many of the entries reached the disk whole."""
        if not entries:
            return 0
        try:
            descriptor = self._open() if self._descriptor is None else self._descriptor
        except OSError:
            return 0
        name = spool_folder.segment_name(self._writer, self._number)
        frames = [encode_header(name, at, payload) + payload for at, payload in entries]
        data = memoryview(b"".join(frames))
        written = 0
        try:
            while written < len(data):
                written += os.write(descriptor, data[written:])
        except OSError:
            return self._cut_back(descriptor, frames, written)
        self._size += written
        return len(frames)

    def _cut_back(self, descriptor: int, frames: list[bytes], written: int) -> int:
        """Removes a half-written frame, which the reader would count as a second loss."""
        whole = 0
        for frame in frames:
            if len(frame) > written:
                break
            written -= len(frame)
            self._size += len(frame)
            whole += 1
        with contextlib.suppress(OSError):
            if self._size:
                os.ftruncate(descriptor, self._size)
            else:
                self._path().unlink()
        self.seal()
        return whole

    def _path(self) -> Path:
        return self._folder / spool_folder.segment_name(self._writer, self._number)

    def _open(self) -> int:
        spool_folder.make_private(self._folder)
        self._number += 1
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND
        self._descriptor = os.open(self._path(), flags, spool_folder.OWNER_ONLY_FILE)
        self._seal_at = time.monotonic() + SEGMENT_SECONDS
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        except OSError:
            self.abandon()
            raise
        return self._descriptor
