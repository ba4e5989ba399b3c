"""Adds, replaces and removes Parquet files, so that neither a crash nor a reader catches one half done."""

import logging
import math
import sqlite3
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Final

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from toolpulse.calls import DAY
from toolpulse.store.layout import OWNER_ONLY_FOLDER, Layout, sync
from toolpulse.store.locks import files_lock
from toolpulse.store.parquet import catalog
from toolpulse.store.parquet.catalog import DataFile
from toolpulse.store.parquet.tables import MICROSECONDS, TABLES, TEXT, Table
from toolpulse.store.sqlite import counters
from toolpulse.store.state import transaction
from toolpulse.store.views import changes, database
from toolpulse.store.views.published import publish

ROW_GROUP_ROWS: Final = 50_000
SMALL_DAY_ROWS: Final = 200_000  # up to which the days of a long recording share a file
NEVER_SHOWN: Final = 0.0  # as `hidden_at`, this has the next sweep delete the file
REPLACES: Final = b"toolpulse.replaces"  # in a file's metadata, for when the catalog is lost
DAMAGED_COUNTER: Final = "store_damaged_files"

log = logging.getLogger(__name__)


class Files:
    """Every method but `read` must be called inside `locked`."""

    def __init__(self, db: sqlite3.Connection, layout: Layout) -> None:
        self.db = db
        self.layout = layout

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Takes the lock, and finishes whatever its last holder left undone."""
        with files_lock(self.layout):
            self.recover()
            yield

    def recover(self) -> None:
        for folder in (self.layout.staging, self.layout.tables):
            folder.mkdir(mode=OWNER_ONLY_FOLDER, exist_ok=True)
        self.settle()

    def stage(self, table: Table, frame: pa.Table) -> list[DataFile]:
        """Writes the frame out of the views' sight, in a file for each day or each run of small past days."""
        frame = table.conform(frame, keep_dictionaries=True)
        if frame[table.time].null_count:
            raise ValueError(f"Every row of {table.name} needs its {table.time}")
        now = time.time()
        days = frame[table.time].cast(pa.int64()).to_numpy() // int(DAY * MICROSECONDS)
        firsts = _first_days(days, now // DAY)
        if len(firsts) == 1:  # a filter would copy it
            return [self._write(table, frame, now)]
        runs = np.searchsorted(firsts, days, "right")
        return [self._write(table, frame.filter(runs == run + 1), now) for run in range(len(firsts))]

    def settle(self) -> None:
        """Moves staged files that the catalog records into place, and discards the rest."""
        staged = list(self.layout.staging.iterdir())
        recorded = {file.name: file for file in catalog.everything(self.db)} if staged else {}
        for path in staged:
            if path.name in recorded:
                target = self.layout.tables / recorded[path.name].path
                target.parent.mkdir(mode=OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
                path.replace(target)
            else:
                path.unlink()

    def publish(self) -> None:
        publish(self.db, self.layout)

    def read(self, file: DataFile, columns: list[str] | None = None) -> pa.Table | None:
        """None if the file is missing or damaged. Trouble that may pass, such as permissions, is raised."""
        try:
            with pq.ParquetFile(self.layout.tables / file.path, page_checksum_verification=True) as reader:
                return reader.read(columns, use_threads=False)
        except (FileNotFoundError, pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeDecodeError):
            return None
        except OSError as error:
            if error.errno is not None:  # Arrow reports bad content as an OSError without a number
                raise
            return None

    def replace(self, old: Sequence[DataFile], frame: pa.Table | None) -> list[DataFile]:
        """Swaps files of one table and day for one that holds `frame`, or for nothing."""
        new = []
        if frame is not None and frame.num_rows:
            frame = frame.replace_schema_metadata({REPLACES: " ".join(file.name for file in old)})
            new = [self._write(TABLES[old[0].table], frame, max(file.stored_at for file in old))]
            with transaction(self.db):
                catalog.record(self.db, [new[0]._replace(hidden_at=NEVER_SHOWN)])
            self.settle()
            sync(self.layout.tables / new[0].folder)
        now = time.time()  # only once the new file is in place: the views rely on that
        with transaction(self.db):
            catalog.record(self.db, (file._replace(shown_at=now) for file in new))
            catalog.record(self.db, (file._replace(hidden_at=now) for file in old))
        self.publish()
        return new

    def sweep(self, before: float) -> None:
        """Deletes the files that were hidden before a time."""
        if not (hidden := catalog.hidden(self.db, before)):
            return
        with transaction(self.db):
            catalog.show_for_good(self.db, before)
            catalog.record(self.db, (file._replace(hidden_at=NEVER_SHOWN) for file in hidden))
        self.publish()
        for file in hidden:
            (self.layout.tables / file.path).unlink(missing_ok=True)
        for folder in {file.folder for file in hidden}:
            with suppress(FileNotFoundError):
                sync(self.layout.tables / folder)  # or a power cut could bring back an unlisted file
        with transaction(self.db):
            catalog.remove(self.db, hidden)
        self.publish()

    def set_aside(self, file: DataFile) -> None:
        """One unreadable file would otherwise fail every query of its table."""
        source, target = self.layout.tables / file.path, self.layout.damaged / file.path
        if source.exists():
            self.layout.damaged.mkdir(mode=OWNER_ONLY_FOLDER, exist_ok=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            target.touch()  # its retention counts from now
            log.warning("%s is damaged, so its rows are left out. It is now %s.", source, target)
        else:
            log.warning("%s has gone missing, with %d rows.", source, file.rows)
        with transaction(self.db):
            catalog.remove(self.db, [file])
            counters.add(self.db, DAMAGED_COUNTER, label=file.table)
        self.publish()

    def check(self, files: Sequence[DataFile], *, deeply: bool) -> int:
        """Sets aside those that are damaged, going by their size or by all their content. Says how many."""
        damaged = [file for file in files if not self._is_whole(file, deeply)]
        for file in damaged:
            self.set_aside(file)
        return len(damaged)

    def adopt_strays(self) -> None:
        """Takes in files that the catalog lacks, as when `state.sqlite` was lost."""
        known = {file.path for file in catalog.everything(self.db)}
        strays: list[DataFile] = []
        replaced: set[str] = set()
        for table in TABLES.values():
            for path in (self.layout.tables / table.name).glob("*/*.parquet"):
                relative = path.relative_to(self.layout.tables).as_posix()
                if relative in known or path == database.seed(self.layout, table):
                    continue
                frame = self.read(unknown := DataFile(relative, 0, 0, 0, 0, 0, 0))
                if frame is None or not frame.num_rows or table.time not in frame.column_names:
                    self.set_aside(unknown)
                    continue
                replaced.update((frame.schema.metadata or {}).get(REPLACES, b"").decode().split())
                strays.append(_describe(table, frame, relative, path.stat().st_size, path.stat().st_mtime))
        if strays:
            with transaction(self.db):
                catalog.record(self.db, strays)
                catalog.record(
                    self.db, (f._replace(hidden_at=NEVER_SHOWN) for f in strays if f.name in replaced)
                )

    def are_published(self) -> bool:
        """Whether the views show all that is committed. Needs no lock."""
        return database.are_current(self.layout) and not changes.pending(self.db)

    def bring_views_up_to_date(self, *, rebuild: bool = False) -> None:
        if rebuild or not database.are_current(self.layout):
            self.adopt_strays()
            self.check(catalog.live(self.db), deeply=False)
            try:
                database.rebuild(self.db, self.layout)
            except database.UnreadableError:
                self.check(catalog.live(self.db), deeply=True)
                self.sweep(time.time())
                self.settle()
                database.rebuild(self.db, self.layout)
        self.publish()

    def _is_whole(self, file: DataFile, deeply: bool) -> bool:
        path = self.layout.tables / file.path
        if not path.exists() or path.stat().st_size != file.bytes:
            return False
        return not deeply or self.read(file) is not None

    def _write(self, table: Table, frame: pa.Table, stored_at: float) -> DataFile:
        staged = self.layout.staging / f"{uuid.uuid4().hex}.parquet"
        schema, weight = table.schema.with_metadata(frame.schema.metadata or {}), 0
        ranged = [name for name in schema.names if name not in table.scattered]
        options = {"compression": "zstd", "write_page_checksum": True, "write_statistics": ranged}
        with pq.ParquetWriter(staged, schema, **options) as writer:
            # Dictionaries are spelled out a row group at a time, since that takes several times the memory.
            for start in range(0, len(frame := _sorted(table, frame)), ROW_GROUP_ROWS):
                writer.write_table(rows := table.conform(frame.slice(start, ROW_GROUP_ROWS)))
                weight += rows.nbytes
        sync(staged)
        sync(self.layout.staging)
        day = datetime.fromtimestamp(pc.min(frame[table.time]).value // MICROSECONDS, UTC).date()
        path = f"{table.name}/{day}/{staged.name}"
        return _describe(table, frame, path, staged.stat().st_size, stored_at)._replace(weight=weight)


def _sorted(table: Table, frame: pa.Table) -> pa.Table:
    """So that a query for one tool skips the row groups of all the others."""
    in_order = pc.less_equal(frame[table.time][:-1], frame[table.time][1:])
    if table.has_tool:
        tools = frame["tool"].cast(TEXT)
        before, after = tools[:-1], tools[1:]
        in_order = pc.if_else(pc.equal(before, after), in_order, pc.less(before, after))
    if pc.all(in_order, skip_nulls=False).as_py():  # as the outcomes of a commit are
        return frame
    order = ["tool"] * table.has_tool + [table.time]
    return table.conform(frame).sort_by([(column, "ascending") for column in order])


def _first_days(days: npt.NDArray[np.int64], today: float) -> list[int]:
    """The day with which each file begins. Past days expire together, as they were stored together."""
    distinct, sizes = (each.to_numpy() for each in pc.value_counts(days).sort(by="values").flatten())
    firsts, rows = [], math.inf
    for day, size in zip(distinct.tolist(), sizes.tolist(), strict=True):
        rows += size
        if rows > SMALL_DAY_ROWS or day >= today or len(distinct) <= 2:  # as live traffic has at midnight
            firsts.append(day)
            rows = size
    return firsts


def _describe(table: Table, frame: pa.Table, path: str, size: int, stored_at: float) -> DataFile:
    earliest, latest = (bound.value / MICROSECONDS for bound in pc.min_max(frame[table.time]).values())
    return DataFile(path, frame.num_rows, size, frame.nbytes, earliest, latest + table.span, stored_at)
