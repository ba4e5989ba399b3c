"""Earlier names of tools and fields. Stored rows keep the name they had, and the views show today's."""

import sqlite3
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from toolpulse.calls import Side
from toolpulse.store.state import transaction
from toolpulse.store.views import changes


class Scope(NamedTuple):
    """Where a field's alias holds."""

    tool: str
    environment: str
    side: Side


def add_tool(db: sqlite3.Connection, old: str, new: str) -> None:
    _append(db, (None, None, None), old, new)


def add_field(db: sqlite3.Connection, tool: str, environment: str, side: Side, old: str, new: str) -> None:
    """`old` and `new` are whole rendered paths, so each folded descendant needs its own alias."""
    _append(db, (tool, environment, side), old, new)


def load_tools(db: sqlite3.Connection) -> dict[str, str]:
    """Each earlier name of a tool, with its name today."""
    return _resolve(db.execute("SELECT old, new FROM aliases WHERE tool IS NULL ORDER BY id"))


def load_fields(db: sqlite3.Connection) -> dict[Scope, dict[str, str]]:
    """Each earlier path with its path today, under the tool's name today."""
    tools = load_tools(db)
    steps: dict[Scope, list[tuple[str, str]]] = {}
    query = "SELECT tool, environment, side, old, new FROM aliases WHERE tool IS NOT NULL ORDER BY id"
    for tool, environment, side, old, new in db.execute(query):
        steps.setdefault(Scope(tools.get(tool, tool), environment, side), []).append((old, new))
    return {scope: _resolve(pairs) for scope, pairs in steps.items()}


def names_of(db: sqlite3.Connection, tool: str) -> list[str]:
    """All the names of a tool, given any one of them. Today's comes first."""
    tools = load_tools(db)
    current = tools.get(tool, tool)
    return [current, *(old for old, new in tools.items() if new == current)]


def forget(db: sqlite3.Connection, names: Iterable[str]) -> None:
    """Removes the aliases of these tools and of their fields."""
    with transaction(db):
        db.executemany(
            "DELETE FROM aliases WHERE tool = :name OR (tool IS NULL AND :name IN (old, new))",
            ({"name": name} for name in names),
        )
        changes.mark(db, "aliases")


def _append(db: sqlite3.Connection, scope: tuple[str | None, ...], old: str, new: str) -> None:
    with transaction(db):
        latest = db.execute(
            "SELECT new FROM aliases WHERE old = ? AND tool IS ? AND environment IS ? AND side IS ? "
            "ORDER BY id DESC LIMIT 1",
            (old, *scope),
        ).fetchone()
        if old != new and latest != (new,):
            db.execute("INSERT INTO aliases VALUES (NULL, ?, ?, ?, ?, ?, ?)", (time.time(), *scope, old, new))
            changes.mark(db, "aliases")


def _resolve(steps: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Follows chains to their ends. A step that would close a loop makes its target current again."""
    following: dict[str, str] = {}
    for old, new in steps:
        following.pop(old, None)
        if _end(following, new) == old:
            following.pop(new)
        following[old] = new
    return {old: _end(following, old) for old in following}


def _end(following: Mapping[str, str], name: str) -> str:
    while name in following:
        name = following[name]
    return name
