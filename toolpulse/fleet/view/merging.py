"""How the partitions' state tables add up to one. A new table or column needs no entry here."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any, Final

from toolpulse.store.views import changes

Row = dict[str, Any]

PROBE_SCHEDULE: Final = ("probes", "probe_file_problems")
# Each folder has its own rows of these. A view follows the partitions' files and actions in other ways.
_LOCAL: Final = (
    "sqlite_*",
    "schema_files",
    "memory",
    "checkpoints",
    "unpublished",
    "files",
    "actions",
    "health_*",
)
# Partitions have rows with the same key here, which are combined. Any other row is one partition's.
_TOTALLED_BY: Final = {
    "counters": ("name", "label"),
    "gauges": ("name", "label"),
    "alert_channels": ("channel",),
}
_WORST_OF: Final[dict[str, Callable[[Iterable[float]], float]]] = {"commit_seconds": max, "rules_valid": min}


def shared_tables(db: sqlite3.Connection) -> set[str]:
    names = (name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'"))
    return {name for name in names if not any(fnmatchcase(name, pattern) for pattern in _LOCAL)}


def columns_of(db: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))]


def rows_of(db: sqlite3.Connection, table: str) -> list[Row]:
    columns = columns_of(db, table)
    return [
        dict(zip(columns, row, strict=True)) for row in db.execute(f"SELECT {_listed(columns)} FROM {table}")
    ]


def merged(table: str, parts: Sequence[Sequence[Row]]) -> list[Row]:
    """`parts` holds each partition's rows, in the partitions' order."""
    if (key := _TOTALLED_BY.get(table)) is None:
        return [_renumbered(row, number, len(parts)) for number, rows in enumerate(parts) for row in rows]
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for rows in parts:
        for row in rows:
            groups.setdefault(tuple(row[column] for column in key), []).append(row)
    return [_total(rows) for rows in groups.values()]


def replace_rows(db: sqlite3.Connection, table: str, rows: Iterable[Row]) -> bool:
    """Writes only the difference, and says whether there was one. Call it in a transaction."""
    columns = columns_of(db, table)
    old = set(db.execute(f"SELECT {_listed(columns)} FROM {table}"))
    new = {tuple(row[column] for column in columns) for row in rows}
    db.executemany(f"DELETE FROM {table} WHERE " + " AND ".join(f'"{c}" IS ?' for c in columns), old - new)
    slots = ", ".join("?" * len(columns))
    db.executemany(f"INSERT OR REPLACE INTO {table} ({_listed(columns)}) VALUES ({slots})", new - old)
    if old != new:
        changes.mark(db, table)
    return old != new


def _listed(columns: Iterable[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns)


def _renumbered(row: Row, partition: int, partitions: int) -> Row:
    """A whole number in a column named `id` or `*_id` counts from 1 in every partition."""
    return row | {
        column: value * partitions + partition
        for column, value in row.items()
        if type(value) is int and (column == "id" or column.endswith("_id"))
    }


def _total(rows: list[Row]) -> Row:
    """Numbers add up, a time in a column `*_at` is the latest, and text is from the row that failed last."""
    total = dict(max(rows, key=lambda row: row.get("last_error_at") or 0))
    for column in total:
        if numbers := [row[column] for row in rows if isinstance(row[column], int | float)]:
            combine = max if column.endswith("_at") else _WORST_OF.get(total.get("name", ""), sum)
            total[column] = combine(numbers)
    return total
