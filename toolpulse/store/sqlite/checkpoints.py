"""Opaque blobs by namespace and key: whatever a part of the monitor needs to carry on after a restart."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping

from toolpulse.store.state import transaction


def put(db: sqlite3.Connection, namespace: str, key: str, value: bytes) -> None:
    put_many(db, namespace, {key: value})


def put_many(db: sqlite3.Connection, namespace: str, values: Mapping[str, bytes]) -> None:
    with transaction(db):
        db.executemany(
            "INSERT INTO checkpoints VALUES (?, ?, ?) "
            "ON CONFLICT (namespace, key) DO UPDATE SET value = excluded.value",
            ((namespace, key, value) for key, value in values.items()),
        )


def get(db: sqlite3.Connection, namespace: str, key: str) -> bytes | None:
    query = "SELECT value FROM checkpoints WHERE namespace = ? AND key = ?"
    row = db.execute(query, (namespace, key)).fetchone()
    return row[0] if row else None


def items(db: sqlite3.Connection, namespace: str) -> Iterator[tuple[str, bytes]]:
    """A namespace's keys and values in key order, read one at a time."""
    return db.execute("SELECT key, value FROM checkpoints WHERE namespace = ? ORDER BY key", (namespace,))


def namespaces(db: sqlite3.Connection, prefix: str = "") -> list[str]:
    rows = db.execute("SELECT DISTINCT namespace FROM checkpoints ORDER BY 1")
    return [name for (name,) in rows if name.startswith(prefix)]


def delete(db: sqlite3.Connection, namespace: str, keys: Iterable[str]) -> None:
    with transaction(db):
        db.executemany(
            "DELETE FROM checkpoints WHERE namespace = ? AND key = ?", ((namespace, key) for key in keys)
        )


def delete_namespace(db: sqlite3.Connection, namespace: str) -> None:
    db.execute("DELETE FROM checkpoints WHERE namespace = ?", (namespace,))
