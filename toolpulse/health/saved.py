"""What the follower leaves in the data folder, for the web server and for its own next start."""

import sqlite3
import time
from typing import Final, NamedTuple, TypeVar

import msgspec

from toolpulse.calls import MINUTE
from toolpulse.config.health import HealthSettings
from toolpulse.health.scoring.report import Report
from toolpulse.store.sqlite.health import CHECKED_AT, REPORT

SILENCE_SECONDS: Final = 5 * MINUTE

Value = TypeVar("Value")


class Published(NamedTuple):
    report: Report
    checked_at: float | None
    is_current: bool


def get(db: sqlite3.Connection, name: str, kind: type[Value]) -> Value | None:
    row = db.execute("SELECT value FROM health_notes WHERE name = ?", (name,)).fetchone()
    return msgspec.json.decode(row[0], type=kind) if row else None


def has(db: sqlite3.Connection, name: str) -> bool:
    return db.execute("SELECT 1 FROM health_notes WHERE name = ?", (name,)).fetchone() is not None


def put(db: sqlite3.Connection, name: str, value: object) -> None:
    db.execute(
        "INSERT OR REPLACE INTO health_notes VALUES (?, ?)", (name, msgspec.json.encode(value).decode())
    )


def published(db: sqlite3.Connection, settings: HealthSettings) -> Published:
    """The latest report, which is empty while nothing is followed."""
    report = get(db, REPORT, Report) if settings.is_on else None
    if report is None:
        return Published(Report(window=settings.window, threshold=settings.threshold), None, False)
    checked_at = get(db, CHECKED_AT, float) or 0.0
    return Published(
        report, checked_at, time.time() - checked_at < SILENCE_SECONDS + settings.refresh_seconds
    )
