"""Empties the outbox, with a thread for each channel so that a slow one holds up no other."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Final

from toolpulse.alerts import queue, status
from toolpulse.alerts.routing import Routing
from toolpulse.alerts.worker import ChannelWorker
from toolpulse.config import Settings
from toolpulse.store.state import connect

POLL_SECONDS: Final = 0.1
TIDY_SECONDS: Final = 60.0
RECOVER_SECONDS: Final = 1.0
# How long stopping waits for a request in flight. One that takes longer is sent again after a restart.
STOP_SECONDS: Final = 2.0

log = logging.getLogger(__name__)


class Dispatcher:
    """One to a data folder at a time."""

    def __init__(self, settings: Settings) -> None:
        self._data_dir = settings.data_dir
        channels = Routing(settings).channels
        self._names = set(channels)
        self._workers = {
            ChannelWorker(name, channel, settings): threading.Lock() for name, channel in channels.items()
        }

    def run(self, stop: threading.Event) -> None:
        """Delivers until `stop` is set. No error ends it."""
        threads = self._start_workers(stop)
        self._keep_doing(self._tidy, TIDY_SECONDS, stop)
        _join(threads, STOP_SECONDS)

    def flush(self, timeout: float) -> bool:
        """Delivers what is queued, with or without `run`. True if all of it was accepted in time."""
        deadline = time.monotonic() + timeout
        stop = threading.Event()
        with closing(connect(self._data_dir)) as db:
            failed_before = sum(channel.failed for channel in status.channels(db))
            threads = self._start_workers(stop)
            try:
                while self._has_work(db) and time.monotonic() < deadline:
                    time.sleep(POLL_SECONDS / 2)
            finally:
                stop.set()
            _join(threads, min(STOP_SECONDS, deadline - time.monotonic()))
            return sum(channel.pending + channel.failed for channel in status.channels(db)) == failed_before

    def _has_work(self, db: sqlite3.Connection) -> bool:
        return any(c.pending for c in status.channels(db) if c.channel in self._names)

    def _start_workers(self, stop: threading.Event) -> list[threading.Thread]:
        threads = [
            threading.Thread(
                target=self._run_worker, args=(worker, stop), name=f"alerts-{worker.name}", daemon=True
            )
            for worker in self._workers
        ]
        for thread in threads:
            thread.start()
        return threads

    def _run_worker(self, worker: ChannelWorker, stop: threading.Event) -> None:
        self._keep_doing(partial(self._step, worker), POLL_SECONDS, stop)
        with self._workers[worker]:
            worker.sender.close()

    def _step(self, worker: ChannelWorker, db: sqlite3.Connection) -> bool:
        with self._workers[worker]:
            return worker.step(db)

    def _tidy(self, db: sqlite3.Connection) -> bool:
        queue.flag_orphans(db, self._names, time.time())
        queue.forget(db)
        return False

    def _keep_doing(
        self, work: Callable[[sqlite3.Connection], bool], rest: float, stop: threading.Event
    ) -> None:
        """Repeats `work`, resting whenever it says that there is no more."""
        last_fault = None
        while not stop.is_set():
            try:
                with closing(connect(self._data_dir)) as db:
                    while not stop.is_set():
                        if not work(db):
                            stop.wait(rest)
                        last_fault = None
            except Exception as fault:
                if repr(fault) != last_fault:
                    log.exception("cannot work through the outbox; will keep trying")
                last_fault = repr(fault)
                stop.wait(RECOVER_SECONDS)


def _join(threads: list[threading.Thread], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
