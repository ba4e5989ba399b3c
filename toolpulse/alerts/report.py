"""Writes an incident up as Markdown, for a vendor's ticket or a post-mortem."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from msgspec.structs import replace

from toolpulse.alerts import status
from toolpulse.alerts.wording import ENDINGS, cause, clock, events, listing, paragraph, plain
from toolpulse.config import Settings
from toolpulse.findings import Finding, Incident
from toolpulse.incidents.story import recovery
from toolpulse.store.queries.evidence import Evidence, Traffic, gather, traffic_around
from toolpulse.store.queries.reader import Reader
from toolpulse.wording import percent

MAX_TEXT: Final = 4000
MAX_OUTCOMES: Final = 8
ORIGINS: Final = {"tool": "the tool", "caller": "its callers", "unclear": "unclear"}

# Field paths come in backticks, and stay so. All else that Markdown could act on is escaped.
_CODE_OR_MARKUP: Final = re.compile(r"(?<!`)(`[^`]+`)(?!`)|([\\`*_\[\]<>|&#~!$])")


def report(reader: Reader, incident: Incident, settings: Settings, *, for_vendor: bool = False) -> str:
    """A vendor's copy leaves out what is the team's own: agents, traces, alerts, people, links and SQL."""
    evidence = gather(reader, incident)
    blocks = [
        f"# {_code(incident.tool)}: {_text(cause(incident))}",
        "" if for_vendor else _text(incident.story),
        _bullets(_facts(incident, settings, for_vendor)),
        "## What changed",
        *(block for finding in incident.findings for block in _finding(finding, for_vendor)),
        *_traffic(traffic_around(reader, evidence)),
        *_examples(evidence, incident),
        "## Timeline",
        _bullets(f"{clock(at)}: {event}" for at, event in _timeline(reader, incident, evidence, for_vendor)),
    ]
    if incident.sql and not for_vendor:
        blocks += ["## Digging further", _fenced(incident.sql, "sql")]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _facts(incident: Incident, settings: Settings, for_vendor: bool) -> Iterator[str]:
    state = "Still going on." if incident.resolved_at is None else ENDINGS.get(incident.resolution, "Over.")
    yield f"**State:** {state}"
    yield f"**Since:** {clock(incident.onset)}"
    if incident.host:
        yield f"**Host:** {_code(incident.host)}"
    yield f"**Who changed:** {ORIGINS[incident.origin]}"
    if not for_vendor:
        yield f"**Severity:** {incident.severity}"
        yield f"**Environment:** {_text(incident.environment)}"
        if incident.agents:
            yield f"**Agents hit:** {_text(listing(incident.agents, limit=len(incident.agents)))}"
        yield f"**Incident:** [{_text(incident.id)}](<{settings.web.incident_url(incident.id)}>)"


def _finding(finding: Finding, for_vendor: bool) -> Iterator[str]:
    yield f"### {_text(finding.summary)}"
    facts = [f"Field: {_code(finding.field)}, in the {finding.side}"] if finding.field else []
    if finding.before or finding.after:
        facts += [f"Before: {_text(finding.before or '?')}", f"After: {_text(finding.after or '?')}"]
    if finding.share is not None:
        usual = (
            "" if finding.baseline_share is None else f", against {percent(finding.baseline_share)} before"
        )
        facts.append(f"Share: {percent(finding.share)} of {finding.calls:,} calls{usual}")
    if finding.last_bad_at and not finding.ended_at:
        facts.append(f"Lately: {recovery(finding)}")
    if finding.traces and not for_vendor:
        facts.append(f"Traces: {', '.join(map(_code, finding.traces))}")
    yield _bullets(facts)
    before, after = (finding.evidence.get(side) for side in ("baseline", "observed"))
    if isinstance(before, dict) and isinstance(after, dict):
        outcomes = list(before | after)
        most_moved = sorted(outcomes, key=lambda o: -abs(after.get(o, 0) - before.get(o, 0)))[:MAX_OUTCOMES]
        rows = [(o, percent(before.get(o, 0)), percent(after.get(o, 0))) for o in outcomes if o in most_moved]
        yield _table(("Outcome", "Before", "After"), rows)


def _traffic(sides: tuple[Traffic, Traffic]) -> Iterator[str]:
    if not all(side.calls for side in sides):
        return
    rows = [
        ("Calls", *(f"{side.calls:,}" for side in sides)),
        ("Errors", *(percent(side.errors / side.calls) for side in sides)),
    ]
    if all(side.latency_ms is not None for side in sides):
        rows.append(("Median latency", *(f"{side.latency_ms:,.0f} ms" for side in sides)))
    yield from ("## Traffic", _table(("", "The week before", "During the incident"), rows))


def _examples(evidence: Evidence, incident: Incident) -> Iterator[str]:
    shown = [(title, e) for title, e in (("Before", evidence.before), ("After", evidence.after)) if e]
    if shown:
        bodies = "arguments" if incident.findings[0].side == "request" else "answers"
        yield from (f"## Example {bodies}", "These are redacted. Read them before you pass them on.")
    for title, example in shown:
        body = json.dumps(example.body, indent=2, ensure_ascii=False)
        yield from (f"{title}, at {clock(example.time)}:", _fenced(body, "json"))


def _timeline(
    reader: Reader, incident: Incident, evidence: Evidence, for_vendor: bool
) -> list[tuple[float, str]]:
    if for_vendor:
        return [(at, _text(event)) for at, event in events(replace(incident, paged_at=None), ())]
    found = events(incident, evidence.actions)
    for sent in status.deliveries(reader.db, incident.id):
        if sent.action != "update":
            fate = sent.state + (f" ({sent.error})" if sent.error else "")
            found.append(
                (sent.finished_at or sent.queued_at, f"{sent.action.capitalize()} to {sent.channel}: {fate}.")
            )
    return [(at, _text(event)) for at, event in sorted(found, key=lambda event: event[0])]


def _text(text: str) -> str:
    one_line = plain(text.replace("\n", " "), MAX_TEXT).strip()
    return _CODE_OR_MARKUP.sub(lambda match: match[1] or f"\\{match[2]}", one_line)


def _ticks(text: str, at_least: int) -> str:
    """More backticks than any run of them in the text."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    shown = plain(text)
    ticks, space = _ticks(shown, 1), " " if "`" in shown else ""
    return f"{ticks}{space}{shown}{space}{ticks}"


def _fenced(text: str, language: str) -> str:
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{paragraph(text, MAX_TEXT)}\n{fence}"


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        # A pipe ends a cell even within backticks, so in a table those are plain text too.
        return "| " + " | ".join("\\`".join(map(_text, cell.split("`"))) for cell in cells) + " |"

    return "\n".join([line(headers), "|---" * len(headers) + "|", *map(line, rows)])
