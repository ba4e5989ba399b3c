"""The rules of the tools whose shield is up."""

import sqlite3
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec


class StoredRule(NamedTuple):
    rule: dict[str, Any]
    has_numbered_ids: bool


def replace(db: sqlite3.Connection, rules: Mapping[tuple[str, str], StoredRule]) -> None:
    """Call it in a transaction."""
    db.execute("DELETE FROM shield_rules")
    rows = [(*key, msgspec.json.encode(rule).decode()) for key, rule in rules.items()]
    db.executemany("INSERT INTO shield_rules VALUES (?, ?, ?)", rows)


def load(db: sqlite3.Connection) -> list[StoredRule]:
    rows = db.execute("SELECT body FROM shield_rules ORDER BY tool, environment")
    return [msgspec.json.decode(body, type=StoredRule) for (body,) in rows]


def tool_names(db: sqlite3.Connection) -> list[str]:
    return [name for (name,) in db.execute("SELECT DISTINCT tool FROM tools")]
