"""Probes, their latest runs, and marking an alarm as false."""

from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, HTTPException, Response
from pydantic import BaseModel, ConfigDict

from toolpulse.monitor import operations
from toolpulse.probes import review
from toolpulse.store.sqlite import probes
from toolpulse.web import auth
from toolpulse.web.api.actions import Text, carried_out
from toolpulse.web.api.incidents import NamedIncident
from toolpulse.web.api.routing import Paging, answer, api_router
from toolpulse.web.dependencies import CurrentSettings, Database

router = api_router()


class FalseAlarm(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: Text = ""
    probe: Text | None = None


def _named(
    name: str, db: Database, settings: CurrentSettings, environment: str | None = None
) -> review.ProbeHistory:
    states = [s for s in probes.load_states(db) if s.probe == name and environment in (None, s.environment)]
    if not states:
        raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such probe.")
    return review.histories(db, [min(states, key=lambda state: state.environment != settings.environment)])[0]


NamedProbe = Annotated[review.ProbeHistory, Depends(_named)]


@router.get("/probes")
def list_probes(db: Database, paging: Paging) -> Response:
    return answer(paging.of(review.histories(db)).document(review.ProbeHistory.document))


@router.get("/probes/runs")
def list_runs(probe: NamedProbe, paging: Paging) -> Response:
    return answer(paging.of(probe.runs).document(review.run_document))


@router.get("/incidents/{incident_id}/probes")
def list_incident_runs(incident: NamedIncident, db: Database, paging: Paging) -> Response:
    runs = [run for _, runs in review.results_for(db, incident) for run in runs]
    return answer(paging.of(runs).document(review.run_document))


@router.post("/incidents/{incident_id}/false-alarm")
def mark_false(
    actor: auth.Writer,
    incident: NamedIncident,
    db: Database,
    settings: CurrentSettings,
    body: FalseAlarm | None = None,
) -> Response:
    body = body or FalseAlarm()
    only = [body.probe] if body.probe else None
    if shown := review.mark_false(db, incident, actor=actor, reason=body.reason, only=only):
        operations.accept(db, incident.id, actor=actor, reason=body.reason, shown=shown)
    return carried_out(settings, {"incident": incident.id})
