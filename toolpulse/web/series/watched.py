"""Metrics of the watched tools: their traffic, their drift and their incidents."""

from collections.abc import Iterator
from contextlib import closing
from typing import Final

from prometheus_client.core import Metric

from toolpulse.alerts.message import broken_tools
from toolpulse.alerts.routing import Routing
from toolpulse.config import Settings
from toolpulse.findings import RANK, Incident
from toolpulse.incidents.story import as_alerted
from toolpulse.store.sqlite import incidents, tools
from toolpulse.store.state import connect
from toolpulse.web.series.families import counter, gauge

TOOL: Final = ("tool", "environment")
STATES: Final = ("learning", "watching", "pinned")

# Each metric's name, the attribute of ToolStatus that it shows, and its help.
COUNTERS: Final = (
    ("calls", "calls", "Calls to the tool."),
    ("call_errors", "errors", "Calls that failed."),
    ("call_empties", "empties", "Calls with an empty answer."),
    ("call_retries", "retries", "Calls that repeated one just made."),
    ("timed_calls", "timed", "Calls whose duration is known."),
    ("call_duration_seconds", "duration_seconds", "Time spent in calls."),
    ("shield_repaired", "repaired", "Answers that the shield repaired."),
    ("shield_blocked", "blocked", "Answers that the shield blocked."),
)
GAUGES: Final = (
    (
        "drift_score",
        "drift_score",
        "The strongest evidence of change over its threshold: 1 raises a finding.",
    ),
    ("kl_divergence", "divergence", "The largest KL divergence at the last window's close, in nats."),
    ("fields", "fields", "Fields that are profiled."),
    ("last_call_timestamp_seconds", "last_seen", "When the tool was last called."),
)


def tool_metrics(settings: Settings) -> Iterator[Metric]:
    with closing(connect(settings.data_dir)) as db:
        # Oldest first, so that new tools never push an old one past the cap.
        statuses = sorted(tools.load_all(db), key=lambda status: status.first_seen)
    for name, attribute, meaning in COUNTERS:
        yield counter(
            name, meaning, TOOL, (((s.tool, s.environment), getattr(s, attribute)) for s in statuses)
        )
    for name, attribute, meaning in GAUGES:
        yield gauge(
            name, meaning, TOOL, (((s.tool, s.environment), getattr(s, attribute)) for s in statuses), max
        )
    yield gauge(
        "tool_learning",
        "1 while the tool has too little history to be watched.",
        TOOL,
        (((s.tool, s.environment), s.state == "learning") for s in statuses),
    )
    by_state = (((state,), sum(s.state == state for s in statuses)) for state in STATES)
    yield gauge("tools", "Tools in each state.", ["state"], by_state)


def incident_metrics(settings: Settings) -> Iterator[Metric]:
    with closing(connect(settings.data_dir)) as db:
        opened = sorted(incidents.load_open(db), key=lambda i: (-RANK[i.severity], i.opened_at))
    by_severity = (((severity,), sum(i.severity == severity for i in opened)) for severity in RANK)
    yield gauge("open_incidents", "Open incidents.", ["severity"], by_severity)
    shielded = (
        f for incident in opened for f in incident.open_findings if f.shield and f.shield.mode != "off"
    )
    yield gauge(
        "shield_up",
        "1 while the tool is shielded.",
        TOOL,
        (((f.tool, f.environment), 1) for f in shielded),
        max,
    )
    routing = Routing(settings)
    alerting = [view for incident in opened if (view := as_alerted(incident))]
    yield gauge(
        "alerting_incidents",
        "The tool's open incidents that call for an alert: no notices, and none muted or in shadow mode.",
        [*TOOL, "host", "severity", "direct"],
        (
            ((tool, i.environment, i.host or "", i.severity, _direct(routing, i)), 1)
            for i in alerting
            for tool in broken_tools([i])
        ),
    )
    yield gauge(
        "alerting_findings",
        "The open findings of those incidents.",
        [*TOOL, "kind", "field", "severity"],
        (
            ((f.tool, i.environment, f.kind, f.field or "", f.severity), 1)
            for i in alerting
            for f in i.open_findings
        ),
    )


def _direct(routing: Routing, incident: Incident) -> str:
    """Whether ToolPulse hands the incident to a pager itself, in which case Prometheus should not."""
    return "true" if any(routing.channels[name].is_pager for name in routing.views(incident)) else "false"
