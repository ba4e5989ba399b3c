"""The probes' section of an incident's page."""

from collections.abc import Mapping
from typing import Any

from toolpulse.config import Settings
from toolpulse.findings import Incident
from toolpulse.probes import review
from toolpulse.probes.recording import FAILED
from toolpulse.store.queries.reader import Reader


def load(reader: Reader, incident: Incident, settings: Settings) -> Mapping[str, Any] | None:
    results, marks = review.results_for(reader.db, incident), review.false_alarms(reader.db)
    failed = {f.tool: marks.mark_of(incident, f) for f in incident.findings if f.kind == FAILED}
    if not results and not failed:
        return None
    return {
        "probes": results,
        "marked": {probe: mark for probe, mark in failed.items() if mark},
        "unmarked": [probe for probe, mark in failed.items() if not mark],
    }
