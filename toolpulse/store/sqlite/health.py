"""What the rest of ToolPulse does with the tables of agent health."""

import json
import sqlite3
from collections.abc import Sequence
from typing import Final

# Names in `health_notes`.
REPORT: Final = "report"
CHECKED_AT: Final = "checked_at"
ALARMS: Final = "alarms"
FOLLOWED_SINCE: Final = "followed_since"


def has_leftovers(db: sqlite3.Connection) -> bool:
    """Whether the follower still holds transcripts' counts or an open incident."""
    notes = "SELECT 1 FROM health_notes WHERE name IN (?, ?) AND value != '{}'"
    query = f"SELECT EXISTS ({notes}) OR EXISTS (SELECT 1 FROM health_runs)"
    return bool(db.execute(query, (ALARMS, FOLLOWED_SINCE)).fetchone()[0])


def purge_errors(db: sqlite3.Connection, tools: Sequence[str], since: float, until: float) -> None:
    """The messages of these tools, or of any if there are none. Counts stay, and the report is made anew."""
    db.execute(
        "DELETE FROM health_errors WHERE time >= ? AND time < ? "
        "AND (? OR tool IN (SELECT value FROM json_each(?)))",
        (since, until, not tools, json.dumps(tools)),
    )
    db.execute("DELETE FROM health_notes WHERE name = ?", (REPORT,))
