"""The overview, the list of incidents, and the page of activity."""

from typing import Final, NamedTuple

from fastapi import Request, Response

from toolpulse import wording
from toolpulse.monitor import operations
from toolpulse.store.queries.rates import Rates
from toolpulse.store.queries.reader import Reader
from toolpulse.store.sqlite import actions, tools
from toolpulse.web.api.incidents import State, select
from toolpulse.web.api.routing import Paging
from toolpulse.web.api.status import own_status
from toolpulse.web.api.tools import ranked, recent_rates
from toolpulse.web.dependencies import CurrentSettings, Database
from toolpulse.web.pages import charts, formats
from toolpulse.web.pages.rendering import page_router, render

MOST_CARDS: Final = 4
MOST_OPEN_SHOWN: Final = 20

router = page_router()


class Trend(NamedTuple):
    spark: charts.Spark
    total: str
    unit: str
    kind: str  # of the finding that colours it


@router.get("/")
def overview(request: Request, settings: CurrentSettings, paging: Paging, q: str = "") -> Response:
    with Reader(settings.data_dir) as reader:
        statuses, unresolved = tools.load_all(reader.db), select(reader.db, "open")
        state = own_status(reader.db, settings, statuses)
        recent = recent_rates(reader, state.present)
        mutes = operations.active_mutes(reader.db)
    page = paging.of(ranked(statuses, unresolved, q))
    return render(
        request,
        "overview.html",
        own_status=state,
        statuses=statuses,
        unresolved=unresolved,
        cards=unresolved[:MOST_CARDS],
        further=unresolved[MOST_CARDS:MOST_OPEN_SHOWN],
        page=page,
        trends={listed.subject: _trends(recent.get(listed.subject, [])) for listed in page.items},
        tones={
            (finding.tool, finding.environment, finding.kind): finding.severity
            for incident in unresolved
            for finding in incident.findings
            if finding.ended_at is None
        },
        muted={(mute.tool, mute.detail.get("environment")) for mute in mutes},
        q=q,
    )


@router.get("/incidents")
def incident_list(
    request: Request, db: Database, paging: Paging, state: State = "all", q: str = ""
) -> Response:
    return render(request, "incidents.html", page=paging.of(select(db, state, q=q)), state=state, q=q)


@router.get("/activity")
def activity(request: Request, db: Database, settings: CurrentSettings, paging: Paging) -> Response:
    return render(
        request,
        "activity.html",
        channels=own_status(db, settings, []).channels,
        mutes=operations.active_mutes(db),
        page=paging.of(actions.since(db)[::-1]),
    )


def _trends(points: list[Rates]) -> list[Trend]:
    calls = sum(point.calls for point in points)
    trends = [
        Trend(charts.spark([point.calls for point in points]), wording.count(calls), "calls", "silence")
    ]
    for column, unit, kind in (("errors", "errors", "error_rate"), ("empties", "empty", "empty_rate")):
        counts = [getattr(point, column) for point in points]
        shares = [point.per_call(count) for point, count in zip(points, counts, strict=True)]
        total = wording.percent(sum(counts) / calls) if calls else formats.NOTHING
        trends.append(Trend(charts.spark(shares, charts.LOWEST_RATE_SCALE), total, unit, kind))
    return trends
