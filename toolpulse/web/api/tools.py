"""Routes that read tools, and the gathering that their pages share."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any, Final

from fastapi import Depends, HTTPException, Query, Response

from toolpulse.calls import HOUR, WINDOW, Severity
from toolpulse.errors import ToolPulseError
from toolpulse.findings import RANK, Incident, ToolStatus
from toolpulse.store.documents import iso, tool_document
from toolpulse.store.queries import impact, rates
from toolpulse.store.queries.diff import Sample, sample
from toolpulse.store.queries.history import SchemaEvent, schema_events
from toolpulse.store.queries.rates import Rates
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject, find_tool
from toolpulse.store.sqlite import tools
from toolpulse.web.api.evidence import rates_document
from toolpulse.web.api.incidents import matches, select
from toolpulse.web.api.routing import Paging, answer, api_router
from toolpulse.web.dependencies import CurrentSettings, Database

RECENT_HOURS: Final = 24
USUAL_HOURS: Final = 7 * 24
MAX_HOURS: Final = 366 * 24

Hours = Annotated[int, Query(ge=1, le=MAX_HOURS)]

router = api_router()


@dataclass(frozen=True)
class Listed:
    status: ToolStatus
    severity: Severity | None  # of its worst open incident

    @property
    def subject(self) -> Subject:
        return Subject(self.status.tool, self.status.environment)


@dataclass(frozen=True)
class Details:
    step: int
    traffic: list[Rates]
    seen: Sample
    history: list[SchemaEvent]

    def document(self) -> dict[str, Any]:
        return {
            "period": self.seen.document(),
            "timeline": rates_document(self.traffic, self.step),
            "fields": [stats.document() for stats in self.seen.fields],
            "schema_history": [event._asdict() | {"time": iso(event.time)} for event in self.history],
        }


def _named(db: Database, settings: CurrentSettings, name: str, environment: str | None = None) -> ToolStatus:
    """Names hold slashes and dots, which clients and proxies rewrite in a path, so they go in the query."""
    try:
        tool = find_tool(db, name)
    except ToolPulseError as error:
        raise HTTPException(HTTPStatus.NOT_FOUND, str(error)) from None
    known = {status.environment: status for status in tools.load_all(db) if status.tool == tool}
    if environment is None:
        return known.get(settings.environment) or next(iter(known.values()))
    if environment not in known:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"That tool has calls only in {', '.join(known)}.")
    return known[environment]


NamedTool = Annotated[ToolStatus, Depends(_named)]


def ranked(statuses: list[ToolStatus], unresolved: list[Incident], search: str) -> list[Listed]:
    """Those with an open incident first, then the busiest."""
    by_severity = sorted(
        (f for each in unresolved for f in each.open_findings), key=lambda f: RANK[f.severity]
    )
    worst = {(finding.tool, finding.environment): finding.severity for finding in by_severity}
    found = [
        Listed(status, worst.get((status.tool, status.environment)))
        for status in statuses
        if matches(search, status.tool, status.host, status.environment, status.state)
    ]
    return sorted(found, key=lambda e: (-RANK[e.severity] if e.severity else 1, -e.status.calls_per_day))


def recent_rates(reader: Reader, now: float) -> dict[Subject, list[Rates]]:
    """By the hour. A tool without calls in that time is left out."""
    until = (now // HOUR + 1) * HOUR
    return rates.of_all_tools(reader, until - RECENT_HOURS * HOUR, until, HOUR)


def details(reader: Reader, status: ToolStatus, hours: int) -> Details:
    """The last hours, or for a tool that was quiet in all of them, the hours up to its last call."""
    subject, seconds = Subject(status.tool, status.environment), hours * HOUR
    now = tools.present(tools.load_all(reader.db))
    end = now if now - status.last_seen < seconds - WINDOW else status.last_seen
    since = max(end - seconds, min(status.first_seen, end - HOUR))
    step = impact.step_for(end - since)
    whole = max(step, WINDOW)
    period = Period(since // whole * whole, (end // step + 1) * step)
    return Details(
        step,
        impact.traffic(reader, subject, period, step),
        sample(reader, subject, period),
        schema_events(reader, subject, period),
    )


@router.get("/tools")
def list_tools(settings: CurrentSettings, paging: Paging, q: str = "") -> Response:
    with Reader(settings.data_dir) as reader:
        statuses = tools.load_all(reader.db)
        page = paging.of(ranked(statuses, select(reader.db, "open"), q))
        recent = recent_rates(reader, tools.present(statuses))

    def describe(listed: Listed) -> dict[str, Any]:
        timeline = rates_document(recent.get(listed.subject, []), HOUR)
        return tool_document(listed.status) | {"open_severity": listed.severity, "timeline": timeline}

    return answer(page.document(describe))


@router.get("/tool")
def one_tool(status: NamedTool, settings: CurrentSettings, hours: Hours = USUAL_HOURS) -> Response:
    with Reader(settings.data_dir) as reader:
        return answer({"status": tool_document(status)} | details(reader, status, hours).document())
