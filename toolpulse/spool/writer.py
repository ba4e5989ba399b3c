"""Appends records to the spool from inside a proxy or an agent, at no risk to either."""

import atexit
import contextlib
import functools
import os
import queue
import threading
import time
import weakref
from collections import Counter
from pathlib import Path
from typing import NoReturn

from toolpulse.spool.frames import encode_payload
from toolpulse.spool.records import Record
from toolpulse.spool.segments import Entry, Segments

MAX_QUEUED_BYTES = 64 * 1024**2
BATCH_SECONDS = 0.05
HOUSEKEEPING_SECONDS = 1.0
FLUSH_TIMEOUT_SECONDS = 2.0
WAIT_SECONDS = 0.5


class _Receipt:
    """Tells one caller that all before it in the queue is written. An `Event` costs several times as much."""

    def __init__(self) -> None:
        self.is_pending = True
        self._lock = threading.Lock()
        self._lock.acquire()

    def set(self) -> None:
        self.is_pending = False
        self._lock.release()

    def wait(self, timeout: float) -> bool:
        return self._lock.acquire(timeout=timeout)


_Item = Entry | _Receipt | threading.Event | None  # an event asks for a flush, and None for the end


class SpoolWriter:
    """Queues records in memory for a thread that does all the disk work.

    `max_bytes` and `max_age_seconds` bound the whole folder. Left out, they follow the settings of the
    monitor that last read it, or else the defaults. Whatever is dropped is counted, and the counts are
    written to the spool once it takes records again.
    """

    _overdue: _Receipt | None  # the one that a caller gave up waiting for

    def __init__(self, folder: Path, max_bytes: int | None = None, max_age_seconds: float | None = None):
        self._arguments = (Path(folder).absolute(), max_bytes, max_age_seconds)
        self._closed = False
        self._exiting = False
        self._reset()
        _writers.add(self)
        with contextlib.suppress(RuntimeError):  # no thread to be had; `append` tries again
            self._start()

    def append(self, record: Record, *, wait: bool = False) -> bool:
        """Whether the record was queued. Never raises, and waits for the disk only if told to.

        `wait` is for a process that may be killed at any moment. A stuck disk holds up one such call, for
        `WAIT_SECONDS`, and no other until it has taken that record.
        """
        if self._closed:
            return False
        try:
            payload = encode_payload(record)
        except Exception:
            self.count_loss("unencodable")
            return False
        with self._lock:
            if self._queued_bytes + len(payload) > MAX_QUEUED_BYTES:
                self._losses["queue_full"] += 1
                return False
            self._queued_bytes += len(payload)
            self._is_awaited = wait = wait and not (self._overdue and self._overdue.is_pending)
            self._queue.put((time.time(), payload))
            if wait:
                receipt = _Receipt()
                self._queue.put(receipt)
            if self._thread is None:
                with contextlib.suppress(RuntimeError):
                    self._start()
        if self._exiting:  # called by a later exit handler, after which nothing flushes
            self._exiting = self.flush()
        elif wait and not receipt.wait(WAIT_SECONDS):
            self._overdue = receipt
        return True

    def count_loss(self, reason: str, count: int = 1) -> None:
        """Reports records that the caller could not make."""
        with self._lock:
            self._losses[reason] += count

    def flush(self, timeout: float = FLUSH_TIMEOUT_SECONDS) -> bool:
        """Waits until all that was appended is written or counted, and seals the segment."""
        if self._thread is None or not self._thread.is_alive():
            return self._queue.empty()
        done = threading.Event()
        self._queue.put(done)
        return done.wait(timeout)

    def close(self) -> None:
        """Flushes and stops. A stuck disk holds this up for `FLUSH_TIMEOUT_SECONDS` at most."""
        if not self._closed:
            self._closed = True
            self.flush()
            self._queue.put(None)

    def _reset(self) -> None:
        self._lock = threading.RLock()  # a signal handler may append in the middle of an append
        self._queue: queue.SimpleQueue[_Item] = queue.SimpleQueue()
        self._queued_bytes = 0
        self._is_awaited = False
        self._overdue = None
        self._losses: Counter[str] = Counter()
        self._segments = Segments(*self._arguments)
        self._thread: threading.Thread | None = None

    def _start(self) -> None:
        thread = threading.Thread(target=self._run, name="toolpulse-spool", daemon=True)
        thread.start()
        self._thread = thread
        _flush_before_os_exit()

    def _run(self) -> None:
        while True:
            items = self._next_batch()
            entries = [item for item in items if isinstance(item, tuple)]
            closing = any(item is None or isinstance(item, threading.Event) for item in items)
            if self._losses:
                with self._lock:
                    losses, self._losses = self._losses, Counter()
                self._segments.losses += losses
            try:
                self._segments.write(entries, closing=closing)
            except Exception:
                self._segments.losses += Counter(disk_error=len(entries))
            with self._lock:
                self._queued_bytes -= sum(len(payload) for _, payload in entries)
            for item in items:
                if isinstance(item, _Receipt | threading.Event):
                    item.set()
            if None in items:
                return

    def _next_batch(self) -> list[_Item]:
        try:
            first = self._queue.get(timeout=HOUSEKEEPING_SECONDS)
        except queue.Empty:
            return []
        if isinstance(first, tuple) and not self._is_awaited:
            time.sleep(BATCH_SECONDS)  # waking for each record would fight the caller for the interpreter
        return [first, *(self._queue.get() for _ in range(self._queue.qsize()))]


_writers: "weakref.WeakSet[SpoolWriter]" = weakref.WeakSet()


def _flush_at_exit() -> None:
    for writer in list(_writers):
        if not writer._closed and not writer._exiting:
            writer._exiting = writer.flush()


@functools.cache
def _flush_before_os_exit() -> None:
    """`os._exit` skips atexit, and is how most forked children end."""
    exit_now = os._exit

    @functools.wraps(exit_now)
    def flush_and_exit(status: int) -> NoReturn:
        try:
            _flush_at_exit()
        finally:
            exit_now(status)

    os._exit = flush_and_exit


def _start_afresh_in_child() -> None:
    """The parent writes what was queued, and keeps its segment."""
    for writer in list(_writers):
        writer._segments.abandon()
        writer._reset()


atexit.register(_flush_at_exit)
os.register_at_fork(after_in_child=_start_afresh_in_child)
