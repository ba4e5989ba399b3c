"""One round of shipping: all that the spool holds, oldest first."""

import contextlib
import fcntl
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Final
from urllib.parse import urlsplit

from toolpulse.capture.proxy_setup.address import running_proxy
from toolpulse.capture.ship.batch import MAX_ENTRIES, Entry
from toolpulse.capture.ship.link import Link, RefusedError
from toolpulse.capture.ship.target import Target
from toolpulse.errors import ToolPulseError
from toolpulse.shield import book
from toolpulse.spool import folder as spool_folder
from toolpulse.spool.frames import LOSSES, Frame, encode_payload
from toolpulse.spool.reader import SpoolReader
from toolpulse.spool.records import Record

BATCH_BYTES: Final = 512 * 1024  # under the 1 MiB that gateways often allow
RELEASE_SECONDS: Final = 1.0
ASK_SECONDS: Final = (
    4.0  # how often a sender with nothing to ship asks whether the shield's rules have changed
)
MOST_REFUSALS: Final = 3  # of one record on its own, before it is counted as lost
_LOCK: Final = "ship.lock"
_MONITOR_STATE: Final = "state.sqlite"


class Shipper:
    """`limits` are fields of the spool's `Note`, for its writers to follow. One thread uses a shipper."""

    def __init__(self, data_dir: Path, target: Target, limits: Mapping[str, Any] | None = None) -> None:
        self.target = target
        self._data_dir = data_dir
        self._folder = data_dir / "spool"
        self._limits = limits or {}
        self._link = Link(target)
        self._has_greeted = False

    def ship(self) -> None:
        """Raises ToolPulseError or OSError if something is left."""
        if self._has_greeted and not spool_folder.list_segments(self._folder):
            if self._link.edition is not None:
                with contextlib.closing(self._link):
                    self._follow_rules()
            return
        check_folder(self._data_dir)
        self._check_address()
        with self._turn(), contextlib.closing(self._link):
            note = spool_folder.read_note(self._folder)._replace(**self._limits)
            reader = SpoolReader(self._folder, note.cursors or {}, note)
            if not self._has_greeted:  # so that a wrong address or token shows before the first call
                self._link.greet()
                self._has_greeted = True
            cursors, release_at = reader.cursors(), time.monotonic() + RELEASE_SECONDS
            try:
                for entries in _batches(self._entries(reader)):
                    self._deliver(entries, cursors)
                    if time.monotonic() >= release_at:
                        reader.release(cursors)
                        self._follow_rules()
                        release_at = time.monotonic() + RELEASE_SECONDS
            finally:
                reader.release(cursors)
            self._follow_rules()

    def _follow_rules(self) -> None:
        """Each of the monitor's answers names the edition of its rules."""
        if self._link.edition is None:
            return
        self._link.greet(ASK_SECONDS)
        if self._link.edition != book.edition(book.read(self._data_dir)):
            content = self._link.fetch_rules()
            if content is not None:
                book.write(self._data_dir, content)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Processes that share the folder take turns. Unlike `flock`, this lock never passes to a fork."""
        spool_folder.make_private(self._folder)
        with (self._folder / _LOCK).open("ab") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            yield

    def _check_address(self) -> None:
        proxy = running_proxy(self._data_dir)
        if proxy and self.target.is_loopback and urlsplit(proxy.url).port == self.target.port:
            raise ToolPulseError("that is this machine's ToolPulse proxy; give the monitor's web port")

    def _entries(self, reader: SpoolReader) -> Iterator[Entry]:
        # A listing can miss a file that is made meanwhile yet show the next, and the monitor would then take
        # the first for a repeat. The reader's listing has every segment up to the newest of this one.
        newest = {spool_folder.writer_of(name): name for name in spool_folder.list_segments(self._folder)}
        for name, frame in reader.unread():
            if name <= newest.get(spool_folder.writer_of(name), ""):
                self._link.greet()
                yield Entry(name, frame.end, encode_payload(_on_monitor_time(frame, self._link.skew)))

    def _deliver(self, entries: list[Entry], cursors: dict[str, int]) -> None:
        """Narrows a refusal down to the record that causes it, which must not hold up the rest."""
        if not self._is_taken(entries):
            if half := len(entries) // 2:
                self._deliver(entries[:half], cursors)
                self._deliver(entries[half:], cursors)
            elif not any(self._is_taken(entries) for _ in range(MOST_REFUSALS - 1)):
                loss = encode_payload(Record(LOSSES, {"ship_refused": 1}))
                self._link.send([entries[0]._replace(payload=loss)])
        cursors.update((entry.segment, entry.end) for entry in entries)

    def _is_taken(self, entries: list[Entry]) -> bool:
        self._link.greet()  # a server that refuses everything is no reason to drop anything
        try:
            self._link.send(entries)
        except RefusedError:
            return False
        return True


def check_folder(data_dir: Path) -> None:
    """A spool has one reader. Shipping a monitor's own would count calls twice, or send them in circles."""
    if (data_dir / _MONITOR_STATE).exists():
        raise ToolPulseError(
            f"{data_dir} is a monitor's data folder, and its calls are left to that monitor; "
            "to ship them, use another --data-dir or TOOLPULSE_DATA_DIR"
        )


def _on_monitor_time(frame: Frame, skew: float) -> Record:
    record = frame.record or Record(LOSSES, frame.losses)
    if frame.record and skew and isinstance(record.meta.get("time"), int | float):
        record.meta["time"] += skew
    return record


def _batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """A record that is larger than a batch goes on its own."""
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        if batch and (size + len(entry.payload) > BATCH_BYTES or len(batch) == MAX_ENTRIES):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += len(entry.payload)
    if batch:
        yield batch
