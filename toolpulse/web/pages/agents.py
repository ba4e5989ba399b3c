"""The page of agent health."""

from fastapi import Request, Response

from toolpulse.health.reading.discovery import ABSENT
from toolpulse.web.api.agents import Health
from toolpulse.web.api.routing import Paging
from toolpulse.web.dependencies import CurrentSettings
from toolpulse.web.pages.rendering import page_router, render

router = page_router()


@router.get("/agents")
def agents_page(request: Request, health: Health, settings: CurrentSettings, paging: Paging) -> Response:
    return render(
        request,
        "agents.html",
        health=health,
        report=health.report,
        page=paging.of(health.report.agents),
        absent=[each for each in health.report.unreadable if each.problem == ABSENT],
        following=settings.health,
    )
