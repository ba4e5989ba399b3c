"""Takes out of a format 1 folder the secrets that its rules of redaction let in.

`survey` works out what is secret. `tables`, `records` and `baselines` then rewrite one kind of data each.
"""

import logging
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from toolpulse.errors import ToolPulseError
from toolpulse.store.layout import Layout

if TYPE_CHECKING:
    from toolpulse.store.migrations.scrub.leaks import Leaks

log = logging.getLogger(__name__)


def scrub_secrets(db: sqlite3.Connection, layout: Layout) -> None:
    if not db.execute("PRAGMA user_version").fetchone()[0]:  # a new folder
        return
    from toolpulse.store.migrations.scrub import survey, tables
    from toolpulse.store.parquet.files import Files

    files = Files(db, layout)
    files.recover()
    files.adopt_strays()
    leaks = survey.find_leaks(files)
    tables.scrub(files, leaks)
    _scrub_state(db, leaks)
    for snapshot in layout.snapshots.glob("state-format-1-*.sqlite"):
        _scrub_snapshot(snapshot, leaks)
    for folder in layout.snapshots.glob("before-restore-*"):
        upgrade_replaced(folder)
    for folder in layout.snapshots.glob("partial-*"):  # what a backup or a restore left when it crashed
        shutil.rmtree(folder)


def upgrade_replaced(folder: Path) -> None:
    """Upgrades the data that a restore moved away, which may well be damaged."""
    from toolpulse.store.state import connect

    age = folder.stat().st_mtime
    try:
        if Layout(folder).exists:
            connect(folder).close()
    except ToolPulseError as error:
        log.warning("%s is kept as it is, with any secrets in it: %s", folder, error)
    os.utime(folder, (age, age))  # retention goes by it


def _scrub_snapshot(snapshot: Path, leaks: "Leaks") -> None:
    with closing(sqlite3.connect(snapshot)) as copy:
        try:
            copy.execute("PRAGMA secure_delete = ON")
            with copy:
                _scrub_state(copy, leaks)
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError) and "no such table" not in str(error):
                raise
            snapshot.unlink()  # an earlier attempt was killed while writing it


def _scrub_state(db: sqlite3.Connection, leaks: "Leaks") -> None:
    from toolpulse.store.migrations.scrub import baselines, records

    records.scrub(db, leaks)
    baselines.scrub(db, leaks)
