"""Reads the spool for the monitor, which commits the cursors together with what it made of the records."""

import contextlib
import heapq
import itertools
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from toolpulse.spool import folder as spool_folder
from toolpulse.spool.frames import Frame, read_frames
from toolpulse.spool.records import Record

if TYPE_CHECKING:  # a shipper reads inside an agent, with only the standard library
    from toolpulse.config.spool import SpoolSettings


class Feed(Protocol):
    """Where a monitor gets its records. `SpoolReader` says what each method does."""

    has_more: bool  # whether the last read left a backlog
    is_caught_up: bool  # whether it got all that was sent so far

    def read(self, max_bytes: int) -> list[Record]: ...

    def cursors(self) -> dict[str, int]: ...

    def take_losses(self) -> dict[str, int]: ...

    def release(self, cursors: dict[str, int]) -> None: ...


class SpoolReader:
    """`cursors` are the ones last committed. One thread uses a reader."""

    def __init__(
        self, folder: Path, cursors: dict[str, int], settings: "SpoolSettings | spool_folder.Note"
    ) -> None:
        spool_folder.make_private(folder)
        self.has_more = self.is_caught_up = False
        self._folder = folder
        self._settings = settings
        self._cursors = dict(cursors)
        self._losses: Counter[str] = Counter()
        self._released: dict[str, int] = {}
        self.release(cursors)

    def read(self, max_bytes: int) -> list[Record]:
        """The oldest unread records, up to the one that reaches `max_bytes`. Empty when none is left."""
        self._delete_released()
        records = []
        for name, frame in self.unread():
            max_bytes -= frame.end - self._cursors.get(name, 0)
            self._cursors[name] = frame.end
            if frame.record is None:
                self._losses.update(frame.losses)
                continue
            records.append(frame.record)
            if max_bytes <= 0:
                break
        self.has_more, self.is_caught_up = max_bytes <= 0, max_bytes > 0
        return records

    def unread(self) -> Iterator[tuple[str, Frame]]:
        """The frames past the cursors with their segments, oldest first. This moves no cursor."""
        return heapq.merge(*self._unread_by_writer(), key=lambda item: item[1].time)

    def cursors(self) -> dict[str, int]:
        """The position after all that was read. It replaces the last one: deleted segments are left out."""
        return dict(self._cursors)

    def take_losses(self) -> dict[str, int]:
        """Records lost, by reason, in what was read since the last call. Commit them with `cursors()`."""
        losses, self._losses = self._losses, Counter()
        return dict(losses)

    def release(self, cursors: dict[str, int]) -> None:
        """Deletes what is stored. A segment that is still open goes in a later `read`, once it is sealed."""
        self._released = dict(cursors)
        self._delete_released()
        note = spool_folder.Note(self._settings.max_bytes, self._settings.max_age_seconds, self._released)
        with contextlib.suppress(OSError):  # on a full disk, writers go by the last note
            spool_folder.write_note(self._folder, note)

    def backlog(self) -> tuple[int, float]:
        """Unread bytes, and the age in seconds of the oldest unread record."""
        segments = spool_folder.list_segments(self._folder)
        unread = sum(max(0, stat.st_size - self._cursors.get(name, 0)) for name, stat in segments.items())
        now = time.time()
        firsts = [
            next((frame.time for _, frame in frames if frame.record), now)
            for frames in self._unread_by_writer()
        ]
        return unread, now - min([now, *firsts])

    def _unread_by_writer(self) -> list[Iterator[tuple[str, Frame]]]:
        segments = spool_folder.list_segments(self._folder)
        unread = [name for name, stat in segments.items() if stat.st_size > self._cursors.get(name, 0)]
        return [self._frames(list(names)) for _, names in itertools.groupby(unread, spool_folder.writer_of)]

    def _frames(self, names: Iterable[str]) -> Iterator[tuple[str, Frame]]:
        for name in names:
            path = self._folder / name
            with contextlib.suppress(FileNotFoundError):  # a writer found it expired, and counts it
                size, sealed = spool_folder.measure(path)
                for frame in read_frames(path, self._cursors.get(name, 0), size, sealed=sealed):
                    yield name, frame

    def _delete_released(self) -> None:
        segments = spool_folder.list_segments(self._folder)
        hold = spool_folder.read_hold(self._folder)
        for name, stat in segments.items():
            stored = self._released.get(name, 0)
            if hold is not None and time.time() - stat.st_mtime < spool_folder.HOLD_SECONDS:
                stored = min(stored, hold.get(name, 0))
            if stored >= stat.st_size:
                with contextlib.suppress(FileNotFoundError):
                    size, sealed = spool_folder.measure(self._folder / name)
                    if sealed and stored >= size:
                        (self._folder / name).unlink()
                        self._cursors.pop(name, None)
        self._cursors = {name: offset for name, offset in self._cursors.items() if name in segments}
