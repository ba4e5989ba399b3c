"""The overview, and the list of incidents."""

from collections import Counter
from typing import Final, NamedTuple

from fastapi import Request, Response

from toolpulse import wording
from toolpulse.findings import Finding
from toolpulse.store.queries.first_report import first_report, pin_advice
from toolpulse.store.queries.rates import Rates
from toolpulse.store.queries.reader import Reader
from toolpulse.store.sqlite import tools
from toolpulse.web.api.incidents import State, select
from toolpulse.web.api.routing import Paging
from toolpulse.web.api.status import own_status
from toolpulse.web.api.tools import ranked, recent_period, recent_rates
from toolpulse.web.dependencies import CurrentSettings, Database
from toolpulse.web.pages import charts, common, formats
from toolpulse.web.pages.rendering import page_router, render

MOST_CARDS: Final = 4
MOST_OPEN_SHOWN: Final = 20

router = page_router()


class Trend(NamedTuple):
    spark: charts.Spark
    total: str
    unit: str
    tone: str  # the severity of an open finding about it


@router.get("/")
def overview(request: Request, settings: CurrentSettings, paging: Paging, q: str = "") -> Response:
    with Reader(settings.data_dir) as reader:
        statuses, unresolved = tools.load_all(reader.db), select(reader.db, "open")
        state = own_status(reader.db, settings, statuses)
        recent = recent_rates(reader, state.present)
        matching = select(reader.db, "open", q=q) if q else unresolved
        page = paging.of(ranked(reader.db, statuses, q))
        shared = common.context(request, reader.db, settings)
    return render(
        request,
        "overview.html",
        own_status=state,
        states=Counter("ignored" if each.rule.get("ignore") else each.state for each in statuses),
        unresolved=unresolved,
        matching=matching,
        cards=matching[:MOST_CARDS],
        further=matching[MOST_CARDS:MOST_OPEN_SHOWN],
        since=recent_period(state.present).since,
        page=page,
        trends={each.subject: _trends(recent.get(each.subject, []), each.ongoing) for each in page.items},
        q=q,
        problems=[] if q else first_report(statuses, statuses),
        pin_advice=pin_advice(statuses),
        **shared,
    )


@router.get("/incidents")
def incident_list(
    request: Request,
    db: Database,
    settings: CurrentSettings,
    paging: Paging,
    state: State = "all",
    q: str = "",
    tool: str | None = None,
    environment: str | None = None,
) -> Response:
    return render(
        request,
        "incidents.html",
        page=paging.of(select(db, state, q=q, tool=tool, environment=environment)),
        state=state,
        q=q,
        scope={name: value for name, value in (("tool", tool), ("environment", environment)) if value},
        **common.context(request, db, settings),
    )


def _trends(points: list[Rates], ongoing: list[Finding]) -> list[Trend]:
    calls, tones = sum(point.calls for point in points), {each.kind: each.severity for each in ongoing}
    trends = [
        Trend(
            charts.spark([point.calls for point in points]),
            wording.count(calls),
            "calls",
            tones.get("silence", ""),
        )
    ]
    for column, unit, kind in (("errors", "errors", "error_rate"), ("empties", "empty", "empty_rate")):
        counts = [getattr(point, column) for point in points]
        shares = [point.per_call(count) for point, count in zip(points, counts, strict=True)]
        total = wording.percent(sum(counts) / calls) if calls else formats.NOTHING
        trends.append(Trend(charts.spark(shares, charts.LOWEST_RATE_SCALE), total, unit, tones.get(kind, "")))
    return trends
