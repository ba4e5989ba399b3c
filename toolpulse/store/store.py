"""The data folder's single writer."""

import logging
import math
import shutil
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Final, Self

import pyarrow as pa
import pyarrow.compute as pc

from toolpulse.calls import DAY, MINUTE
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.store import purge, state
from toolpulse.store.layout import Layout
from toolpulse.store.locks import writer_lock
from toolpulse.store.parquet import catalog, compaction
from toolpulse.store.parquet.files import Files
from toolpulse.store.parquet.tables import CALLS, TABLES
from toolpulse.store.sqlite import actions, counters, incidents, probes

GRACE_SECONDS: Final = 30  # how long a replaced file stays for the queries that were using it
CLOSING_GRACE_SECONDS: Final = 0.2
MAINTENANCE_SECONDS: Final = 0.25  # no further step begins after this long
CHECK_EVERY: Final = MINUTE
TIME_SLACK: Final = 0.001  # stored times are rounded
BYTES_GAUGE: Final = "store_bytes"
FILES_GAUGE: Final = "store_files"

DISK_TROUBLE: Final = (OSError, sqlite3.OperationalError)

log = logging.getLogger(__name__)


class StoreError(ToolPulseError):
    """A write failed and changed nothing, so it is safe to try again."""


class Store:
    """A context manager, for one thread at a time."""

    db: sqlite3.Connection

    def __init__(self, settings: Settings, *, defers_views: bool = False) -> None:
        """`defers_views` leaves a new folder's views to the first `maintain` or reader.

        DuckDB takes 50 MB.
        """
        self._defers_views = defers_views
        self.layout = Layout(settings.data_dir)
        self._retention = settings.store.retention_days * DAY
        self._checked_at = -math.inf
        self._last_read = ""

    def __enter__(self) -> Self:
        self.layout.refuse_view()
        with ExitStack() as held:
            self.db = held.enter_context(closing(state.connect(self.layout.root)))
            self._files = Files(self.db, self.layout)
            try:
                held.enter_context(writer_lock(self.layout))
                with self._files.locked():
                    self._files.adopt_strays()
                    self._files.check(catalog.live(self.db), deeply=False)
                    if self.layout.views.exists() or not self._defers_views:
                        self._files.bring_views_up_to_date()
            except DISK_TROUBLE as error:
                raise self._failure(error) from error
            self._last_action = actions.last_id(self.db)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._held, suppress(*DISK_TROUBLE), self._files.locked():
            self._files.publish()
            if catalog.hidden(self.db, now := time.time()):
                time.sleep(CLOSING_GRACE_SECONDS)
                self._files.sweep(now)

    def commit(
        self, frames: Mapping[str, pa.Table], change: Callable[[sqlite3.Connection], None] | None = None
    ) -> None:
        """Stores the rows and runs `change`, both or neither. If it raises, it was neither."""
        try:
            with self._files.locked():
                try:
                    self._record(frames, change)
                except BaseException:
                    with suppress(*DISK_TROUBLE):
                        self._files.settle()  # gives the space back
                    raise
                try:
                    self._files.settle()
                    self._files.publish()
                except DISK_TROUBLE as error:
                    log.warning("Data is stored, but the views will only show it later: %s", error)
        except DISK_TROUBLE as error:
            raise self._failure(error) from error

    def known_ids(self, ids: Sequence[str], earliest: float, latest: float) -> set[str]:
        """Those of these calls, made between two times, that are already stored.

        It reads only files whose times overlap, so it costs nothing for calls that arrive in order.
        """
        known: set[str] = set()
        span = (CALLS.name, earliest - TIME_SLACK, latest + TIME_SLACK)
        if not ids or not catalog.overlapping(self.db, *span):
            return known
        wanted = pa.array(ids, pa.string())
        with self._files.locked():
            for file in catalog.overlapping(self.db, *span):
                if (frame := self._files.read(file, ["id"])) is None:
                    self._files.set_aside(file)
                else:
                    known.update(frame["id"].filter(pc.is_in(frame["id"], wanted)).to_pylist())
        return known

    def maintain(self, now: float) -> bool:
        """A bounded round of retention, checking and compaction. True if another round has work to do.

        Call it after each commit, and every few seconds besides. It logs disk trouble and carries on.
        """
        deadline = time.monotonic() + MAINTENANCE_SECONDS
        try:
            with self._files.locked():
                self._expire(now - self._retention)
                self._files.sweep(time.time() - GRACE_SECONDS)
                if time.monotonic() - self._checked_at >= CHECK_EVERY:
                    self._checked_at = time.monotonic()
                    self._check()
                self._files.publish()
                while chosen := compaction.choose(catalog.live(self.db), now):
                    compaction.merge(self._files, chosen)
                    if time.monotonic() > deadline:
                        return True
        except DISK_TROUBLE as error:
            log.warning("Could not tidy %s: %s", self.layout.root, error)
        return False

    def _record(
        self, frames: Mapping[str, pa.Table], change: Callable[[sqlite3.Connection], None] | None
    ) -> None:
        # The monitor may not have heard yet of a purge made since the last commit.
        news = actions.since(self.db, self._last_action)
        purges = [action for action in news if action.action == purge.ACTION]
        staged = []
        for name, frame in frames.items():
            table = TABLES[name]
            for action in purges:
                frame = purge.Selection.of(action).keep(table, table.conform(frame))
            staged += self._files.stage(table, frame)
        with state.transaction(self.db):
            if change:
                change(self.db)
            for action in purges:
                purge.purge_state(self.db, action)
            catalog.record(self.db, staged)
        self._last_action = news[-1].id if news else self._last_action

    def _expire(self, before: float) -> None:
        if expired := catalog.expired(self.db, before):
            # At once, and before anything is written: on a full disk, this is what makes room.
            for file in expired:
                (self.layout.tables / file.path).unlink(missing_ok=True)
            with state.transaction(self.db):
                catalog.remove(self.db, expired)
            for folder in {file.folder for file in expired}:
                with suppress(OSError):  # unless other files remain
                    (self.layout.tables / folder).rmdir()
        incidents.expire(self.db, before)
        probes.expire(self.db, before)
        for path in (*self.layout.damaged.glob("*/*/*"), *self.layout.snapshots.glob("*")):
            with suppress(FileNotFoundError):  # a backup clears away its own folder
                if path.stat().st_mtime < before:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _check(self) -> None:
        """Checks the size of every file, and the content of the next one in turn."""
        self._files.check(catalog.live(self.db), deeply=False)
        files = catalog.live(self.db)
        if files:
            turn = next((file for file in files if file.path > self._last_read), files[0])
            self._last_read = turn.path
            self._files.check([turn], deeply=True)
        self._files.bring_views_up_to_date()
        with state.transaction(self.db):
            for table in TABLES:
                sizes = [file.bytes for file in files if file.table == table]
                counters.set_gauge(self.db, BYTES_GAUGE, sum(sizes), table)
                counters.set_gauge(self.db, FILES_GAUGE, len(sizes), table)
            counters.set_gauge(self.db, BYTES_GAUGE, self.layout.state.stat().st_size, "state")

    def _failure(self, error: Exception) -> StoreError:
        return StoreError(f"Cannot write to {self.layout.root}: {error}")
