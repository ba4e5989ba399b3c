"""What people ask of the monitor: accept, mute and unmute.

A command or a page appends the request to the log of actions. The monitor follows that log.
"""

import sqlite3
import time
from typing import Final

from toolpulse import paths
from toolpulse.errors import ToolPulseError
from toolpulse.findings import Finding, Incident
from toolpulse.store.sqlite import actions, incidents

ACCEPT: Final = "accept"
MUTE: Final = "mute"
UNMUTE: Final = "unmute"


def accept(db: sqlite3.Connection, target: str, *, actor: str, reason: str = "") -> list[Finding]:
    """Take an incident's open findings, or one finding, as the new normal. An id's start is enough."""
    matches: dict[str, list[Finding]] = {}
    for incident in incidents.load_all(db) if target else ():
        if incident.id.startswith(target):
            matches[incident.id] = _open_findings(incident)
        for finding in incident.findings:
            if finding.id.startswith(target):
                matches.setdefault(finding.id, [finding] if finding.ended_at is None else [])
    if len(matches) != 1:
        problem = f"{len(matches)} ids start with" if matches else "No incident or finding has the id"
        raise ToolPulseError(f"{problem} {target!r}. `toolpulse incidents` lists them.")
    [(name, findings)] = matches.items()
    if not findings:
        raise ToolPulseError(f"{name} has already ended, so there is nothing to accept.")
    detail = {"findings": [finding.id for finding in findings]}
    actions.append(db, ACCEPT, actor=actor, tool=findings[0].tool, target=name, reason=reason, detail=detail)
    return findings


def mute(
    db: sqlite3.Connection,
    tool: str,
    *,
    seconds: float,
    actor: str,
    reason: str,
    field: str | None = None,
    environment: str | None = None,
) -> actions.Action:
    if not reason.strip():
        raise ToolPulseError("A mute needs a reason, for whoever finds it later.")
    if not 0 < seconds < float("inf"):
        raise ToolPulseError("A mute must last for some time, such as 2h.")
    try:
        paths.parse(field or paths.WHOLE_BODY)
    except ValueError as error:
        raise ToolPulseError(str(error)) from None
    detail, until = {"environment": environment}, time.time() + seconds
    return actions.append(
        db, MUTE, actor=actor, tool=tool, target=field, reason=reason, expires_at=until, detail=detail
    )


def unmute(db: sqlite3.Connection, tool: str, *, actor: str, field: str | None = None) -> int:
    """End the tool's mutes, or only those of one field. Returns how many there were."""
    ended = [m for m in active_mutes(db) if m.tool == tool and field in (None, m.target)]
    if not ended:
        raise ToolPulseError(f"{tool} has no such mute. `toolpulse mute` lists them.")
    actions.append(db, UNMUTE, actor=actor, tool=tool, target=field)
    return len(ended)


def active_mutes(db: sqlite3.Connection) -> list[actions.Action]:
    mutes: list[actions.Action] = []
    for action in actions.since(db):
        if action.action == MUTE and (action.expires_at or 0) > time.time():
            mutes.append(action)
        elif action.action == UNMUTE:
            mutes = [m for m in mutes if m.tool != action.tool or action.target not in (None, m.target)]
    return mutes


def tools_with_incidents(db: sqlite3.Connection) -> set[str]:
    """Some have no calls of their own, such as a probe."""
    return {incident.tool for incident in incidents.load_all(db)}


def _open_findings(incident: Incident) -> list[Finding]:
    return [finding for finding in incident.findings if finding.ended_at is None]
