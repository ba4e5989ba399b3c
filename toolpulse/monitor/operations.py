"""What people ask of the monitor: accept, undo, mute, unmute and the shield.

A command or a page appends the request to the log of actions. The monitor follows that log.
"""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from typing import Any

from toolpulse import paths
from toolpulse.errors import ToolPulseError
from toolpulse.findings import UNDO_WITHIN, Finding, Incident, ShieldMode
from toolpulse.shield import steps
from toolpulse.store.sqlite import actions, incidents
from toolpulse.store.sqlite.actions import ACCEPT, MUTE, SHIELD_OFF, SHIELD_ON, UNDO_ACCEPT, UNMUTE
from toolpulse.wording import duration


def accept(
    db: sqlite3.Connection, target: str, *, actor: str, reason: str = "", shown: Sequence[str] | None = None
) -> list[Finding]:
    """Take an incident's open findings, or one finding, as the new normal. An id's start is enough.

    `shown` are the ids or revisions of the findings that the person saw. No others are accepted then.
    """
    name, findings = _named(db, target)
    findings = [finding for finding in findings if finding.ended_at is None]
    if not findings:
        raise ToolPulseError(f"{name} has already ended, so there is nothing to accept.")
    if not (findings := [f for f in findings if shown is None or f.id in shown or f.revision in shown]):
        raise ToolPulseError(f"{name} has changed since it was shown. Look at it again.")
    detail = {"findings": [f.id for f in findings], "shown": [f.revision for f in findings]}
    actions.append(db, ACCEPT, actor=actor, tool=findings[0].tool, target=name, reason=reason, detail=detail)
    return findings


def undo_accept(db: sqlite3.Connection, target: str, *, actor: str, reason: str = "") -> list[Finding]:
    """Reopen an incident's accepted findings, or one finding."""
    name, findings = _named(db, target)
    if not (findings := undoable(db, findings)):
        raise ToolPulseError(f"Nothing of {name} was accepted in the last {duration(UNDO_WITHIN)}.")
    detail = {"findings": [finding.id for finding in findings]}
    actions.append(
        db, UNDO_ACCEPT, actor=actor, tool=findings[0].tool, target=name, reason=reason, detail=detail
    )
    return findings


def undoable(db: sqlite3.Connection, findings: Sequence[Finding]) -> list[Finding]:
    recent = (a for a in actions.since(db) if a.action == ACCEPT and time.time() - a.time < UNDO_WITHIN)
    accepted = {name for action in recent for name in action.detail["findings"]}
    return [finding for finding in findings if finding.ending == "accepted" and finding.id in accepted]


def still_accepted(db: sqlite3.Connection, findings: Sequence[Finding]) -> list[Finding]:
    """Of those whose accept was undone: the ones that have gone away, or whose baseline has moved on."""
    reopened = {finding.id for incident in incidents.load_open(db) for finding in incident.open_findings}
    return [finding for finding in findings if finding.id not in reopened]


def mute(
    db: sqlite3.Connection,
    tool: str,
    *,
    seconds: float,
    actor: str,
    reason: str,
    field: str | None = None,
    environment: str | None = None,
    incident: str | None = None,
) -> actions.Action:
    """With an `incident`, the mute also covers the other tools in it, as far as they are in it."""
    if not reason.strip():
        raise ToolPulseError("A mute needs a reason, for whoever finds it later.")
    if not 0 < seconds < float("inf"):
        raise ToolPulseError("A mute must last for some time, such as 2h.")
    try:
        paths.parse(field or paths.WHOLE_BODY)
    except ValueError as error:
        raise ToolPulseError(str(error)) from None
    detail = {"environment": environment} | ({"incident": incident} if incident else {})
    until = time.time() + seconds
    return actions.append(
        db, MUTE, actor=actor, tool=tool, target=field, reason=reason, expires_at=until, detail=detail
    )


def unmute(
    db: sqlite3.Connection,
    tool: str,
    *,
    actor: str,
    field: str | None = None,
    environment: str | None = None,
    exact: bool = False,
) -> int:
    """End the tool's mutes, or only those of one field or environment. Returns how many there were.

    With `exact`, no field stands for the mute of the whole tool, and no environment for the mute of all.
    """
    detail = {"environment": environment, "exact": exact}
    ended = [each for each in active_mutes(db) if _ends(tool, field, detail, each)]
    if not ended:
        raise ToolPulseError(f"{tool} has no such mute. `toolpulse mute` lists them.")
    actions.append(db, UNMUTE, actor=actor, tool=tool, target=field, detail=detail)
    return len(ended)


def active_mutes(db: sqlite3.Connection) -> list[actions.Action]:
    mutes: list[actions.Action] = []
    for action in actions.since(db):
        if action.action == MUTE and (action.expires_at or 0) > time.time():
            mutes.append(action)
        elif action.action == UNMUTE:
            mutes = [each for each in mutes if not _ends(action.tool, action.target, action.detail, each)]
    return mutes


def shield(
    db: sqlite3.Connection,
    incident: Incident,
    mode: ShieldMode | None,
    *,
    actor: str,
    reason: str = "",
    rules: Sequence[str] = (),
) -> ShieldMode:
    """Without a `mode`, it takes the one that the incident proposes. `rules` are the person's own."""
    try:
        rules = [steps.checked(line) for line in rules]
    except ValueError as error:
        raise ToolPulseError(f"That is not a rule: {error}.") from None
    if incident.resolved_at is not None:
        raise ToolPulseError(f"{incident.id} has ended, and any shield with it.")
    proposed = incident.shield.proposed if incident.shield else "off"
    if mode != "off" and (incident.shield is None or (proposed == "off" and not rules)):
        why = (
            "; ".join(incident.shield.notes if incident.shield else []) or "it is not about what answers hold"
        )
        raise ToolPulseError(f"The shield can do nothing about {incident.id}: {why}.")
    if mode is None:
        mode = "block" if steps.BLOCK_WRITES in rules else "repair" if rules else proposed
    detail = {"mode": mode, "rules": rules, "environment": incident.environment, "tools": incident.tools}
    actions.append(
        db,
        SHIELD_OFF if mode == "off" else SHIELD_ON,
        actor=actor,
        tool=incident.tool,
        target=incident.id,
        reason=reason,
        detail=detail | {"findings": [finding.id for finding in incident.open_findings]},
    )
    return mode


def tools_with_incidents(db: sqlite3.Connection) -> set[str]:
    """Some have no calls of their own, such as a probe."""
    return {tool for incident in incidents.load_all(db) for tool in incident.tools}


def _ends(tool: str | None, field: str | None, detail: Mapping[str, Any], mute: actions.Action) -> bool:
    scopes = ((field, mute.target), (detail.get("environment"), mute.detail["environment"]))
    return tool == mute.tool and all(
        asked == muted or (asked is None and not detail.get("exact")) for asked, muted in scopes
    )


def _named(db: sqlite3.Connection, target: str) -> tuple[str, list[Finding]]:
    """The whole id that starts with `target`, and that finding or the findings of that incident."""
    matches: dict[str, list[Finding]] = {}
    for incident in incidents.load_all(db) if target else ():
        if incident.id.startswith(target):
            matches[incident.id] = incident.findings
        for finding in incident.findings:
            if finding.id.startswith(target):
                matches.setdefault(finding.id, [finding])
    if len(matches) != 1:
        problem = f"{len(matches)} ids start with" if matches else "No incident or finding has the id"
        raise ToolPulseError(f"{problem} {target!r}. `toolpulse incidents` lists them.")
    return matches.popitem()
