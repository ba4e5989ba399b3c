"""How the partitions' state tables add up to one."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final

from toolpulse.store.views import changes

Row = tuple[Any, ...]

# Each row is one partition's. The numbers are the columns of ids that count from 1 in every partition.
JOINED: Final[dict[str, tuple[int, ...]]] = {
    "incidents": (),
    "tools": (),
    "aliases": (0,),
    "journal": (0,),
    "alerts": (0,),
    "alert_members": (0,),
    "outbox": (0, 1),
}
TOTALLED: Final = ("counters", "gauges", "alert_channels")
PROBE_SCHEDULE: Final = ("probes", "probe_file_problems")
PROBE_RUNS: Final = "probe_runs"
PROBE_TABLES: Final = (*PROBE_SCHEDULE, PROBE_RUNS)

_WORST_OF: Final[dict[str, Callable[[Iterable[float]], float]]] = {"commit_seconds": max, "rules_valid": min}


def rows_of(db: sqlite3.Connection, table: str) -> list[Row]:
    return db.execute(f"SELECT * FROM {table}").fetchall()


def merged(table: str, parts: Sequence[Sequence[Row]]) -> list[Row]:
    """`parts` holds each partition's rows, in the partitions' order."""
    if table not in TOTALLED:
        ids = JOINED.get(table, ())
        return [
            tuple(v * len(parts) + number if column in ids else v for column, v in enumerate(row))
            for number, rows in enumerate(parts)
            for row in rows
        ]
    width = 1 if table == "alert_channels" else 2
    groups: dict[Row, list[Row]] = {}
    for rows in parts:
        for row in rows:
            groups.setdefault(row[:width], []).append(row[width:])
    if table == "alert_channels":
        return [(*key, *_channel_totals(rows)) for key, rows in groups.items()]
    return [(*key, _WORST_OF.get(key[0], sum)(row[0] for row in rows)) for key, rows in groups.items()]


def replace_rows(db: sqlite3.Connection, table: str, rows: Iterable[Row]) -> bool:
    """Writes only the difference, and says whether there was one. Call it in a transaction."""
    cursor = db.execute(f"SELECT * FROM {table}")
    columns = [description[0] for description in cursor.description]
    old, new = set(cursor), set(rows)
    db.executemany(f"DELETE FROM {table} WHERE " + " AND ".join(f'"{c}" IS ?' for c in columns), old - new)
    db.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(columns))})", new - old)
    if old != new:
        changes.mark(db, table)
    return old != new


def _channel_totals(rows: list[Row]) -> Row:
    delivered, failed, errors, delivered_at, _, _ = zip(*rows, strict=True)
    last_error = max(rows, key=lambda row: row[4] or 0)[4:]
    return (
        sum(delivered),
        sum(failed),
        sum(errors),
        max(filter(None, delivered_at), default=None),
        *last_error,
    )
