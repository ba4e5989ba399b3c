"""The list of probes, and each one's history."""

from typing import Final

from fastapi import Request, Response

from toolpulse.probes import review
from toolpulse.store.sqlite import incidents, probes
from toolpulse.web.api.probes import NamedProbe
from toolpulse.web.api.routing import Paging
from toolpulse.web.dependencies import Database
from toolpulse.web.pages.rendering import page_router, render

MOST_INCIDENTS: Final = 20

router = page_router()


@router.get("/probes")
def probes_page(request: Request, db: Database, paging: Paging) -> Response:
    found = sorted(review.histories(db), key=_urgency)
    return render(
        request,
        "probes.html",
        page=paging.of(found),
        problems=probes.load_problems(db),
        alarms=sum(each.alarms for each in found),
        false_alarms=sum(each.false_alarms for each in found),
    )


@router.get("/probes/history")
def probe_page(request: Request, probe: NamedProbe, db: Database) -> Response:
    raised = incidents.load_parts(db, probe.state.probe, probe.state.environment)
    return render(
        request,
        "probe.html",
        probe=probe,
        incidents=raised[:MOST_INCIDENTS],
        false_alarms=review.false_alarms(db),
    )


def _urgency(history: review.ProbeHistory) -> tuple[bool, bool]:
    has_failed = bool(history.runs) and history.runs[0].outcome == "failed"
    return not has_failed, history.result == "passed"
