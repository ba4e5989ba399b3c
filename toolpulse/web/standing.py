"""How an incident or a tool stands: the words on its badges, which a search also finds, and its rank."""

from collections.abc import Sequence

from toolpulse.calls import Severity
from toolpulse.findings import RANK, Finding, Incident, ToolStatus, loudest
from toolpulse.probes.review import FalseAlarms
from toolpulse.store.sqlite.actions import Action


def urgency(severity: Severity, ongoing: Sequence[Finding]) -> tuple[int, int]:
    """A key for sorting. What alerts comes before what is muted or in shadow, however severe that is."""
    heard = [finding for finding in ongoing if not (finding.muted or finding.shadow)]
    return -RANK[severity if len(heard) == len(ongoing) else loudest(heard)], -RANK[severity]


def incident_badges(incident: Incident, false_alarms: FalseAlarms) -> list[str]:
    """Its severity comes first."""
    state = _muted(incident.open_findings) if incident.resolved_at is None else false_alarms.ending(incident)
    return list(filter(None, [incident.severity, state, "shadow" if incident.shadow else None]))


def tool_badges(status: ToolStatus, ongoing: Sequence[Finding], mutes: Sequence[Action]) -> list[str]:
    """`ongoing` are its open findings. The worst one's severity comes first, or else its state."""
    if status.rule.get("ignore"):
        return ["ignored"]
    own = [
        mute.target
        for mute in mutes
        if mute.tool == status.tool and mute.detail.get("environment") in (None, status.environment)
    ]
    muted = "muted" if None in own else _muted(ongoing) or ("partly muted" if own else None)
    shadow = "shadow" if status.rule.get("shadow") else None
    return list(filter(None, [loudest(ongoing) if ongoing else status.state, muted, shadow]))


def _muted(ongoing: Sequence[Finding]) -> str | None:
    """Notices are never sent, so they count only where there is nothing else."""
    muted = [f.muted for f in ongoing if f.severity != "notice"] or [f.muted for f in ongoing]
    return None if not any(muted) else "muted" if all(muted) else "partly muted"
