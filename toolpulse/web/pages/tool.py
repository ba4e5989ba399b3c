"""One tool's page."""

from typing import Final, NamedTuple

from fastapi import HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from toolpulse.calls import DAY, WINDOW
from toolpulse.findings import Finding, Incident
from toolpulse.kinds import Place, kind_of
from toolpulse.monitor import operations
from toolpulse.store.queries import examples, impact, rates
from toolpulse.store.queries.history import SchemaEvent
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, window_of
from toolpulse.store.sqlite import incidents, tools
from toolpulse.web.api.tools import USUAL_HOURS, Hours, details, named_tool, ranked
from toolpulse.web.dependencies import CurrentSettings
from toolpulse.web.pages import charts, common, fields
from toolpulse.web.pages.rendering import Links, page_router, render
from toolpulse.web.standing import urgency

RANGES: Final = {6: "6 h", 24: "24 h", USUAL_HOURS: "7 days", 30 * 24: "30 days"}
MOST_INCIDENTS: Final = 10
MOST_EVENTS: Final = 50
AVERAGED_FROM: Final = 2 * DAY  # a shorter range gives no figure for a day

router = page_router()


class Reported(NamedTuple):
    """A change of shape that the monitor raised. It needs fewer calls than the counts do to show one."""

    time: float
    finding: Finding
    incident: str


@router.get("/tool")
def tool_page(
    request: Request,
    settings: CurrentSettings,
    name: str,
    environment: str | None = None,
    hours: Hours = USUAL_HOURS,
) -> Response:
    with Reader(settings.data_dir) as reader:
        try:
            asked = named_tool(reader.db, settings, name, environment)
        except HTTPException:
            if not incidents.load_for_tool(reader.db, name, environment):
                raise
            # A probe, a server or a tool that is only listed has incidents, and no calls to show.
            return RedirectResponse(Links(request).to("incidents", tool=name, environment=environment))
        places = ranked(reader.db, [each for each in tools.load_all(reader.db) if each.tool == asked.tool])
        listed = next(each for each in places if each.status.environment == asked.environment)
        if environment is None and places[0].severity in ("page", "warning"):
            listed = min(listed, places[0], key=lambda each: each.urgency)
        status = listed.status
        found = details(reader, status, hours)
        period = found.seen.period
        raised = sorted(incidents.load_parts(reader.db, *listed.subject), key=_open_first)
        mutes = operations.active_mutes(reader.db)
        probed = impact.probe_calls(reader, listed.subject, period)
        bodies = examples.latest(reader, listed.subject, period)
        shared = common.context(request, reader.db, settings)
    spans = [
        charts.Span(each.onset, each.resolved_at or period.until, each.severity)
        for each in raised
        if each.severity != "notice"
    ]
    timeline, total = charts.Timeline(period, spans), rates.summed(found.traffic)
    seen = [stats for stats in found.seen.fields if stats.calls]
    history = _history(found.history, raised, period)
    length, ongoing = period.until - period.since, {each.id for each in raised if each.resolved_at is None}
    return render(
        request,
        "tool.html",
        status=status,
        badges=listed.badges,
        environments=sorted(places, key=lambda each: each.status.environment),
        incidents=raised[:MOST_INCIDENTS],
        incident_count=len(raised),
        mutes=[
            mute
            for mute in mutes
            if (mute.tool == status.tool or (mute.detail.get("incident") in ongoing and not mute.target))
            and mute.detail.get("environment") in (None, status.environment)
        ],
        hours=hours,
        ranges=RANGES,
        rates=total,
        calls_a_day=total.calls * DAY / length if length >= AVERAGED_FROM else None,
        probed=probed,
        timeline=timeline,
        rows=timeline.rate_rows(found.traffic, found.step),
        fields={
            title: [
                fields.field_row(s, found.seen.schemas[side], bodies[side]) for s in seen if s.side == side
            ]
            for side, title in (("response", "Answer"), ("request", "Request"))
        },
        history=history[:MOST_EVENTS],
        history_count=len(history),
        **shared,
    )


def _open_first(incident: Incident) -> tuple[int, int]:
    return urgency(incident.severity, incident.open_findings) if incident.resolved_at is None else (1, 0)


def _history(
    events: list[SchemaEvent], raised: list[Incident], period: Period
) -> list[SchemaEvent | Reported]:
    """Newest first. A finding stands for the events that it tells of, and is listed while it is open."""
    reported = {
        finding.id: Reported(finding.onset, finding, incident.id)
        for incident in raised
        for finding in incident.findings
        if (kind_of(finding.kind).place is Place.CAUSE or finding.kind == "new_field")
        and (period.since <= finding.onset < period.until or finding.ended_at is None)
    }.values()
    untold = [event for event in events if not any(_tells(each.finding, event) for each in reported)]
    history: list[SchemaEvent | Reported] = [*reported, *untold]
    return sorted(history, key=lambda each: -each.time)


def _tells(finding: Finding, event: SchemaEvent) -> bool:
    about = finding.side == event.side and event.field in (finding.field, finding.after, *finding.covers)
    return about and window_of(finding.onset) <= event.time <= finding.detected_at + WINDOW
