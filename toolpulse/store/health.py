"""What a purge takes from the tables of agent health."""

import json
import sqlite3
from collections.abc import Sequence
from typing import Final

REPORT: Final = "report"


def purge_errors(db: sqlite3.Connection, tools: Sequence[str], since: float, until: float) -> None:
    """The messages of these tools, or of any if there are none. Counts stay, and the report is made anew."""
    db.execute(
        "DELETE FROM health_errors WHERE time >= ? AND time < ? "
        "AND (? OR tool IN (SELECT value FROM json_each(?)))",
        (since, until, not tools, json.dumps(tools)),
    )
    db.execute("DELETE FROM health_notes WHERE name = ?", (REPORT,))
