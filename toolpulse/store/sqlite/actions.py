"""The append-only log of what people did. Commands and pages append to it, and the monitor follows it."""

import os
import pwd
import sqlite3
import time
from collections.abc import Mapping
from typing import Any, Final

import msgspec

from toolpulse.store.state import transaction
from toolpulse.store.views import changes

ACCEPT: Final = "accept"
UNDO_ACCEPT: Final = "undo_accept"
MUTE: Final = "mute"
UNMUTE: Final = "unmute"
SHIELD_ON: Final = "shield_on"
SHIELD_OFF: Final = "shield_off"


class Action(msgspec.Struct, frozen=True, array_like=True):
    id: int
    time: float
    actor: str
    action: str
    tool: str | None
    target: str | None
    reason: str
    expires_at: float | None
    detail: dict[str, Any]


def append(
    db: sqlite3.Connection,
    action: str,
    *,
    actor: str,
    tool: str | None = None,
    target: str | None = None,
    reason: str = "",
    expires_at: float | None = None,
    detail: Mapping[str, Any] | None = None,
    at: float | None = None,
) -> Action:
    """Records an action as done `at` a time, by default now."""
    row = (time.time() if at is None else at, actor, action, tool, target, reason, expires_at)
    with transaction(db):
        db.execute(
            "INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*row, msgspec.json.encode(dict(detail or {})).decode()),
        )
        changes.mark(db, "actions")
        return Action(last_id(db), *row, dict(detail or {}))


def since(db: sqlite3.Connection, action_id: int = 0) -> list[Action]:
    """The actions after this one, oldest first."""
    rows = db.execute("SELECT * FROM actions WHERE id > ? ORDER BY id", (action_id,))
    return [msgspec.convert([*row[:-1], msgspec.json.decode(row[-1])], Action) for row in rows]


def last_id(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM actions").fetchone()[0])


def local_actor() -> str:
    """Who is running this command. A container's user may have no name."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"
