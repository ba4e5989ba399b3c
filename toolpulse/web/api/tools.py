"""Routes that read tools, and the gathering that their pages share."""

import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any, Final

from fastapi import Depends, HTTPException, Query, Response

from toolpulse.calls import HOUR, WINDOW, Severity
from toolpulse.errors import ToolPulseError
from toolpulse.findings import Finding, ToolStatus, loudest
from toolpulse.monitor import operations
from toolpulse.store.documents import iso, tool_document
from toolpulse.store.queries import impact, rates
from toolpulse.store.queries.diff import Sample, sample
from toolpulse.store.queries.history import SchemaEvent, fields_and_events
from toolpulse.store.queries.rates import Rates
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject, find_tool
from toolpulse.store.sqlite import aliases, incidents, tools
from toolpulse.web.api.evidence import rates_document
from toolpulse.web.api.incidents import finding_texts, matches
from toolpulse.web.api.routing import Paging, answer, api_router
from toolpulse.web.dependencies import CurrentSettings, Database
from toolpulse.web.standing import tool_badges, urgency

RECENT_HOURS: Final = 24
USUAL_HOURS: Final = 7 * 24
MAX_HOURS: Final = 366 * 24

Hours = Annotated[int, Query(ge=1, le=MAX_HOURS)]

router = api_router()


@dataclass(frozen=True)
class Listed:
    status: ToolStatus
    ongoing: list[Finding]
    badges: list[str]

    @property
    def severity(self) -> Severity | None:
        return loudest(self.ongoing) if self.ongoing else None

    @property
    def urgency(self) -> tuple[int, int]:
        return urgency(self.severity, self.ongoing) if self.severity else (1, 0)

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


def named_tool(
    db: Database, settings: CurrentSettings, name: str, environment: str | None = None
) -> ToolStatus:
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


NamedTool = Annotated[ToolStatus, Depends(named_tool)]


def ranked(db: sqlite3.Connection, statuses: list[ToolStatus], search: str = "") -> list[Listed]:
    """Those with an open incident first, the most urgent on top, and then the busiest."""
    names, mutes = aliases.load_tools(db), operations.active_mutes(db)
    ongoing: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for incident in incidents.load_open(db):
        for finding in incident.open_findings:
            ongoing[names.get(finding.tool, finding.tool), finding.environment].append(finding)
    found = []
    for status in statuses:
        findings = ongoing[status.tool, status.environment]
        badges = tool_badges(status, findings, mutes)
        about = (status.tool, status.host, status.environment, status.state)
        if matches(search, *about, *badges, *finding_texts(findings)):
            found.append(Listed(status, findings, badges))
    return sorted(found, key=lambda each: (each.urgency, -each.status.calls_per_day))


def recent_period(now: float) -> Period:
    until = (now // HOUR + 1) * HOUR
    return Period(until - RECENT_HOURS * HOUR, until)


def recent_rates(reader: Reader, now: float) -> dict[Subject, list[Rates]]:
    """By the hour. A tool without calls in that time is left out."""
    period = recent_period(now)
    return rates.of_all_tools(reader, period.since, period.until, HOUR)


def details(reader: Reader, status: ToolStatus, hours: int) -> Details:
    """The last hours, or for a tool that was quiet in all of them, the hours up to its last call."""
    subject, seconds = Subject(status.tool, status.environment), hours * HOUR
    now = tools.present(tools.load_all(reader.db))
    end = now if now - status.last_seen < seconds - WINDOW else status.last_seen
    since = max(end - seconds, min(status.first_seen, end - HOUR))
    step = impact.step_for(end - since)
    whole = max(step, WINDOW)
    period = Period(since // whole * whole, (end // step + 1) * step)
    fields, events = fields_and_events(reader, subject, period)
    return Details(
        step, impact.traffic(reader, subject, period, step), sample(reader, subject, period, fields), events
    )


@router.get("/tools")
def list_tools(settings: CurrentSettings, paging: Paging, q: str = "") -> Response:
    with Reader(settings.data_dir) as reader:
        statuses = tools.load_all(reader.db)
        page = paging.of(ranked(reader.db, statuses, q))
        recent = recent_rates(reader, tools.present(statuses))

    def describe(listed: Listed) -> dict[str, Any]:
        timeline = rates_document(recent.get(listed.subject, []), HOUR)
        return tool_document(listed.status) | {"open_severity": listed.severity, "timeline": timeline}

    return answer(page.document(describe))


@router.get("/tool")
def one_tool(status: NamedTool, settings: CurrentSettings, hours: Hours = USUAL_HOURS) -> Response:
    with Reader(settings.data_dir) as reader:
        return answer({"status": tool_document(status)} | details(reader, status, hours).document())
