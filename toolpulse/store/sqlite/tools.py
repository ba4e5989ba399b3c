"""The state of each tool in each environment."""

import sqlite3
import time
from collections.abc import Iterable
from typing import Final

import msgspec

from toolpulse.calls import DAY
from toolpulse.findings import ToolStatus
from toolpulse.store.encoding import encode
from toolpulse.store.state import transaction
from toolpulse.store.views import changes

STALE_AFTER: Final = DAY

_DECODER: Final = msgspec.json.Decoder(ToolStatus)


def save(db: sqlite3.Connection, statuses: Iterable[ToolStatus]) -> None:
    """Adds or replaces these tools, and leaves the others."""
    rows = [(status.tool, status.environment, encode(status)) for status in statuses]
    if rows:
        with transaction(db):
            db.executemany("INSERT OR REPLACE INTO tools VALUES (?, ?, ?)", rows)
            changes.mark(db, "tools")


def load(db: sqlite3.Connection, tool: str, environment: str) -> ToolStatus | None:
    query = "SELECT body FROM tools WHERE tool = ? AND environment = ?"
    row = db.execute(query, (tool, environment)).fetchone()
    return _DECODER.decode(row[0]) if row else None


def load_all(db: sqlite3.Connection) -> list[ToolStatus]:
    rows = db.execute("SELECT body FROM tools ORDER BY tool, environment")
    return [_DECODER.decode(body) for (body,) in rows]


def delete(db: sqlite3.Connection, tool: str, environment: str | None = None) -> None:
    """Without an environment, the tool goes from all of them."""
    with transaction(db):
        db.execute(
            "DELETE FROM tools WHERE tool = ? AND environment = coalesce(?, environment)", (tool, environment)
        )
        changes.mark(db, "tools")


def present(statuses: Iterable[ToolStatus]) -> float:
    """Now, unless all the data is old, as after a replay. Then it is the time of the latest call."""
    now = time.time()
    latest = max((status.last_seen for status in statuses), default=now)
    return latest if now - latest > STALE_AFTER else now
