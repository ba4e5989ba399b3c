"""An incident's evidence as JSON."""

from typing import Any

from toolpulse.alerts.status import Delivery
from toolpulse.store.documents import action_document, iso
from toolpulse.store.queries.evidence import Evidence
from toolpulse.store.queries.rates import Rates
from toolpulse.web.api.status import delivery_document


def evidence_document(evidence: Evidence, deliveries: list[Delivery]) -> dict[str, Any]:
    fields = [
        each._asdict() | {"points": [{"start": iso(at), "value": v} for at, v in each.points.items()]}
        for each in evidence.fields
    ]
    shown = {"before": evidence.before, "after": evidence.after}
    rates = rates_document(evidence.traffic, evidence.step)
    return {
        "timeline": {"onset": iso(evidence.onset), **rates, "fields": fields},
        "diff": evidence.diff and evidence.diff.document(),
        "examples": {name: e and e._asdict() | {"time": iso(e.time)} for name, e in shown.items()},
        "callers": [caller._asdict() for caller in evidence.callers],
        "deliveries": [delivery_document(each) for each in deliveries],
        "actions": [action_document(action) for action in evidence.actions],
    }


def rates_document(points: list[Rates], step: int) -> dict[str, Any]:
    return {"step": step, "points": [{"start": iso(point.start)} | point.document() for point in points]}
