"""Accept and its undoing, mute and unmute, the shield, and the log in which each is recorded."""

import logging
import threading
from http import HTTPStatus
from typing import Annotated, Any, Final

from fastapi import HTTPException, Response
from pydantic import BaseModel, ConfigDict, Field

from toolpulse.calls import DAY
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.findings import Incident, ShieldMode
from toolpulse.monitor import operations
from toolpulse.monitor.carrying_out import carry_out_actions
from toolpulse.store.documents import action_document
from toolpulse.store.queries.scope import find_tool
from toolpulse.store.sqlite import actions, incidents, tools
from toolpulse.web import auth
from toolpulse.web.api.incidents import NamedIncident
from toolpulse.web.api.routing import Paging, answer, api_router
from toolpulse.web.dependencies import CurrentSettings, Database

MAX_TEXT: Final = 1000
MOST_RULES: Final = 50
LONGEST_MUTE: Final = 366 * DAY

Text = Annotated[str, Field(max_length=MAX_TEXT)]

log = logging.getLogger(__name__)
router = api_router()
# With no monitor running, a request stands in for it, and only one can at a time.
_standing_in: Final = threading.Lock()


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Decision(_Body):
    reason: Text = ""
    finding: Text | None = None

    def target(self, incident: Incident) -> str:
        if self.finding not in (None, *(finding.id for finding in incident.findings)):
            raise HTTPException(HTTPStatus.NOT_FOUND, "That incident has no such finding.")
        return self.finding or incident.id


class Acceptance(Decision):
    shown: list[Text] | None = None


class Switch(_Body):
    mode: ShieldMode | None = None  # by default, what the incident proposes
    rules: list[Text] = Field(default=[], max_length=MOST_RULES)
    reason: Text = ""


class _Scope(_Body):
    tool: Text
    field: Text | None = None
    environment: Text | None = None


class Unmute(_Scope):
    exact: bool = False


class Mute(_Scope):
    seconds: float = Field(gt=0, le=LONGEST_MUTE)
    reason: Text
    incident: Text | None = None


@router.post("/incidents/{incident_id}/accept")
def accept(
    actor: auth.Writer,
    incident: NamedIncident,
    db: Database,
    settings: CurrentSettings,
    body: Acceptance | None = None,
) -> Response:
    body = body or Acceptance()
    accepted = operations.accept(db, body.target(incident), actor=actor, reason=body.reason, shown=body.shown)
    return carried_out(settings, {"findings": [finding.id for finding in accepted]})


@router.post("/incidents/{incident_id}/undo-accept")
def undo_accept(
    actor: auth.Writer,
    incident: NamedIncident,
    db: Database,
    settings: CurrentSettings,
    body: Decision | None = None,
) -> Response:
    body = body or Decision()
    undone = operations.undo_accept(db, body.target(incident), actor=actor, reason=body.reason)
    return carried_out(settings, {"findings": [finding.id for finding in undone]})


@router.post("/incidents/{incident_id}/shield")
def shield(
    actor: auth.Writer,
    incident: NamedIncident,
    db: Database,
    settings: CurrentSettings,
    body: Switch | None = None,
) -> Response:
    body = body or Switch()
    mode = operations.shield(db, incident, body.mode, actor=actor, reason=body.reason, rules=body.rules)
    return carried_out(settings, {"mode": mode})


@router.post("/mute")
def mute(actor: auth.Writer, body: Mute, db: Database, settings: CurrentSettings) -> Response:
    subjects = {(each.tool, each.environment) for each in tools.load_all(db)}
    subjects |= {(name, each.environment) for each in incidents.load_open(db) for name in each.tools}
    tool = find_tool(db, body.tool, {name for name, _ in subjects})
    if body.environment is not None and (tool, body.environment) not in subjects:
        raise ToolPulseError(f"{tool!r} has no calls in the environment {body.environment!r}.")
    body.incident = body.incident and incidents.find(db, body.incident).id
    action = operations.mute(db, tool, actor=actor, **body.model_dump(exclude={"tool"}))
    return carried_out(settings, {"mute": action_document(action)})


@router.post("/unmute")
def unmute(actor: auth.Writer, body: Unmute, db: Database, settings: CurrentSettings) -> Response:
    return carried_out(settings, {"ended": operations.unmute(db, actor=actor, **body.model_dump())})


@router.get("/mutes")
def list_mutes(db: Database, paging: Paging) -> Response:
    return answer(paging.of(operations.active_mutes(db)[::-1]).document(action_document))


@router.get("/actions")
def list_actions(db: Database, paging: Paging) -> Response:
    return answer(paging.of(actions.since(db)[::-1]).document(action_document))


def carried_out(settings: Settings, document: dict[str, Any]) -> Response:
    """The action is in the log by now, so whatever goes wrong here only delays it."""
    try:
        with _standing_in:
            applied = carry_out_actions(settings)
    except ToolPulseError as error:
        log.warning("An action is recorded, but has not taken effect yet: %s", error)
        applied = False
    return answer({"applied": applied} | document, HTTPStatus.OK if applied else HTTPStatus.ACCEPTED)
