"""The probes' section of an incident's page."""

import math
from collections.abc import Mapping
from typing import Any, Final

from toolpulse.config import Settings
from toolpulse.findings import Incident
from toolpulse.probes import review
from toolpulse.store import probes
from toolpulse.store.queries.reader import Reader

LATER_RUNS_SHOWN: Final = 3


def load(reader: Reader, incident: Incident, settings: Settings) -> Mapping[str, Any] | None:
    """Of each probe concerned: the run that raised the incident or that it set off, and the latest since."""
    own = (incident.tool, incident.environment)
    states = probes.load_states(reader.db)
    states = [s for s in states if (s.probe, s.environment) == own or review.concerns(incident, s)]
    if not states and not review.is_alarm(incident):
        return None
    causes = {finding.evidence.get("run") for finding in incident.findings}
    shown = []
    for each in review.standings(reader.db, states):
        during = [
            run for run in each.runs if incident.onset <= run.time <= (incident.resolved_at or math.inf)
        ]
        later = during[:LATER_RUNS_SHOWN]
        runs = [r for r in each.runs if r in later or r.incident_id == incident.id or r.id in causes]
        shown.append((each, runs))
    marked = review.false_alarms(reader.db).get(incident.id)
    return {"probes": shown, "is_alarm": review.is_alarm(incident), "marked": marked}
