"""The page of activity: alert channels, mutes, and who did what."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Final, NamedTuple

from fastapi import Request, Response

from toolpulse.findings import Finding, Incident
from toolpulse.monitor import operations
from toolpulse.probes.review import FALSE_ALARM
from toolpulse.store import purge
from toolpulse.store.sqlite import actions, incidents
from toolpulse.store.sqlite.actions import Action
from toolpulse.web.api.routing import Paging
from toolpulse.web.api.status import own_status
from toolpulse.web.dependencies import CurrentSettings, Database
from toolpulse.web.pages.rendering import page_router, render

VERBS: Final = {
    actions.ACCEPT: "accepted a change to",
    actions.UNDO_ACCEPT: "undid an accept for",
    actions.MUTE: "muted",
    actions.UNMUTE: "unmuted",
    actions.SHIELD_ON: "turned the shield on for",
    actions.SHIELD_OFF: "turned the shield off for",
    FALSE_ALARM: "marked a false alarm of",
    purge.ACTION: "purged",
}

router = page_router()


class Entry(NamedTuple):
    action: Action
    verb: str
    environment: str | None  # None where it is all of them, or no longer known
    incident: Incident | None
    findings: list[Finding]


@router.get("/activity")
def activity(request: Request, db: Database, settings: CurrentSettings, paging: Paging) -> Response:
    page = paging.of(list(as_people_did_them(actions.since(db)))[::-1])
    stored = incidents.load_all(db) if page.items else []
    by_id = {name: each for each in stored for name in (each.id, *(finding.id for finding in each.findings))}
    return render(
        request,
        "activity.html",
        channels=own_status(db, settings, []).channels,
        mutes=operations.active_mutes(db),
        page=page,
        entries=[_entry(action, by_id) for action in page.items],
    )


def as_people_did_them(log: Sequence[Action]) -> Iterator[Action]:
    """Marking an open alarm as false also logs the accept that ends it. That is one deed."""
    yield from log[:1]
    for before, action in pairwise(log):
        same = (before.actor, before.target, before.reason) == (action.actor, action.target, action.reason)
        if not (same and (before.action, action.action) == (FALSE_ALARM, actions.ACCEPT)):
            yield action


def _entry(action: Action, by_id: dict[str, Incident]) -> Entry:
    verb = VERBS.get(action.action, action.action.replace("_", " "))
    if action.action in (actions.MUTE, actions.UNMUTE):
        return Entry(
            action, verb, action.detail.get("environment"), by_id.get(action.detail.get("incident", "")), []
        )
    if (incident := by_id.get(action.target or "")) is None:
        return Entry(action, verb, action.detail.get("environment"), None, [])
    named = action.detail.get("findings")
    findings = [finding for finding in incident.findings if named is None or finding.id in named]
    return Entry(action, verb, incident.environment, incident, findings)
