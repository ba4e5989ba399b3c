"""A node's own data folder, filled with the whole fleet's state so that commands and pages work unchanged."""

import logging
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.fleet import probing
from toolpulse.fleet.jetstream.leases import LeaseEntry
from toolpulse.fleet.partitions import snapshots
from toolpulse.fleet.partitions.storage import Storage
from toolpulse.fleet.view import merging, requests
from toolpulse.fleet.view.merging import Row
from toolpulse.monitor import checkpoint
from toolpulse.store import purge, state
from toolpulse.store.layout import OWNER_ONLY_FOLDER, Layout
from toolpulse.store.locks import writer_lock
from toolpulse.store.parquet import catalog
from toolpulse.store.parquet.catalog import DataFile
from toolpulse.store.parquet.files import Files
from toolpulse.store.sqlite import actions, checkpoints, counters, fleet
from toolpulse.store.sqlite.actions import Action
from toolpulse.store.store import CHECK_EVERY, GRACE_SECONDS

log = logging.getLogger(__name__)


class FleetState(NamedTuple):
    """What the node last saw in NATS. An entry whose lease has run out has no holder."""

    seen_at: float
    nodes: int
    entries: Sequence[LeaseEntry]
    mine: frozenset[int] = frozenset()


@dataclass
class _Part:
    """One partition's head."""

    head: str | None = None
    rows: dict[str, list[Row]] = field(default_factory=dict)
    files: list[DataFile] = field(default_factory=list)
    actions: dict[requests.Identity, Action] = field(default_factory=dict)
    stored_until: float = 0.0
    moved_at: float = 0.0  # when `stored_until` last rose


class View:
    """A context manager, for one thread. It holds the folder's lock."""

    def __init__(self, settings: Settings, storage: Storage) -> None:
        self.known: frozenset[requests.Identity] | None = None  # the actions in the heads, once they are read
        self.is_filled = False  # its tables have held every partition's rows
        self._layout, self._storage, self._name = Layout(settings.data_dir), storage, settings.fleet.name
        self._parts = [_Part() for _ in range(settings.fleet.partitions)]
        self._files_due = 0.0
        self._lost: set[str] = set()

    def __enter__(self) -> Self:
        with ExitStack() as held:
            self._db = held.enter_context(closing(state.connect(self._layout.root)))
            held.enter_context(writer_lock(self._layout))
            self._claim_folder()
            self._db.execute("PRAGMA synchronous = NORMAL")  # all that it writes can be read again
            self._db.execute("PRAGMA foreign_keys = OFF")  # it fills tables in any order
            self._outdated = merging.shared_tables(self._db)
            self._files = Files(self._db, self._layout)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def refresh(self, fleet_state: FleetState, heard: Sequence[Action]) -> None:
        """A partition that cannot be read stays as it was, and holds up no other once each has been read."""
        try:
            problem = self._read_heads(fleet_state.entries) if fleet_state.seen_at else None
            if self.known is not None:
                self._log_actions(heard)
                if time.monotonic() >= self._files_due:
                    self._follow_files()
                self._follow_tables()
                self.is_filled = True
                with self._files.locked():
                    self._files.sweep(time.time() - GRACE_SECONDS)
                    self._files.bring_views_up_to_date()
                self._note_progress(fleet_state.entries)
            if problem:
                raise problem
        finally:
            self._save_status(fleet_state)

    def _claim_folder(self) -> None:
        marker, root = self._layout.fleet_marker, self._layout.root
        if self._layout.is_view:
            if (name := marker.read_text(encoding="utf-8").strip()) != self._name:
                raise ToolPulseError(f"{root} belongs to the fleet {name}. Choose another --data-dir.")
        elif catalog.everything(self._db) or checkpoints.namespaces(self._db) or actions.last_id(self._db):
            raise ToolPulseError(
                f"{root} holds a single machine's data. Choose another --data-dir, and bring that history "
                f"along with `toolpulse fleet import {root}`."
            )
        else:
            marker.write_text(f"{self._name}\n", encoding="utf-8")

    def _read_heads(self, entries: Sequence[LeaseEntry]) -> ToolPulseError | None:
        problem = None
        for number, (part, entry) in enumerate(zip(self._parts, entries, strict=True)):
            try:
                head = entry.head or part.head or snapshots.newest_head(self._storage, number)
                if head and head != part.head:
                    self._read_head(part, head)
            except ToolPulseError as error:
                problem = error
        if self.known is not None or problem is None:
            self.known = frozenset(identity for part in self._parts for identity in part.actions)
        return problem

    def _read_head(self, part: _Part, head: str) -> None:
        with closing(snapshots.open_head(self._storage, head)) as db:
            rows = {table: merging.rows_of(db, table) for table in merging.shared_tables(db)}
            files, logged = catalog.live(db), actions.since(db)
        self._outdated.update(table for table in rows if rows[table] != part.rows.get(table))
        self._files_due = 0.0 if files != part.files else self._files_due
        part.head, part.rows, part.files = head, rows, files
        part.actions = {requests.identity(action): action for action in logged}

    def _log_actions(self, heard: Sequence[Action]) -> None:
        everywhere = {requests.identity(action): action for action in list(heard)}
        for part in self._parts:
            everywhere |= part.actions
        logged = {requests.identity(action) for action in actions.since(self._db)}
        for identity in sorted(everywhere.keys() - logged):
            if requests.log_once(self._db, action := everywhere[identity]) and action.action == purge.ACTION:
                purge.purge_state(self._db, action)  # of the tables that are this node's own
                self._outdated.update(merging.shared_tables(self._db))

    def _follow_tables(self) -> None:
        # While this node runs the probes, its own schedule is ahead of the head's.
        with ExitStack() as held:
            tables = self._outdated.difference(merging.PROBE_SCHEDULE)
            if probing.TABLES_LOCK.acquire(blocking=False):
                held.callback(probing.TABLES_LOCK.release)
                tables = set(self._outdated)
            with state.transaction(self._db):
                for table in tables:
                    rows = merging.merged(table, [part.rows.get(table, []) for part in self._parts])
                    merging.replace_rows(self._db, table, rows)
                heartbeat = min(part.moved_at for part in self._parts)
                counters.set_gauge(self._db, "heartbeat", heartbeat)
            self._outdated -= tables

    def _follow_files(self) -> None:
        """New files appear and those they replace go in one step, as in a compaction."""
        wanted = {file.path: (number, file) for number, part in enumerate(self._parts) for file in part.files}
        shutil.rmtree(incoming := self._layout.root / "incoming", ignore_errors=True)
        incoming.mkdir(OWNER_ONLY_FOLDER)
        fetched = []
        for path in wanted.keys() - {file.path for file in catalog.live(self._db)}:
            number, file = wanted[path]
            try:  # outside the lock, since it may be a download
                self._storage.link(snapshots.table_name(number, path), incoming / file.name)
                fetched.append(file)
            except FileNotFoundError:
                if path not in self._lost:
                    log.warning("%s has lost %s.", self._storage, snapshots.table_name(number, path))
                self._lost.add(path)
        with self._files.locked():
            for file in fetched:
                (self._layout.tables / file.folder).mkdir(OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
                (incoming / file.name).replace(self._layout.tables / file.path)
            now, gone = time.time(), [file for file in catalog.live(self._db) if file.path not in wanted]
            with state.transaction(self._db):
                catalog.record(self._db, (file._replace(shown_at=now) for file in fetched))
                catalog.record(self._db, (file._replace(hidden_at=now) for file in gone))
        self._files_due = time.monotonic() + CHECK_EVERY  # a query may set aside a file that is back later

    def _note_progress(self, entries: Sequence[LeaseEntry]) -> None:
        for part, entry in zip(self._parts, entries, strict=True):
            if entry.head == part.head and entry.stored_until > part.stored_until:
                part.moved_at = time.time() if part.stored_until else min(entry.stored_until, time.time())
                part.stored_until = entry.stored_until
        applied = 0
        for action in actions.since(self._db):
            concerned = (self._parts[n] for n in requests.partitions_of(action, len(self._parts)))
            if not all(requests.identity(action) in part.actions for part in concerned):
                break
            applied = action.id
        # Where `settle` looks for how far a monitor has followed the log.
        progress = checkpoint.encode({"last_action": applied})
        checkpoints.put(self._db, checkpoint.MONITOR, checkpoint.PIPELINE, progress)

    def _save_status(self, fleet_state: FleetState) -> None:
        partitions = [
            fleet.PartitionStatus(entry.holder, number in fleet_state.mine, part.stored_until)
            for number, (entry, part) in enumerate(zip(fleet_state.entries, self._parts, strict=True))
        ]
        fleet.save(self._db, fleet.FleetStatus(fleet_state.seen_at, fleet_state.nodes, partitions))
