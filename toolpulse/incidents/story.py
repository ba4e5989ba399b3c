"""Tells an incident as one story: the worst that is still wrong, its effects, and who changed.

The dashboard, the alerts, the report and the commands all show what `described` derives.
"""

from collections.abc import Container
from datetime import UTC, datetime
from typing import Final

from msgspec.structs import replace

from toolpulse.calls import HOUR, MINUTE, WINDOW
from toolpulse.detect.phrases import listed
from toolpulse.findings import RANK, Finding, Incident, Origin, loudest
from toolpulse.incidents import shield
from toolpulse.incidents.query import query_for
from toolpulse.kinds import Place, kind_of
from toolpulse.wording import count

MOST_EFFECTS: Final = 4
SAME_MOMENT: Final = MINUTE

_WHO: Final = {
    "tool": "The tool changed",
    "caller": "The caller changed",
    "unclear": "Either side may have changed",
}


def described(incident: Incident) -> Incident:
    """The incident with its findings in order, and all that follows from them."""
    by_weight = sorted(incident.findings, key=_weight)
    is_open = incident.resolved_at is None
    told = [f for f in by_weight if not is_open or f.ended_at is None] or by_weight
    lead = told[0]
    origin, reason, cause = _who_changed(lead, by_weight)
    cause = cause if cause in told else lead
    effects = [finding for finding in told if finding is not cause and _adds_news(finding, told)]
    sentences = [f"{_clause(lead, cause)}, starting {_about(cause)} {_clock(cause.onset)}"]
    sentences += _effects(lead, cause, effects)
    if is_open and lead.last_bad_at:
        sentences.append(recovery(lead))
    if versions := [f for f in by_weight if f.kind == "server_version" and f is not cause]:
        sentences.append(f"{versions[0].summary} at {_clock(versions[0].onset)}")
    sentences += [note for finding in told if (note := finding.evidence.get("wire"))][:1]
    if reason:
        sentences.append(f"{_WHO[origin]}: {reason}")
    if (shielded := shield.shield_of(replace(incident, findings=by_weight))) and shielded.summary:
        sentences.append(shield.sentence(shielded))
    return replace(
        incident,
        shield=shielded,
        tool=lead.tool,
        host=lead.host or next((finding.host for finding in by_weight if finding.host), None),
        onset=min(cause.onset, lead.onset, by_weight[0].onset),
        title=_clause(lead, lead),
        story=" ".join(f"{sentence[:1].upper()}{sentence[1:]}." for sentence in sentences),
        origin=origin,
        agents=sorted({agent for finding in by_weight for agent in finding.agents}),
        sql=lead.evidence.get("sql") or query_for(lead),
        findings=list({finding.id: finding for finding in (lead, cause, *told, *by_weight)}.values()),
    )


def as_alerted(incident: Incident, tools: Container[str] | None = None) -> Incident | None:
    """The incident as channels should know it, or these tools' part of it. None if it calls for no alert."""
    heard = [f for f in incident.findings if not (f.muted or f.shadow) and (tools is None or f.tool in tools)]
    severity = loudest(finding for finding in heard if finding.ended_at is None)
    if severity == "notice" or incident.shadow or incident.resolved_at is not None:
        return None
    if (severity, heard) == (incident.severity, incident.findings):
        return incident
    return described(replace(incident, severity=severity, findings=heard))


def part_of(incident: Incident, tools: Container[str]) -> Incident:
    """The incident as far as these tools are concerned. For them it is over once their own findings are."""
    findings = [finding for finding in incident.findings if finding.tool in tools]
    if len(findings) in (0, len(incident.findings)):
        return incident
    ongoing = [finding for finding in findings if finding.ended_at is None]
    part = replace(
        incident, findings=findings, severity=loudest(findings if incident.resolved_at else ongoing)
    )
    if not ongoing:
        last = max(findings, key=lambda finding: finding.ended_at or 0)
        part = replace(part, severity=loudest(findings), resolved_at=last.ended_at, resolution=last.ending)
    return described(part)


def recovery(finding: Finding) -> str:
    """For a finding whose latest calls are back to normal."""
    return f"last bad call at {_clock(finding.last_bad_at or 0)}, {finding.clean_calls:,} clean since"


def _effects(lead: Finding, cause: Finding, effects: list[Finding]) -> list[str]:
    """A sentence for the lead's own tool, and one for the others, in which what they share is said once."""
    own = [effect for effect in effects if effect.tool == lead.tool]
    tools_by_summary: dict[str, list[str]] = {}
    for effect in (effect for effect in effects if effect.tool != lead.tool):
        tools_by_summary.setdefault(effect.summary.removesuffix("."), []).append(effect.tool)
    sentences = []
    if own:
        clauses = _first_few([_clause(lead, effect) for effect in own])
        link = "Since then" if all(effect.onset + WINDOW >= cause.onset for effect in own) else "Also,"
        sentences.append(f"{link} {listed(clauses, quote='', most=len(clauses))}")
    if tools_by_summary:
        clauses = [f"in {listed(tools)}, {summary}" for summary, tools in tools_by_summary.items()]
        sentences.append("; ".join(_first_few(clauses)))
    return sentences


def _first_few(clauses: list[str]) -> list[str]:
    rest = len(clauses) - MOST_EFFECTS
    return clauses[:MOST_EFFECTS] + [count(rest, "more change")] * (rest > 0)


def _weight(finding: Finding) -> tuple[object, ...]:
    kind = kind_of(finding.kind)
    # What a server merely declares is a likely cause if it breaks callers, and otherwise only news.
    place = Place.NEWS if kind.declared and finding.severity != "page" else kind.place
    if str(finding.evidence.get("relation")).startswith("decimals("):
        place = Place.LATENCY  # a change of unit loses them too, and says more
    depth = 0 if finding.field is None else 1 + finding.field.count(".") + finding.field.count("[")
    return -RANK[finding.severity], finding.muted, place, depth, finding.onset, finding.id


def _who_changed(lead: Finding, findings: list[Finding]) -> tuple[Origin, str, Finding]:
    """The origin, its reason, and the finding that is the likely cause."""
    if lead.origin != "caller" and any(finding.kind == "server_version" for finding in findings):
        return "tool", "" if lead.kind == "server_version" else "it began with that version", lead
    if lead.side == "request" or kind_of(lead.kind).declared:
        return lead.origin, lead.origin_reason, lead
    # Arguments that changed later are the agent's reaction.
    before = [f for f in findings if lead.onset - HOUR <= f.onset <= lead.onset + SAME_MOMENT]
    arguments = [f for f in before if f.side == "request" and not kind_of(f.kind).declared]
    if not arguments:
        return lead.origin, lead.origin_reason, lead
    if any(kind_of(finding.kind).declared for finding in before):
        return "unclear", "both the server's listing and the arguments changed", lead
    first = arguments[0]
    if first.severity == "notice" or (_about(first) == "around" and first.onset + WINDOW > lead.onset):
        return "unclear", "its arguments changed at about the same time", lead
    return "caller", "its arguments changed first", first


def _adds_news(finding: Finding, findings: list[Finding]) -> bool:
    restates = finding.kind == "distribution" and any(
        other.kind == "empty_rate" and (other.tool, other.field) == (finding.tool, finding.field)
        for other in findings
    )
    return not restates and not finding.muted and finding.kind != "server_version"


def _clause(lead: Finding, finding: Finding) -> str:
    summary = finding.summary.removesuffix(".")
    return summary if finding.tool == lead.tool else f"in `{finding.tool}`, {summary}"


def _about(finding: Finding) -> str:
    """A divergence's onset is only known to the window."""
    return "around" if finding.evidence.get("test") == "kl" else "at"


def _clock(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%H:%M} UTC"
