"""The tables of what has been read. Changes gather in memory, and are written in one short transaction."""

import hashlib
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from typing import Final, NamedTuple

import msgspec

from toolpulse.decode.transcripts.dialect import State
from toolpulse.health.reading.error_classes import Classification
from toolpulse.store.state import SCHEMA_FOLDER, transaction

HASH_BYTES: Final = 8


class ModelCounts(msgspec.Struct, omit_defaults=True):
    """What one model did in one run."""

    turns: int = 0
    calls: int = 0
    changes: int = 0
    calls_as_text: int = 0
    errors: dict[str, int] = {}


class AgentRun(msgspec.Struct):
    id: int
    agent: str
    session: str
    cwd: str | None
    time: float = 0.0  # of its latest event
    failed_at: float = 0.0
    models: dict[str, ModelCounts] = {}


class Cursor(msgspec.Struct):
    position: int
    guard: int
    extent: str
    state: State


class FileState(NamedTuple):
    stamp: str
    modified: float
    problem: str | None
    is_transcript: bool


def temporary_database() -> sqlite3.Connection:
    """On disk, so that memory stays flat: owner-only, and unlinked as soon as it is opened."""
    db = sqlite3.connect("", isolation_level=None)
    db.executescript((SCHEMA_FOLDER / "health.sql").read_text(encoding="utf-8"))
    return db


def number_of(text: str) -> int:
    hashed = hashlib.blake2b(text.encode(errors="replace"), digest_size=HASH_BYTES)
    return int.from_bytes(hashed.digest(), signed=True)


class HealthTables:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        rows = db.execute("SELECT path, stamp, modified, problem, is_transcript FROM health_files")
        self.files = {os.fsdecode(path): FileState(*rest) for path, *rest in rows}
        self._marks: dict[int, int] = {}
        self._runs: dict[int, tuple[str, AgentRun]] = {}
        self._errors: list[tuple[object, ...]] = []
        self._cursors: list[tuple[bytes, str, int, str]] = []
        self._files: list[tuple[object, ...]] = []

    @property
    def unwritten(self) -> int:
        return len(self._marks) + len(self._cursors) + len(self._files)

    def is_new(self, mark: str, run: int) -> bool:
        """True the first time that it is asked about a mark."""
        number = number_of(mark)
        if number in self._marks:
            return False
        if self.db.execute("SELECT 1 FROM health_marks WHERE mark = ?", (number,)).fetchone():
            return False
        self._marks[number] = run
        return True

    def run(self, blank: AgentRun, path: str) -> AgentRun:
        """The run to add to, until the next `write`."""
        if blank.id not in self._runs:
            row = self.db.execute("SELECT run FROM health_runs WHERE id = ?", (blank.id,)).fetchone()
            self._runs[blank.id] = (path, msgspec.json.decode(row[0], type=AgentRun) if row else blank)
        return self._runs[blank.id][1]

    def add_error(
        self,
        run: int,
        time: float,
        classified: Classification,
        tool: str | None,
        model: str,
        call: str | None,
    ) -> None:
        error_class, cause, message, path, topic = classified
        self._errors.append((run, time, error_class, cause, tool, model, message, path, topic, call))

    def cursors(self, path: str) -> dict[str, Cursor]:
        rows = self.db.execute("SELECT part, cursor FROM health_cursors WHERE path = ?", (os.fsencode(path),))
        return {part: msgspec.json.decode(cursor, type=Cursor) for part, cursor in rows}

    def set_cursor(self, path: str, part: str, cursor: Cursor, bad_lines: int) -> None:
        self._cursors.append((os.fsencode(path), part, bad_lines, _json(cursor)))

    def set_file(self, path: str, state: FileState) -> None:
        self.files[path] = state
        self._files.append((os.fsencode(path), *state))

    def write(self) -> None:
        runs = [
            (run.id, os.fsencode(path), run.time, _json(run))
            for path, run in self._runs.values()
            if run.models
        ]
        with transaction(self.db) as db:
            db.executemany("INSERT OR IGNORE INTO health_marks VALUES (?, ?)", self._marks.items())
            db.executemany("INSERT OR REPLACE INTO health_runs VALUES (?, ?, ?, ?)", runs)
            db.executemany("INSERT INTO health_errors VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", self._errors)
            db.executemany("INSERT OR REPLACE INTO health_cursors VALUES (?, ?, ?, ?)", self._cursors)
            db.executemany("INSERT OR REPLACE INTO health_files VALUES (?, ?, ?, ?, ?)", self._files)
        for gathered in (self._marks, self._runs, self._errors, self._cursors, self._files):
            gathered.clear()

    def forget_files(self, paths: Collection[str]) -> None:
        """Their runs stay, since agents archive and delete transcripts of their own accord."""
        with transaction(self.db) as db:
            for table in ("health_files", "health_cursors"):
                db.executemany(f"DELETE FROM {table} WHERE path = ?", [(os.fsencode(p),) for p in paths])
        for path in paths:
            del self.files[path]

    def expire(self, roots: Iterable[str], before: float) -> bool:
        """Drops runs outside the roots, and old runs whose files are gone. True if there were any."""
        inside = tuple(f"{root.rstrip('/')}/" for root in roots)
        doomed = [
            run
            for run, name, time in self.db.execute("SELECT id, path, time FROM health_runs")
            if (path := os.fsdecode(name)) not in self.files
            and (time < before or not f"{path}/".startswith(inside))
        ]
        if doomed:
            with transaction(self.db) as db:
                for table, column in (("runs", "id"), ("marks", "run"), ("errors", "run")):
                    listed = "SELECT value FROM json_each(?)"
                    db.execute(f"DELETE FROM health_{table} WHERE {column} IN ({listed})", (_json(doomed),))
        return bool(doomed)

    def all_runs(self) -> Iterator[tuple[str, AgentRun]]:
        decode = msgspec.json.Decoder(AgentRun).decode
        rows = self.db.execute("SELECT path, run FROM health_runs ORDER BY time, path, id")
        return ((os.fsdecode(path), decode(run)) for path, run in rows)

    def bad_lines(self) -> dict[str, int]:
        query = "SELECT path, sum(bad_lines) FROM health_cursors WHERE bad_lines > 0 GROUP BY path"
        return {os.fsdecode(path): count for path, count in self.db.execute(query)}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
