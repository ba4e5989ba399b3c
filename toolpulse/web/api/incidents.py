"""Routes that read incidents."""

import sqlite3
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from typing import Annotated, Literal

from fastapi import Depends, HTTPException, Response

from toolpulse.alerts.report import report
from toolpulse.alerts.status import deliveries
from toolpulse.errors import ToolPulseError
from toolpulse.findings import Finding, Incident
from toolpulse.probes import review
from toolpulse.store.documents import incident_document
from toolpulse.store.queries import affected
from toolpulse.store.queries.evidence import gather
from toolpulse.store.queries.reader import Reader
from toolpulse.store.sqlite import incidents
from toolpulse.web.api.evidence import evidence_document
from toolpulse.web.api.routing import HEADERS, Page, Paging, answer, api_router
from toolpulse.web.dependencies import CurrentSettings, Database
from toolpulse.web.standing import incident_badges, urgency

State = Literal["open", "resolved", "all"]

router = api_router()


def _named(incident_id: str, db: Database) -> Incident:
    try:
        return incidents.find(db, incident_id)
    except ToolPulseError as error:
        raise HTTPException(HTTPStatus.NOT_FOUND, str(error)) from None


NamedIncident = Annotated[Incident, Depends(_named)]


def select(
    db: sqlite3.Connection,
    state: State,
    *,
    q: str = "",
    tool: str | None = None,
    environment: str | None = None,
) -> list[Incident]:
    """Open ones first, the most urgent of them on top. Otherwise the newest come first."""
    if tool is not None:
        found = incidents.load_for_tool(db, tool)
    else:
        found = incidents.load_open(db) if state == "open" else incidents.load_all(db)
    chosen = (
        each
        for each in found
        if state in ("all", "open" if each.resolved_at is None else "resolved")
        and environment in (None, each.environment)
    )
    if q.strip():
        marks = review.false_alarms(db)
        chosen = (each for each in chosen if matches(q, *_texts(each), *incident_badges(each, marks)))
    return sorted(
        chosen, key=lambda e: urgency(e.severity, e.open_findings) if e.resolved_at is None else (1, 0)
    )


def _texts(incident: Incident) -> Iterator[str | None]:
    yield from (incident.id, *incident.tools, incident.environment, incident.host, incident.title)
    yield from (*incident.agents, "open" if incident.resolved_at is None else "resolved")
    yield from finding_texts(incident.findings)


def finding_texts(findings: Iterable[Finding]) -> Iterator[str | None]:
    """What a search looks through."""
    for finding in findings:
        yield from (finding.id, finding.kind, finding.field, *finding.covers, finding.summary)


def matches(search: str, *texts: str | None) -> bool:
    """Whether each word of the search is somewhere in the texts, in any case."""
    within = " ".join(filter(None, texts)).casefold()
    return all(word in within for word in search.casefold().split())


@router.get("/incidents")
def list_incidents(
    db: Database,
    paging: Paging,
    state: State = "open",
    q: str = "",
    tool: str | None = None,
    environment: str | None = None,
) -> Response:
    found = select(db, state, q=q, tool=tool, environment=environment)
    return answer(paging.of(found).document(incident_document))


@router.get("/incidents/{incident_id}")
def one_incident(incident: NamedIncident) -> Response:
    return answer(incident_document(incident))


@router.get("/incidents/{incident_id}/evidence")
def evidence(incident: NamedIncident, settings: CurrentSettings) -> Response:
    with Reader(settings.data_dir) as reader:
        return answer(evidence_document(gather(reader, incident), deliveries(reader.db, incident.id)))


@router.get("/incidents/{incident_id}/affected")
def affected_calls(incident: NamedIncident, settings: CurrentSettings, paging: Paging) -> Response:
    with Reader(settings.data_dir) as reader:
        totals = affected.totals(reader, incident)
        page = paging.of(range(totals.calls))
        calls = affected.calls(reader, incident, page.limit, page.offset)
    listed = Page(calls, page.total, page.limit, page.offset).document(
        lambda call: call.document(settings.web)
    )
    return answer(listed | {"totals": totals.document(), "caveats": affected.caveats(incident)})


@router.get("/incidents/{incident_id}/affected.csv")
def affected_calls_as_csv(incident: NamedIncident, settings: CurrentSettings) -> Response:
    with Reader(settings.data_dir) as reader:
        text = affected.as_csv(affected.calls(reader, incident), settings.web)
    return Response(text, headers=HEADERS, media_type="text/csv")


@router.get("/incidents/{incident_id}/report")
def written_up(incident: NamedIncident, settings: CurrentSettings, vendor: bool = False) -> Response:
    with Reader(settings.data_dir) as reader:
        text = report(reader, incident, settings, for_vendor=vendor)
    return Response(text, headers=HEADERS, media_type="text/markdown")
