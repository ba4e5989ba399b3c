"""Incidents with their findings. Lists come newest first."""

import sqlite3
import time
from typing import Final

import msgspec

from toolpulse.errors import ToolPulseError
from toolpulse.findings import Incident
from toolpulse.incidents.story import part_of
from toolpulse.store.encoding import encode
from toolpulse.store.sqlite import aliases
from toolpulse.store.state import transaction
from toolpulse.store.views import changes

MATCHES_SHOWN: Final = 5

_DECODER: Final = msgspec.json.Decoder(Incident)


def save(db: sqlite3.Connection, incident: Incident) -> None:
    """Adds the incident, or replaces the one with its id."""
    with transaction(db):
        db.execute(
            "INSERT OR REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                incident.id,
                incident.tool,
                incident.environment,
                incident.onset,
                incident.opened_at,
                incident.resolved_at,
                time.time(),
                encode(incident),
            ),
        )
        changes.mark(db, "incidents")


def load(db: sqlite3.Connection, incident_id: str) -> Incident | None:
    return next(iter(_select(db, "id = ?", incident_id)), None)


def find(db: sqlite3.Connection, prefix: str) -> Incident:
    """The incident with this id, or the only one whose id starts so."""
    if exact := load(db, prefix):
        return exact
    matches = _select(db, "substr(id, 1, ?) = ?", len(prefix), prefix) if prefix else []
    if not matches:
        raise ToolPulseError(f"No incident has the id {prefix!r}. `toolpulse incidents --all` lists them.")
    if len(matches) > 1:
        shown = ", ".join(incident.id for incident in matches[:MATCHES_SHOWN])
        raise ToolPulseError(f"{len(matches)} incidents start with {prefix!r} ({shown}). Give more of it.")
    return matches[0]


def load_open(db: sqlite3.Connection) -> list[Incident]:
    return _select(db, "resolved_at IS NULL")


def load_all(db: sqlite3.Connection) -> list[Incident]:
    return _select(db, "TRUE")


def load_for_tool(db: sqlite3.Connection, tool: str, environment: str | None = None) -> list[Incident]:
    """Those that the tool is part of, under its present name or an earlier one."""
    return _select(
        db,
        """environment = coalesce(?1, environment) AND EXISTS (
               SELECT 1 FROM json_each(?2) name WHERE name.value = tool OR name.value IN (
                   SELECT json_extract(value, '$.tool') FROM json_each(body, '$.findings')))""",
        environment,
        msgspec.json.encode(aliases.names_of(db, tool)).decode(),
    )


def load_parts(db: sqlite3.Connection, tool: str, environment: str | None = None) -> list[Incident]:
    """The same, each with only that tool's findings."""
    names = aliases.names_of(db, tool)
    return [part_of(incident, names) for incident in load_for_tool(db, tool, environment)]


def load_open_parts(db: sqlite3.Connection) -> list[Incident]:
    """One for each tool that still has something wrong in an open incident."""
    parts = (part_of(incident, {tool}) for incident in load_open(db) for tool in incident.tools)
    return [part for part in parts if part.resolved_at is None]


def delete(db: sqlite3.Connection, incident_id: str) -> None:
    with transaction(db):
        db.execute("DELETE FROM incidents WHERE id = ?", (incident_id,))
        changes.mark(db, "incidents")


def expire(db: sqlite3.Connection, before: float) -> None:
    """Deletes the incidents that were both resolved and last saved before a time."""
    query = "SELECT id FROM incidents WHERE resolved_at < ? AND stored_at < ?"
    if expired := db.execute(query, (before, before)).fetchall():
        with transaction(db):
            for (incident_id,) in expired:
                delete(db, incident_id)


def _select(db: sqlite3.Connection, condition: str, *values: object) -> list[Incident]:
    rows = db.execute(f"SELECT body FROM incidents WHERE {condition} ORDER BY opened_at DESC, id", values)
    return [_DECODER.decode(body) for (body,) in rows]
