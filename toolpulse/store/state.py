"""The SQLite file of mutable state, which any process may open beside the monitor."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Final

from toolpulse.errors import ToolPulseError
from toolpulse.store.layout import OWNER_ONLY_FILE, OWNER_ONLY_FOLDER, Layout
from toolpulse.store.locks import files_lock, writer_lock
from toolpulse.store.migrations import MIGRATIONS

BUSY_TIMEOUT_SECONDS: Final = 30
LOG_LIMIT_BYTES: Final = 64 * 2**20
SCHEMA_FOLDER: Final = Path(__file__).with_name("schema")
# A checkpoint of this name stands from an upgrade's commit until its files are in place.
_UNFINISHED: Final = "upgrade"


def format_version() -> int:
    return len(MIGRATIONS) + 1


def connect(data_dir: Path) -> sqlite3.Connection:
    """Opens the folder's state, creating or upgrading it as needed. Outside `transaction`, it autocommits."""
    layout = Layout(data_dir)
    try:
        # Closing any other descriptor of an open database would drop this process's SQLite locks.
        if not layout.exists:
            _create(layout)
        db = sqlite3.connect(
            layout.state, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            _prepare(db, layout)
        except BaseException:
            db.close()
            raise
    except (OSError, sqlite3.OperationalError) as error:
        raise ToolPulseError(f"Cannot use {layout.root} as the data folder: {error}") from error
    except sqlite3.DatabaseError as error:
        raise ToolPulseError(
            f"{layout.state} is damaged ({error}). Restore a backup, or move that file away to keep the "
            "stored calls and learn the baselines again."
        ) from error
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """All or nothing. Inside another transaction it is a savepoint."""
    nested = db.in_transaction
    db.execute("SAVEPOINT nested" if nested else "BEGIN IMMEDIATE")
    try:
        yield db
        db.execute("RELEASE nested" if nested else "COMMIT")
    except BaseException:
        if db.in_transaction:  # SQLite rolls back by itself on a full disk
            for statement in ("ROLLBACK TO nested", "RELEASE nested") if nested else ("ROLLBACK",):
                db.execute(statement)
        raise


def copy_state(db: sqlite3.Connection, target: Path) -> None:
    """Writes a consistent copy, without holding up writers."""
    db.execute("VACUUM INTO ?", (str(target),))
    target.chmod(OWNER_ONLY_FILE)


def refuse_newer(version: int, what: Path) -> None:
    if version > format_version():
        raise ToolPulseError(
            f"{what} has format {version}, from a newer ToolPulse; this one reads up to format "
            f"{format_version()}. Upgrade ToolPulse."
        )


def _create(layout: Layout) -> None:
    layout.root.mkdir(mode=OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
    # A mounted volume may belong to someone else, so the folders that hold data are closed too.
    with suppress(PermissionError):
        layout.root.chmod(OWNER_ONLY_FOLDER)
    with files_lock(layout):
        if not layout.exists:
            layout.state.touch(mode=OWNER_ONLY_FILE)


def _prepare(db: sqlite3.Connection, layout: Layout) -> None:
    refuse_newer(_version(db), layout.root)
    db.execute("PRAGMA secure_delete = ON")
    db.execute("PRAGMA synchronous = FULL")  # the spool is released on the strength of a commit
    db.execute("PRAGMA foreign_keys = ON")
    db.execute(f"PRAGMA journal_size_limit = {LOG_LIMIT_BYTES}")
    logged = db.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
    if not logged or _version(db) < format_version() or _unapplied(db) or _is_unfinished(db):
        with files_lock(layout):
            db.execute("PRAGMA journal_mode = WAL")
            with ExitStack() as held:
                if 0 < _version(db) < format_version():  # a monitor of the old release would go on writing
                    held.enter_context(writer_lock(layout, "Stop it, so that the folder can be upgraded."))
                _upgrade(db, layout)
            if _is_unfinished(db):
                _finish_upgrade(db, layout)


def _upgrade(db: sqlite3.Connection, layout: Layout) -> None:
    version = _version(db)
    if 0 < version < format_version():
        layout.snapshots.mkdir(mode=OWNER_ONLY_FOLDER, exist_ok=True)
        copy_state(db, layout.snapshots / f"state-format-{version}-{time.time_ns()}.sqlite")
    with transaction(db):
        db.execute("CREATE TABLE IF NOT EXISTS schema_files (name TEXT PRIMARY KEY)")
        for file in _unapplied(db):
            for statement in _statements(file.read_text(encoding="utf-8")):
                db.execute(statement)
            db.execute("INSERT INTO schema_files VALUES (?)", (file.name,))
        for steps in MIGRATIONS[max(version, 1) - 1 :]:
            for step in steps:
                step(db, layout)
        if 0 < version < format_version():
            db.execute("INSERT OR IGNORE INTO checkpoints VALUES (?, '', x'')", (_UNFINISHED,))
        db.execute(f"PRAGMA user_version = {format_version()}")


def _is_unfinished(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM checkpoints WHERE namespace = ?", (_UNFINISHED,)).fetchone())


def _finish_upgrade(db: sqlite3.Connection, layout: Layout) -> None:
    """Leaves no copy of what the upgrade replaced: in Parquet, in the published rows or in the log."""
    from toolpulse.store.parquet.files import Files  # slow to load, and it imports this module
    from toolpulse.store.views.published import publish

    files = Files(db, layout)
    files.recover()
    files.sweep(time.time())
    publish(db, layout, everything=True)
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    db.execute("DELETE FROM checkpoints WHERE namespace = ?", (_UNFINISHED,))


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _unapplied(db: sqlite3.Connection) -> list[Path]:
    applied = {name for (name,) in db.execute("SELECT name FROM schema_files")} if _version(db) else set()
    return [file for file in sorted(SCHEMA_FOLDER.glob("*.sql")) if file.name not in applied]


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit the transaction around it."""
    statement = ""
    for piece in script.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
