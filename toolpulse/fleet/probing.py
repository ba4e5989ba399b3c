"""Runs the probes, on whichever node holds the first partition.

The scheduler works in the node's view, where it sees the whole fleet's incidents and calls. Its runs go
through the node's spool like any call. Its schedule is copied into the partition, for the next holder.
"""

import sqlite3
import threading
import time
from contextlib import ExitStack, closing
from typing import Final, Self

from toolpulse.config import Settings
from toolpulse.fleet.jetstream.leases import Lease
from toolpulse.fleet.view.merging import PROBE_SCHEDULE, replace_rows, rows_of
from toolpulse.probes.definitions.files import needs_scheduler
from toolpulse.store import state
from toolpulse.store.sqlite import probes

LOOK_EVERY_SECONDS: Final = 2.0
STOP_SECONDS: Final = 5.0

# Held by whoever may write a view's schedule: this module while it probes, and otherwise the view.
TABLES_LOCK: Final = threading.Lock()


class _LeaseEnd(threading.Event):
    """Also set once the lease has run out, so that a node which wakes from a pause starts no probe."""

    def __init__(self, lease: Lease) -> None:
        super().__init__()
        self._lease = lease

    def is_set(self) -> bool:
        return super().is_set() or self._lease.seconds_left <= 0


class Probing:
    """A context manager, for the partition's thread. `db` is the partition's."""

    def __init__(self, settings: Settings, db: sqlite3.Connection, lease: Lease) -> None:
        self._settings, self._db, self._stop = settings, db, _LeaseEnd(lease)
        self._scheduler: threading.Thread | None = None
        self._look_at = 0.0

    def __enter__(self) -> Self:
        with ExitStack() as held:
            held.enter_context(TABLES_LOCK)
            self._view = held.enter_context(closing(state.connect(self._settings.data_dir)))
            with state.transaction(self._view):
                for table in PROBE_SCHEDULE:
                    replace_rows(self._view, table, rows_of(self._db, table))
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            self._stop.set()
            if self._scheduler:
                self._scheduler.join(STOP_SECONDS)

    def collect(self) -> bool:
        """Copies the schedule. True if it has changed."""
        self._keep_scheduling()
        with state.transaction(self._view), state.transaction(self._db):
            changed = [replace_rows(self._db, name, rows_of(self._view, name)) for name in PROBE_SCHEDULE]
        return any(changed)

    def _keep_scheduling(self) -> None:
        if time.monotonic() < self._look_at or (self._scheduler and self._scheduler.is_alive()):
            return
        self._look_at = time.monotonic() + LOOK_EVERY_SECONDS
        has_run = self._settings.probes.scheduled and probes.load_states(self._db)
        if has_run or needs_scheduler(self._settings):
            from toolpulse.probes.scheduler import serve  # slow to load

            self._scheduler = threading.Thread(
                target=serve, args=(self._settings, self._stop), name="probes", daemon=True
            )
            self._scheduler.start()
