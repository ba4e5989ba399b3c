"""One tool's page."""

from typing import Final

from fastapi import Request, Response

from toolpulse.monitor import operations
from toolpulse.store.queries.reader import Reader
from toolpulse.store.sqlite import tools
from toolpulse.web.api.incidents import select
from toolpulse.web.api.tools import USUAL_HOURS, Hours, NamedTool, details
from toolpulse.web.dependencies import CurrentSettings
from toolpulse.web.pages import charts, fields
from toolpulse.web.pages.rendering import page_router, render

RANGES: Final = {6: "6 h", 24: "24 h", USUAL_HOURS: "7 days", 30 * 24: "30 days"}
MOST_INCIDENTS: Final = 10
MOST_EVENTS: Final = 50

router = page_router()


@router.get("/tool")
def tool_page(
    request: Request, status: NamedTool, settings: CurrentSettings, hours: Hours = USUAL_HOURS
) -> Response:
    with Reader(settings.data_dir) as reader:
        found = details(reader, status, hours)
        incidents = select(reader.db, "all", tool=status.tool, environment=status.environment)
        mutes = [mute for mute in operations.active_mutes(reader.db) if mute.tool == status.tool]
        environments = [each.environment for each in tools.load_all(reader.db) if each.tool == status.tool]
    period = found.seen.period
    spans = [
        charts.Span(each.onset, each.resolved_at or period.until, each.severity)
        for each in incidents
        if each.severity != "notice"
    ]
    timeline = charts.Timeline(period, spans)
    seen = [stats for stats in found.seen.fields if stats.calls]
    return render(
        request,
        "tool.html",
        status=status,
        worst=next((each for each in incidents if each.resolved_at is None), None),
        environments={name: name for name in environments},
        incidents=incidents[:MOST_INCIDENTS],
        incident_count=len(incidents),
        mutes=[mute for mute in mutes if mute.detail.get("environment") in (None, status.environment)],
        hours=hours,
        ranges=RANGES,
        rates=found.seen.rates,
        timeline=timeline,
        rows=timeline.rate_rows(found.traffic, found.step),
        fields={
            title: [fields.field_row(stats) for stats in seen if stats.side == side]
            for side, title in (("response", "Answer"), ("request", "Request"))
        },
        history=found.history[:MOST_EVENTS],
        history_count=len(found.history),
    )
