"""What a channel is told, before it is put in that channel's format."""

import uuid
from collections.abc import Iterable
from typing import Final, Literal

import msgspec

from toolpulse.calls import Severity
from toolpulse.findings import RANK, Incident, on_one_server
from toolpulse.incidents.story import as_alerted

# `join` says that more tools broke. `update` is any other change, and must not page anyone again.
Action = Literal["trigger", "join", "update", "resolve"]

MAX_INCIDENTS: Final = 20


class Message(msgspec.Struct, kw_only=True):
    """The whole state of one alert, so that a later message makes up for any that was skipped."""

    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)  # the same on every retry
    action: Action
    time: float
    key: str
    severity: Severity
    incident_id: str  # this and the next four never change during an alert
    tool: str
    environment: str
    host: str | None
    started_at: float
    incidents: list[Incident]  # the open ones, or on a resolve all; at most MAX_INCIDENTS
    tools: list[str]  # of those incidents, without the cap

    @property
    def escalated(self) -> bool:
        """Whether this ends a warning only because a page has taken its place."""
        ongoing = (as_alerted(incident) for incident in self.incidents)
        return self.action == "resolve" and any(i and RANK[i.severity] > RANK[self.severity] for i in ongoing)


def broken_tools(incidents: Iterable[Incident]) -> list[str]:
    """The tools of one server that are as badly off as their incident. A wrapper is not one more."""
    tools = []
    for incident in incidents:
        findings = incident.findings if incident.resolved_at else incident.open_findings
        worst = [finding for finding in findings if finding.severity == incident.severity]
        tools += [incident.tool, *(finding.tool for finding in worst if on_one_server(finding, worst[0]))]
    return list(dict.fromkeys(tools))


def alert_key(incident: Incident) -> str:
    """A page's key is its incident's id. A warning's differs, so that rising to a page notifies anew."""
    return incident.id if incident.severity == "page" else f"{incident.id}-{incident.severity}"


def message_about(incident: Incident, action: Action = "trigger") -> Message:
    """The message that the incident would send on its own."""
    started_at = incident.paged_at or incident.opened_at
    return Message(
        action=action,
        time=(action == "resolve" and incident.resolved_at) or started_at,
        key=alert_key(incident),
        severity=incident.severity,
        incident_id=incident.id,
        tool=incident.tool,
        environment=incident.environment,
        host=incident.host,
        started_at=started_at,
        incidents=[incident],
        tools=broken_tools([incident]),
    )
