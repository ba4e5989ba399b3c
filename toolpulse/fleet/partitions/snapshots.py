"""A partition's data folder as files in the storage.

    N/tables/…          its Parquet files
    N/memory/ID         the `checkpoints` table, which holds the baselines: a base, and all changes since
    N/heads/NUMBER-ID   every other table, as a SQLite file that also names its base and changes

A head is written last, so each one is whole. The views of other nodes need only the head and the tables.
"""

import logging
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

import msgspec
import zstandard

from toolpulse.errors import ToolPulseError
from toolpulse.fleet.partitions.storage import Storage
from toolpulse.store import state
from toolpulse.store.layout import OWNER_ONLY_FOLDER, Layout
from toolpulse.store.parquet import catalog

# The changes are written whole each time. A new base is due once they have cost this many times its size.
REBASE_AFTER: Final = 10

_Row = tuple[str, str, bytes | None]  # None deletes
_TRACK_CHANGES: Final = "".join(
    [
        "CREATE TEMP TABLE changed (namespace, key, PRIMARY KEY (namespace, key));",
        *(
            f"""CREATE TEMP TRIGGER on_{event} AFTER {event} ON main.checkpoints BEGIN
                INSERT INTO changed VALUES ({row}.namespace, {row}.key) ON CONFLICT DO NOTHING;
                UPDATE tally SET changes = changes + 1; END;"""
            for event, row in (("INSERT", "new"), ("UPDATE", "new"), ("DELETE", "old"))
        ),
        "CREATE TEMP TABLE tally AS SELECT 0 AS changes;",
    ]
)
# What a head holds of a table, where that is not all of it.
_KEPT: Final = {"checkpoints": "FALSE", "unpublished": "FALSE", "files": "hidden_at IS NULL"} | {
    "gauges": "name <> 'heartbeat'"
}

log = logging.getLogger(__name__)


def table_name(partition: int, path: str) -> str:
    return f"{partition}/tables/{path}"


def newest_head(storage: Storage, partition: int) -> str | None:
    """For when the lease names none, because NATS has lost its data."""
    return max(storage.list(f"{partition}/heads"), default=None)


def open_head(storage: Storage, head: str) -> sqlite3.Connection:
    """In today's format, perhaps without its checkpoints."""
    db = _load_head(storage, head)
    return db if _format(db) == state.format_version() else _upgraded(_with_checkpoints(storage, db))


def open_whole(storage: Storage, head: str) -> sqlite3.Connection:
    """In today's format, with its checkpoints."""
    db = _with_checkpoints(storage, _load_head(storage, head))
    return db if _format(db) == state.format_version() else _upgraded(db)


def is_import(head: str) -> bool:
    """Whether no monitor has worked on it yet."""
    return _number(head) == 0


def restore(storage: Storage, partition: int, head: str, folder: Path) -> set[str]:
    """Makes a data folder in the head's own format, which opening it upgrades. Returns its Parquet paths."""
    layout = Layout(folder)
    layout.root.mkdir(OWNER_ONLY_FOLDER, parents=True)
    source = _with_checkpoints(storage, _load_head(storage, head))
    with closing(source), closing(sqlite3.connect(layout.state)) as db:
        source.backup(db)
        files = catalog.live(db)
    for file in files:
        (layout.tables / file.folder).mkdir(parents=True, exist_ok=True)
        try:
            storage.link(table_name(partition, file.path), layout.tables / file.path)
        except FileNotFoundError:  # the store counts it, and goes on without
            log.warning("%s has lost %s.", storage, table_name(partition, file.path))
    return {file.path for file in files}


class Snapshots:
    """Writes heads of the folder that `db` belongs to. Only that connection may change its checkpoints."""

    def __init__(
        self, storage: Storage, partition: int, db: sqlite3.Connection, folder: Path, head: str | None
    ) -> None:
        self.head = head
        self.uploaded: set[str] = set()  # paths of Parquet files
        self._storage, self._partition, self._db, self._layout = storage, partition, db, Layout(folder)
        self._memory: list[str] = []
        self._base_bytes = self._changes_bytes = self._changes = 0
        self._image = b""
        db.executescript(_TRACK_CHANGES)

    @property
    def needed(self) -> set[str]:
        """The names that the latest head is made of."""
        tables = (table_name(self._partition, path) for path in self.uploaded)
        return {*filter(None, [self.head]), *self._memory, *tables}

    def write(self, *, is_import: bool = False) -> str:
        """The head of the folder as it is now, which is the same as before if nothing has changed."""
        self._write_memory()
        paths = {file.path for file in catalog.live(self._db)}
        for path in paths - self.uploaded:
            self._storage.upload(table_name(self._partition, path), self._layout.tables / path)
        self.uploaded = paths
        if (image := self._without_memory()) != self._image or not self.head:
            number = 0 if is_import else _number(self.head) + 1 if self.head else 1
            head = f"{self._partition}/heads/{number:012d}-{uuid.uuid4().hex}"
            self._storage.write(head, _compressed(image))
            self.head, self._image = head, image
        return self.head

    def rebase(self) -> None:
        """The next head keeps nothing of the earlier memory, which may hold what was purged."""
        self._memory = []

    def _write_memory(self) -> None:
        db = self._db
        [changes] = db.execute("SELECT changes FROM tally").fetchone()
        if self._memory and changes == self._changes:
            return
        is_base = not self._memory or self._changes_bytes > self._base_bytes * REBASE_AFTER
        source = "checkpoints" if is_base else "changed LEFT JOIN checkpoints USING (namespace, key)"
        rows = db.execute(f"SELECT namespace, key, value FROM {source}").fetchall()
        name, content = (
            f"{self._partition}/memory/{uuid.uuid4().hex}",
            _compressed(msgspec.msgpack.encode(rows)),
        )
        self._storage.write(name, content)
        self._changes = changes
        if is_base:
            db.execute("DELETE FROM changed")
            self._memory, self._base_bytes, self._changes_bytes = [name], len(content), 0
        else:
            self._memory, self._changes_bytes = [self._memory[0], name], self._changes_bytes + len(content)

    def _without_memory(self) -> bytes:
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
            copy.execute("ATTACH ? AS source", (str(self._layout.state),))
            copy.execute("BEGIN")
            listing = "SELECT type, name, sql FROM source.sqlite_schema WHERE sql NOT NULL ORDER BY type DESC"
            parts = copy.execute(listing).fetchall()
            for _, name, definition in parts:
                if not name.startswith("sqlite_"):
                    copy.execute(definition)
            copied = [name for kind, name, _ in parts if kind == "table"]
            for name in sorted(copied, key=lambda name: name.startswith("sqlite_")):
                copy.execute(f"DELETE FROM main.{name}")  # sqlite_sequence has filled by itself
                copy.execute(
                    f"INSERT INTO main.{name} SELECT * FROM source.{name} WHERE {_KEPT.get(name, 1)}"
                )
            copy.execute("UPDATE main.files SET shown_at = NULL")
            copy.execute("CREATE TABLE memory (name TEXT)")
            copy.executemany("INSERT INTO memory VALUES (?)", [(name,) for name in self._memory])
            copy.execute(f"PRAGMA user_version = {state.format_version()}")
            copy.execute("COMMIT")
            return copy.serialize()


def _load_head(storage: Storage, head: str) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.deserialize(_read(storage, head))
    state.refuse_newer(_format(db), Path(head))
    return db


def _format(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _with_checkpoints(storage: Storage, db: sqlite3.Connection) -> sqlite3.Connection:
    for (name,) in db.execute("SELECT name FROM memory ORDER BY rowid").fetchall():
        rows = msgspec.msgpack.decode(_read(storage, name), type=list[_Row])
        db.executemany("DELETE FROM checkpoints WHERE namespace = ? AND key = ?", (row[:2] for row in rows))
        db.executemany(
            "INSERT INTO checkpoints (namespace, key, value) VALUES (?, ?, ?)",
            (row for row in rows if row[2] is not None),
        )
    db.execute("DROP TABLE memory")
    return db


def _upgraded(old: sqlite3.Connection) -> sqlite3.Connection:
    """A copy for reading. It lists the same Parquet files, since only their owner may change those."""
    new = sqlite3.connect(":memory:", isolation_level=None)
    with closing(old), TemporaryDirectory() as folder:
        files, layout = catalog.live(old), Layout(Path(folder))
        old.execute("DELETE FROM files")
        state.copy_state(old, layout.state)
        with closing(state.connect(layout.root)) as db:
            db.backup(new)
    new.execute("DELETE FROM files")
    catalog.record(new, files)
    return new


def _number(head: str) -> int:
    return int(head.rpartition("/")[2].partition("-")[0])


def _compressed(content: bytes) -> bytes:
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(content)


def _read(storage: Storage, name: str) -> bytes:
    try:
        return zstandard.decompress(storage.read(name))
    except zstandard.ZstdError as error:
        raise ToolPulseError(f"{name} in {storage} is damaged ({error})") from None
