"""Gathers what is stored about one incident, for its page, the API and its report alike."""

import math
from dataclasses import dataclass
from typing import Final, NamedTuple

import msgspec

from toolpulse.calls import DAY, HOUR, WINDOW
from toolpulse.errors import ToolPulseError
from toolpulse.findings import Incident, ToolStatus
from toolpulse.store.queries import examples, impact, periods
from toolpulse.store.queries.diff import Diff, diff
from toolpulse.store.queries.rates import Rates
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject, window_of
from toolpulse.store.sqlite import actions, aliases, tools
from toolpulse.store.sqlite.actions import Action

SHORTEST_LEAD: Final = 1.5 * HOUR  # of normal traffic, shown before the onset
FEWEST_LEAD_STEPS: Final = 12
CALLS_PER_STEP: Final = 20  # with fewer, a rate is mostly noise
COARSEST_FOR_VOLUME: Final = 6 * HOUR
MOST_CHARTED_FIELDS: Final = 3


class Traffic(NamedTuple):
    calls: int = 0
    errors: int = 0
    latency_ms: float | None = None


@dataclass(frozen=True)
class Evidence:
    subject: Subject
    status: ToolStatus | None
    onset: float  # of the likely cause. An effect's onset is an estimate, which may lie before it.
    end: float  # the present, while the incident is open
    period: Period  # of the timeline
    step: int
    traffic: list[Rates]
    fields: list[impact.FieldSeries]
    diff: Diff | None
    before: examples.Example | None
    after: examples.Example | None
    callers: list[impact.Caller]
    actions: list[Action]


def gather(reader: Reader, incident: Incident) -> Evidence:
    subject = Subject(aliases.names_of(reader.db, incident.tool)[0], incident.environment)
    statuses = tools.load_all(reader.db)
    status = next((each for each in statuses if (each.tool, each.environment) == subject), None)
    own = [finding for finding in incident.findings if finding.tool == incident.tool]
    onset = incident.findings[0].onset if incident.findings else incident.onset
    now = max(tools.present(statuses), incident.resolved_at or 0, incident.opened_at)
    end = incident.resolved_at or now
    period, step = _timeline(onset, end, now, status)
    baseline = periods.baseline(reader, subject, incident.onset)
    # The rate of empty answers already tells of a list that is often empty.
    emptied = {finding.field for finding in own if finding.kind == "empty_rate"}
    charted = [f for f in own if f.kind != "distribution" or f.field not in emptied][:MOST_CHARTED_FIELDS]
    series = filter(None, (impact.of_field(reader, subject, period, step, each) for each in charted))
    before, after = examples.around(reader, subject, own[0], baseline) if own else (None, None)
    try:
        since_cause = msgspec.structs.replace(incident, onset=onset)
        compared = diff(reader, subject, incident=since_cause, baseline=baseline)
    except ToolPulseError:  # its calls have expired or were purged
        compared = None
    return Evidence(
        subject=subject,
        status=status,
        onset=onset,
        end=end,
        period=period,
        step=step,
        traffic=impact.traffic(reader, subject, period, step),
        fields=list({each[:4]: each for each in series}.values()),
        diff=compared,
        before=before,
        after=after,
        callers=impact.callers(reader, subject, Period(onset, end + 1)),
        actions=[action for action in actions.since(reader.db) if _concerns(action, incident)],
    )


def traffic_around(reader: Reader, evidence: Evidence) -> tuple[Traffic, Traffic]:
    """In the week before the onset, and from then to the end."""
    rows = reader.rows(
        "SELECT time >= to_timestamp($onset), count(*), count(*) FILTER (failed), median(duration_ms) "
        "FROM calls WHERE tool = $tool AND environment = $environment AND probe IS NOT TRUE "
        f"AND time BETWEEN to_timestamp($onset - {periods.BASELINE_SPAN}) AND to_timestamp($end) GROUP BY 1",
        evidence.subject._asdict() | {"onset": evidence.onset, "end": evidence.end},
    )
    found = {during: Traffic(*totals) for during, *totals in rows}
    return found.get(False, Traffic()), found.get(True, Traffic())


def _timeline(onset: float, end: float, now: float, status: ToolStatus | None) -> tuple[Period, int]:
    calls_per_day = status.calls_per_day if status else 0
    if status and (age := status.last_seen - status.first_seen) < DAY:  # that is only its calls so far
        calls_per_day = status.calls * DAY / max(age, HOUR)
    finest = min(CALLS_PER_STEP * DAY / calls_per_day, COARSEST_FOR_VOLUME) if calls_per_day else WINDOW
    lead = max(SHORTEST_LEAD, (end - onset) / 2, FEWEST_LEAD_STEPS * finest)
    until = min(end + lead / 2, now)
    step = impact.step_for(until - onset + lead, finest)
    whole = max(step, WINDOW)  # fields are counted by the window
    # A step begins with the onset's window, or hours of healthy calls would hide a fresh break.
    since = window_of(onset) - math.ceil(lead / whole) * whole
    return Period(since, since + ((until - since) // step + 1) * step), step


def _concerns(action: Action, incident: Incident) -> bool:
    if action.action not in (actions.MUTE, actions.UNMUTE):
        return action.target in (incident.id, *(finding.id for finding in incident.findings))
    began_in_time = incident.resolved_at is None or action.time <= incident.resolved_at
    return (
        action.tool in incident.tools
        and action.detail.get("environment") in (None, incident.environment)
        and began_in_time
        and (action.expires_at or action.time) >= incident.opened_at
    )
