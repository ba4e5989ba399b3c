"""Puts a message into plain words, the same for every channel."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Final

from toolpulse.alerts.message import MAX_INCIDENTS, Message, message_about
from toolpulse.calls import DEFAULT_ENVIRONMENT
from toolpulse.config import Settings
from toolpulse.findings import Ending, Finding, Incident
from toolpulse.incidents import shield
from toolpulse.incidents.story import part_of
from toolpulse.store.sqlite.actions import Action
from toolpulse.wording import percent

MAX_HEADLINE: Final = 500
MAX_LINE: Final = 500
MAX_PARAGRAPH: Final = 2500
MAX_NAME: Final = 200
MAX_FINDINGS: Final = 10
MAX_NAMES: Final = 10

ENDINGS: Final[dict[Ending | None, str]] = {
    "healed": "The tool is back to normal.",
    "accepted": "Someone accepted the change as the new normal.",
    "adopted": "The change lasted, and was adopted as the new normal. The tool did not heal.",
    "retired": "The tool is no longer watched for this.",
}


def plain(text: str, limit: int = MAX_LINE) -> str:
    """One line, with control characters spelled out: names and values come from tools."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: limit + 1])
    return shown if len(shown) <= limit else shown[: limit - 1] + "…"


def paragraph(text: str, limit: int = MAX_PARAGRAPH) -> str:
    shown = "\n".join(plain(line, limit) for line in text.splitlines())
    return shown if len(shown) <= limit else shown[: limit - 1] + "…"


def timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")


def clock(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"


def listing(names: Sequence[str], limit: int = MAX_NAMES) -> str:
    shown = ", ".join(plain(name, MAX_NAME) for name in names[:limit])
    return f"{shown} and {len(names) - limit} more" if len(names) > limit else shown


def cause(incident: Incident) -> str:
    return incident.title or next((finding.summary for finding in incident.findings), "changed")


def rest_of_story(incident: Incident) -> str:
    """A story mostly opens with the title, which stands right above it."""
    opening = f"{incident.title[:1].upper()}{incident.title[1:]}, starting "
    rest = incident.story.removeprefix(opening)
    return rest if rest == incident.story else f"It began {rest}"


def events(incident: Incident, actions: Iterable[Action]) -> list[tuple[float, str]]:
    """What happened when, oldest first."""
    found = [(incident.onset, "The change began.")]
    for finding in incident.findings:
        found.append((finding.detected_at, f"Detected: {finding.summary.removesuffix('.')}."))
        if finding.ended_at and finding.ended_at not in (finding.detected_at, incident.resolved_at):
            found.append((finding.ended_at, f"{str(finding.ending).capitalize()}: {finding.summary}."))
    if incident.paged_at is not None:
        found.append((incident.paged_at, "Raised as a page."))
    for action in actions:
        why = f" ({action.reason})" if action.reason else ""
        found.append((action.time, f"{action.action.replace('_', ' ').capitalize()} by {action.actor}{why}."))
    if incident.resolved_at is not None:
        found.append((incident.resolved_at, f"Resolved. {ENDINGS.get(incident.resolution, '')}".strip()))
    return sorted(found, key=lambda event: event[0])


def headline(message: Message) -> str:
    first = message.incidents[0]
    where = "" if message.environment == DEFAULT_ENVIRONMENT else f"[{message.environment}] "
    server = message.host or next((finding.server for finding in first.findings), None)
    group = f"{len(message.tools)} tools on {server} changed, first " if len(message.tools) > 1 else ""
    return plain(f"{where}{group}{plain(first.tool, MAX_NAME)}: {cause(first)}", MAX_HEADLINE)


def ending(message: Message) -> str:
    """Why an alert was resolved."""
    if message.escalated:
        return "This warning became a page."
    reasons = (ENDINGS.get(incident.resolution, "The alert was withdrawn.") for incident in message.incidents)
    return " ".join(dict.fromkeys(reasons))


def details(message: Message) -> dict[str, str]:
    """Labelled facts, in reading order. For a group, those of its first incident follow the list of tools."""
    first = message.incidents[0]
    findings = [f for f in (first.findings if first.resolved_at else first.open_findings) if not f.muted]
    changes = [_finding_line(finding, first.tool) for finding in findings]
    parts = (
        part_of(each, {tool}) for each in message.incidents for tool in each.tools if tool in message.tools
    )
    others = [plain(f"{part.tool}: {cause(part)}") for part in islice(parts, MAX_INCIDENTS)]
    agents = sorted({agent for incident in message.incidents for agent in incident.agents})
    facts = {
        "tools": _bullets(others, len(message.tools)) if len(message.tools) > 1 else "",
        "story": paragraph(rest_of_story(first)),
        "changes": _bullets(changes[:MAX_FINDINGS], len(changes)),
        "shield": paragraph("\n".join(map(plain, shield.described(first)))) if _can_shield(first) else "",
        "since": clock(min(incident.onset for incident in message.incidents)),
        "agents": listing(agents),
        "traces": listing(list(dict.fromkeys(trace for f in findings for trace in f.traces)), limit=3),
        "sql": paragraph(first.sql),
    }
    return {label: text for label, text in facts.items() if text}


def as_text(message: Message) -> str:
    """The details for a channel that takes one block of text."""
    blocks = []
    for label, text in details(message).items():
        title = "SQL" if label == "sql" else label.capitalize()
        blocks.append(f"{title + ':':<9}" + text.replace("\n", "\n" + " " * 9))
    return "\n".join(blocks)


def render_page(incident: Incident, settings: Settings) -> str:
    """The page as on-call gets it, as plain text that is safe to print."""
    message = message_about(incident)
    link = settings.web.incident_url(incident.id)
    return f"[{incident.severity.upper()}] {headline(message)}\n\n{as_text(message)}\n{'Link:':<9}{link}"


def _can_shield(incident: Incident) -> bool:
    return incident.shield is not None and (incident.shield.mode, incident.shield.proposed) != ("off", "off")


def _finding_line(finding: Finding, tool: str) -> str:
    line = finding.summary if finding.tool == tool else f"{finding.tool}: {finding.summary}"
    if finding.before not in line or finding.after not in line:
        line += f" (before: {finding.before or '?'}; now: {finding.after or '?'})"
    if finding.share is not None and finding.calls:
        line += f", in {percent(finding.share)} of {finding.calls:,} calls"
    return plain(line)


def _bullets(lines: list[str], total: int) -> str:
    more = [f"and {total - len(lines)} more"] if total > len(lines) else []
    return "\n".join(f"- {line}" for line in lines + more)
