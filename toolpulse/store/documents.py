"""The public JSON of incidents, findings, tools and actions: every attribute, with times in ISO 8601."""

from datetime import UTC, datetime
from typing import Any, Final

import msgspec

from toolpulse.findings import Finding, Incident, ToolStatus
from toolpulse.store.sqlite.actions import Action

TIME_KEYS: Final = frozenset(
    {"onset", "opened_at", "paged_at", "resolved_at", "detected_at", "ended_at", "last_bad_at"}
    | {"first_seen", "last_seen", "time", "expires_at"}
)


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def incident_document(incident: Incident) -> dict[str, Any]:
    return _document(incident) | {"findings": [finding_document(finding) for finding in incident.findings]}


def finding_document(finding: Finding) -> dict[str, Any]:
    return _document(finding)


def tool_document(status: ToolStatus) -> dict[str, Any]:
    return _document(status)


def action_document(action: Action) -> dict[str, Any]:
    return _document(action)


def _document(record: msgspec.Struct) -> dict[str, Any]:
    # The round trip turns NaN and infinity, which JSON lacks, into null.
    plain = msgspec.json.decode(msgspec.json.encode(msgspec.structs.asdict(record)))
    return {k: iso(v) if k in TIME_KEYS and v is not None else v for k, v in plain.items()}
