"""Agent health, as the follower of transcripts last reported it."""

from http import HTTPStatus
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Response

from toolpulse.health import saved
from toolpulse.health.scoring.report import document
from toolpulse.store.documents import iso
from toolpulse.web.api.routing import answer, api_router
from toolpulse.web.dependencies import CurrentSettings, Database

router = api_router("/api")


def _published(db: Database, settings: CurrentSettings) -> saved.Published:
    return saved.published(db, settings.health)


Health = Annotated[saved.Published, Depends(_published)]


@router.get("/health")
def overall_health(health: Health) -> Response:
    return answer(document(health.report) | _freshness(health))


@router.get("/agents/{agent:path}/health")
def agent_health(agent: str, health: Health) -> Response:
    found = next((each for each in health.report.agents if each.agent == agent), None)
    if found is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such agent.")
    unreadable = [each for each in health.report.unreadable if each.agent == agent]
    return answer(document(found) | {"unreadable": document(unreadable)} | _freshness(health))


def _freshness(health: saved.Published) -> dict[str, Any]:
    return {"checked_at": iso(health.checked_at) if health.checked_at else None, "current": health.is_current}
