"""The calls that showed an incident's break."""

import csv
import io
import re
from typing import Any, Final, NamedTuple

from toolpulse.calls import MINUTE
from toolpulse.config.web import WebSettings
from toolpulse.findings import Finding, Incident
from toolpulse.store.documents import iso
from toolpulse.store.queries.export import FORMULA_START
from toolpulse.store.queries.reader import Reader

_OF_INCIDENT: Final = "FROM affected_calls WHERE incident_id = $id AND time >= to_timestamp($since)"


class AffectedCall(NamedTuple):
    time: float
    id: str
    tool: str
    agent: str | None
    session: str | None
    trace_id: str | None
    shield: str | None  # "repaired" or "blocked"
    shield_skipped: str | None

    @property
    def fate(self) -> str:
        why = f" ({self.shield_skipped.replace('_', ' ')})" if self.shield_skipped else ""
        return self.shield or f"reached the agent{why}"

    def document(self, web: WebSettings) -> dict[str, Any]:
        return self._asdict() | {"time": iso(self.time), "trace_url": web.link_to_trace(self.trace_id)}


class Totals(NamedTuple):
    calls: int
    repaired: int
    blocked: int
    sessions: int
    traces: int
    agents: list[str]
    first: float | None
    last: float | None

    @property
    def reached_agents(self) -> int:
        return self.calls - self.repaired - self.blocked

    def document(self) -> dict[str, Any]:
        times = {"first": self.first and iso(self.first), "last": self.last and iso(self.last)}
        return self._asdict() | times | {"reached_agents": self.reached_agents}


def totals(reader: Reader, incident: Incident) -> Totals:
    [row] = reader.rows(
        "SELECT count(*), count(*) FILTER (shield = 'repaired'), count(*) FILTER (shield = 'blocked'), "
        "count(DISTINCT session), count(DISTINCT trace_id), "
        "coalesce(list_sort(list_distinct(list(DISTINCT agent))), []), epoch(min(time)), epoch(max(time)) "
        + _OF_INCIDENT,
        _values(incident),
    )
    return Totals(*row)


def calls(
    reader: Reader, incident: Incident, limit: int | None = None, offset: int = 0
) -> list[AffectedCall]:
    """Oldest first."""
    query = (
        f"SELECT epoch(time), {', '.join(AffectedCall._fields[1:])} {_OF_INCIDENT} "
        "ORDER BY 1, 2 LIMIT $limit OFFSET $offset"
    )
    return [
        AffectedCall(*row)
        for row in reader.rows(query, _values(incident) | {"limit": limit, "offset": offset})
    ]


def caveats(incident: Incident) -> list[str]:
    """Where the list is not all that went wrong."""
    told = (f for f in incident.findings if f.severity != "notice" and f.kind != "retry_rate")
    return [f"{why}: {finding.summary}." for finding in told if (why := _caveat(finding))]


def as_csv(found: list[AffectedCall], web: WebSettings) -> str:
    """A spreadsheet would run a name that looks like a formula, so such a name begins with an apostrophe."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow([*AffectedCall._fields, "trace_url"])
    for call in found:
        writer.writerow(re.sub(FORMULA_START, r"'\1", value or "") for value in call.document(web).values())
    return text.getvalue()


def _caveat(finding: Finding) -> str:
    if not finding.signs:
        return "No single call is known to show this, so none is listed for it"
    if finding.kind == "relation":
        return "Only a sample of the calls is checked for this"
    return "Calls from before this was detected may be missing" if "where" in finding.evidence else ""


def _values(incident: Incident) -> dict[str, Any]:
    """The time lets DuckDB skip older files."""
    onset = min((finding.onset for finding in incident.findings), default=incident.onset)
    return {"id": incident.id, "since": onset - MINUTE}
