"""The probes' section of an incident's page."""

from collections.abc import Mapping
from typing import Any

from toolpulse.config import Settings
from toolpulse.findings import Incident
from toolpulse.probes import review
from toolpulse.store.queries.reader import Reader


def load(reader: Reader, incident: Incident, settings: Settings) -> Mapping[str, Any] | None:
    results, is_alarm = review.results_for(reader.db, incident), review.is_alarm(incident)
    if not results and not is_alarm:
        return None
    return {
        "probes": results,
        "is_alarm": is_alarm,
        "marked": review.false_alarms(reader.db).get(incident.id),
    }
