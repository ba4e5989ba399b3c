"""Counts that only rise, and gauges, each by name and one label. The empty label means none."""

import sqlite3


def add(db: sqlite3.Connection, name: str, amount: float = 1, label: str = "") -> None:
    if amount < 0:
        raise ValueError(f"The counter {name} cannot fall")
    db.execute(
        "INSERT INTO counters VALUES (?, ?, ?) "
        "ON CONFLICT (name, label) DO UPDATE SET value = value + excluded.value",
        (name, label, amount),
    )


def read(db: sqlite3.Connection) -> dict[str, dict[str, float]]:
    """Every count, by name and then label."""
    return _by_name(db.execute("SELECT name, label, value FROM counters ORDER BY 1, 2"))


def set_gauge(db: sqlite3.Connection, name: str, value: float, label: str = "") -> None:
    db.execute("INSERT OR REPLACE INTO gauges VALUES (?, ?, ?)", (name, label, value))


def read_gauges(db: sqlite3.Connection) -> dict[str, dict[str, float]]:
    """Every gauge, by name and then label."""
    return _by_name(db.execute("SELECT name, label, value FROM gauges ORDER BY 1, 2"))


def _by_name(rows: sqlite3.Cursor) -> dict[str, dict[str, float]]:
    values: dict[str, dict[str, float]] = {}
    for name, label, value in rows:
        values.setdefault(name, {})[label] = value
    return values
