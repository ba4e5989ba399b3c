"""The list of Parquet files, kept in SQLite so that it changes in the same transaction as other state."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from toolpulse.store.views import changes


class DataFile(NamedTuple):
    path: str  # table/day/name
    rows: int
    bytes: int
    weight: int  # bytes in memory
    earliest: float
    latest: float
    stored_at: float
    shown_at: float | None = None
    hidden_at: float | None = None

    @property
    def table(self) -> str:
        return self.path.partition("/")[0]

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def record(db: sqlite3.Connection, files: Iterable[DataFile]) -> None:
    for file in files:
        db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", file)
        changes.mark(db, "files")


def remove(db: sqlite3.Connection, files: Iterable[DataFile]) -> None:
    for file in files:
        db.execute("DELETE FROM files WHERE path = ?", (file.path,))
        changes.mark(db, "files")


def everything(db: sqlite3.Connection) -> list[DataFile]:
    return _select(db, "TRUE")


def live(db: sqlite3.Connection) -> list[DataFile]:
    return _select(db, "hidden_at IS NULL")


def is_live(db: sqlite3.Connection, file: DataFile) -> bool:
    return bool(_select(db, "hidden_at IS NULL AND path = ?", file.path))


def overlapping(db: sqlite3.Connection, table: str, earliest: float, latest: float) -> list[DataFile]:
    condition = "hidden_at IS NULL AND path GLOB ? AND latest >= ? AND earliest <= ?"
    return _select(db, condition, f"{table}/*", earliest, latest)


def expired(db: sqlite3.Connection, before: float) -> list[DataFile]:
    return _select(db, "hidden_at IS NULL AND max(latest, stored_at) < ?", before)


def hidden(db: sqlite3.Connection, before: float) -> list[DataFile]:
    return _select(db, "hidden_at <= ?", before)


def show_for_good(db: sqlite3.Connection, before: float) -> None:
    """Once what they replaced is gone, files count for every reader, whatever its clock says."""
    if db.execute("UPDATE files SET shown_at = NULL WHERE shown_at <= ?", (before,)).rowcount:
        changes.mark(db, "files")


def _select(db: sqlite3.Connection, condition: str, *values: object) -> list[DataFile]:
    rows = db.execute(f"SELECT * FROM files WHERE {condition} ORDER BY path", values)
    return [DataFile(*row) for row in rows]
