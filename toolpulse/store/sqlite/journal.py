"""What detection reported, whatever the settings made of it."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from typing import Final

import msgspec

from toolpulse.findings import Report

_DECODER: Final = msgspec.json.Decoder(Report)


def append(db: sqlite3.Connection, reports: Iterable[Report]) -> None:
    now = time.time()
    rows = ((r.time, r.finding.tool, r.finding.id, now, msgspec.json.encode(r).decode()) for r in reports)
    db.executemany("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)", rows)


def read(db: sqlite3.Connection) -> Iterator[Report]:
    return (_DECODER.decode(body) for (body,) in db.execute("SELECT report FROM journal ORDER BY time, id"))


def forget(db: sqlite3.Connection, findings: Iterable[str]) -> None:
    names = msgspec.json.encode(list(findings)).decode()
    db.execute("DELETE FROM journal WHERE finding IN (SELECT value FROM json_each(?))", (names,))


def expire(db: sqlite3.Connection, before: float) -> None:
    db.execute("DELETE FROM journal WHERE stored_at < ? AND time < ?", (before, before))
