"""Turns a condition that a source states into a report like any detector's."""

from typing import Final

import msgspec

from toolpulse.calls import Condition
from toolpulse.detect.alarm import stable_id
from toolpulse.findings import Finding, Report
from toolpulse.kinds import kind_of

UNUSED: Final = "unused"  # the exemption of a tool that a server lists and no agent calls

_SHARED: Final = ("tool", "environment", "host", "kind", "side", "field", "severity", "before", "after")


def name_of(condition: Condition) -> str:
    """Conditions of one tool that share a name are statements about one finding."""
    return msgspec.json.encode((condition.kind, condition.side, condition.field)).decode()


def report_of(condition: Condition, earlier: Finding | None, is_used: bool) -> Report:
    """For a condition that holds. `earlier` is its finding, if that is open already."""
    time, key = condition.time, (condition.tool, condition.environment, condition.kind, condition.side)
    finding = Finding(
        id=earlier.id if earlier else stable_id((*key, condition.field), time),
        onset=earlier.onset if earlier else time,
        detected_at=earlier.detected_at if earlier else time,
        summary=condition.summary,
        agents=list(condition.agents),
        evidence=condition.evidence,
        **{name: getattr(condition, name) for name in _SHARED},
    )
    if kind_of(condition.kind).declared:
        finding.origin, finding.origin_reason = "tool", "the server itself says so"
        if finding.severity == "page" and not is_used:
            finding.severity, finding.exemption = "warning", UNUSED
    if condition.lapses and finding.severity == "notice":
        finding.ended_at, finding.ending = time, "adopted"
    return Report(time, finding, adoptable=condition.lapses)
