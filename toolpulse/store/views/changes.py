"""Notes which state tables have changed since they were last published to the views."""

import sqlite3


def mark(db: sqlite3.Connection, table: str) -> None:
    """Call this in the transaction that changes the table."""
    db.execute(
        "INSERT INTO unpublished VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET changes = changes + 1",
        (table,),
    )


def pending(db: sqlite3.Connection) -> dict[str, int]:
    return dict(db.execute("SELECT name, changes FROM unpublished"))


def clear(db: sqlite3.Connection, published: dict[str, int]) -> None:
    """A table that changed again since `pending` was read stays marked."""
    db.executemany("DELETE FROM unpublished WHERE name = ? AND changes = ?", published.items())
