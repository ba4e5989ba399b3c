"""Tells an incident as one story: the likely cause, its effects, and who changed."""

from datetime import UTC, datetime
from typing import Final

from toolpulse.calls import HOUR, MINUTE, WINDOW
from toolpulse.findings import RANK, Finding, Incident, Origin

MOST_EFFECTS: Final = 4
SAME_MOMENT: Final = MINUTE

# Causes come before effects. A kind that is not listed is a change of shape or a fact from a source.
_ORDER: Final = {
    "error_rate": 1,
    "same_answer": 2,
    "empty_rate": 3,
    "enum": 4,
    "stuck": 4,
    "distribution": 5,
    "latency": 6,
    "retry_rate": 7,
    "silence": 8,
    "new_field": 9,
}
_ASPECTS: Final = {"type": "type", "format": "format", "enum": "value"}
_ASPECTS_OF_THE_GONE: Final = ("missing", "renamed", "moved")
_VERDICTS: Final = {
    "tool": "The tool changed",
    "caller": "The caller changed",
    "unclear": "Either side may have changed",
}


def tell(incident: Incident) -> None:
    """Order the findings, and fill in all that follows from them."""
    findings = incident.findings
    findings.sort(key=_weight)
    lead = findings[0]
    origin, reason = lead.origin, lead.origin_reason
    if lead.side == "response" and (changed := _changed_arguments(findings, lead)):
        origin, argument = changed
        reason = "its arguments changed " + ("first" if origin == "caller" else "at about the same time")
        if origin == "caller":
            findings.insert(0, findings.pop(findings.index(argument)))
    cause, *others = findings
    incident.onset = min(cause.onset, lead.onset)
    incident.title, incident.origin = _clause(incident, lead), origin
    incident.agents = sorted({agent for finding in findings for agent in finding.agents})
    incident.sql = lead.evidence.get("sql") or _query(lead)
    sentences = [f"{_clause(incident, cause)}, starting {_clock(cause)}"]
    if effects := [_clause(incident, other) for other in others if _adds_news(other, findings)]:
        more = [f"{len(effects) - MOST_EFFECTS} more changes"] * (len(effects) > MOST_EFFECTS)
        *most, last = effects[:MOST_EFFECTS] + more
        sentences.append(f"Since then {', '.join(most)}{' and ' if most else ''}{last}")
    sentences += [note for finding in findings if (note := finding.evidence.get("wire"))][:1]
    if reason:
        sentences.append(f"{_VERDICTS[origin]}: {reason}")
    incident.story = " ".join(f"{sentence[:1].upper()}{sentence[1:]}." for sentence in sentences)


def _weight(finding: Finding) -> tuple[object, ...]:
    depth = 0 if finding.field is None else 1 + finding.field.count(".") + finding.field.count("[")
    return (
        finding.muted,
        -RANK[finding.severity],
        _ORDER.get(finding.kind, 0),
        depth,
        finding.onset,
        finding.id,
    )


def _changed_arguments(findings: list[Finding], lead: Finding) -> tuple[Origin, Finding] | None:
    """Arguments that changed later are the agent's reaction. A divergence's onset is only roughly known."""
    for finding in findings:
        if finding.side == "request" and lead.onset - HOUR <= finding.onset <= lead.onset + SAME_MOMENT:
            vague = finding.evidence.get("test") == "kl" and finding.onset + WINDOW > lead.onset
            return ("unclear" if vague else "caller"), finding
    return None


def _adds_news(finding: Finding, findings: list[Finding]) -> bool:
    restates = finding.kind == "distribution" and any(
        other.kind == "empty_rate" and other.field == finding.field for other in findings
    )
    return not restates and not finding.muted


def _clause(incident: Incident, finding: Finding) -> str:
    return finding.summary if finding.tool == incident.tool else f"in `{finding.tool}`, {finding.summary}"


def _clock(finding: Finding) -> str:
    about = "around" if finding.evidence.get("test") == "kl" else "at"
    return f"{about} {datetime.fromtimestamp(finding.onset, UTC):%H:%M} UTC"


def _query(finding: Finding) -> str:
    since = datetime.fromtimestamp(finding.onset // WINDOW * WINDOW - HOUR, UTC)
    start = f"TIMESTAMPTZ '{since:%Y-%m-%d %H:%M}:00+00'"
    tool = f"tool = {_literal(finding.tool)} AND environment = {_literal(finding.environment)}"
    if finding.kind == "agent_health" and finding.agents:  # its subject is an agent, and no tool
        tool = f"agent = {_literal(finding.agents[0])}"
    aspect = "presence" if finding.kind in _ASPECTS_OF_THE_GONE else _ASPECTS.get(finding.kind)
    aspect = finding.evidence.get("aspect", aspect)
    if aspect and finding.kind != "latency" and "gathers" not in finding.evidence:
        field = "field IS NULL" if finding.field is None else f"field = {_literal(finding.field)}"
        return (
            "SELECT window_start, outcome, calls FROM outcomes\n"
            f"WHERE {tool}\n"
            f"  AND side = '{finding.side}' AND {field} AND aspect = '{aspect}'\n"
            f"  AND outcome IS NOT NULL AND window_start >= {start}\n"
            "ORDER BY window_start, calls DESC LIMIT 200"
        )
    return (
        "SELECT time_bucket(INTERVAL 5 MINUTE, time) AS since, count(*) AS calls,\n"
        "  count_if(failed) AS errors, count_if(empty) AS empties, count_if(retry) AS retries,\n"
        "  median(duration_ms) AS median_ms\n"
        f"FROM calls WHERE {tool}\n"
        f"  AND time >= {start}\n"
        "GROUP BY since ORDER BY since LIMIT 200"
    )


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
