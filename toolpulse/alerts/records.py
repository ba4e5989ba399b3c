"""What each channel was last told: its alerts, and the state of the incident that each speaks for.

An alert from format 1 may speak for several incidents, and closes with the last of them.
"""

import sqlite3
import time
from typing import Final, NamedTuple

import msgspec
from msgspec.structs import replace

from toolpulse.alerts.message import MAX_INCIDENTS, Action, Message, alert_key, broken_tools
from toolpulse.calls import Severity
from toolpulse.findings import Incident


class Alert(NamedTuple):
    """None of this ever changes. An incident whose severity does moves to another alert."""

    id: int
    channel: str
    key: str
    severity: Severity
    incident_id: str
    tool: str
    environment: str
    host: str | None
    started_at: float


_COLUMNS: Final = ", ".join(Alert._fields)


def open_alerts(db: sqlite3.Connection, channel: str | None = None) -> list[Alert]:
    query = f"SELECT {_COLUMNS} FROM alerts WHERE closed_at IS NULL AND channel = coalesce(?, channel)"
    return sorted(Alert(*row) for row in db.execute(query, (channel,)))


def open_alert(db: sqlite3.Connection, channel: str, incident: Incident) -> Alert:
    started_at = (incident.severity == "page" and incident.paged_at) or incident.opened_at
    row = db.execute(
        f"""INSERT INTO alerts
                   (channel, key, severity, incident_id, tool, environment, host, onset, started_at)
            VALUES (:channel, :key, :severity, :id, :tool, :environment, :host, :onset, :started_at)
            RETURNING {_COLUMNS}""",
        msgspec.structs.asdict(incident)
        | {"channel": channel, "key": alert_key(incident), "started_at": started_at},
    ).fetchall()[0]
    set_member(db, alert := Alert(*row), incident, is_open=True)
    return alert


def close_alert(db: sqlite3.Connection, alert: Alert) -> None:
    db.execute("UPDATE alerts SET closed_at = ? WHERE id = ?", (time.time(), alert.id))
    db.execute("UPDATE alert_members SET incident = NULL WHERE alert_id = ?", (alert.id,))


def was_refused_before(db: sqlite3.Connection, alert: Alert, moment: float) -> bool:
    """Whether every message of the alert had been given up on by then, so that the channel knows nothing."""
    query = "SELECT min(state = 'failed' AND queued_at < ?) FROM outbox WHERE alert_id = ?"
    return bool(db.execute(query, (moment, alert.id)).fetchone()[0])


def set_member(db: sqlite3.Connection, alert: Alert, incident: Incident, *, is_open: bool) -> None:
    findings = [replace(finding, evidence={}) for finding in incident.findings]
    state = msgspec.json.encode(replace(incident, findings=findings)).decode()
    db.execute(
        """INSERT INTO alert_members (alert_id, incident_id, tool, is_open, incident) VALUES (?, ?, ?, ?, ?)
           ON CONFLICT (alert_id, incident_id) DO UPDATE
           SET is_open = excluded.is_open, incident = excluded.incident
           WHERE (is_open, incident) IS NOT (excluded.is_open, excluded.incident)""",
        (alert.id, incident.id, incident.tool, is_open, state),
    )


def open_members(db: sqlite3.Connection, alert: Alert, or_ended: bool = False) -> list[Incident]:
    rows = db.execute(
        """SELECT incident FROM alert_members
           WHERE alert_id = ? AND (is_open OR ?) AND incident IS NOT NULL ORDER BY rowid""",
        (alert.id, or_ended),
    )
    return [msgspec.json.decode(state, type=Incident) for (state,) in rows]


def describe(db: sqlite3.Connection, alert: Alert, action: Action) -> Message:
    """The alert as it stands. Only a resolve lists the incidents that have ended."""
    incidents = open_members(db, alert, or_ended=action == "resolve")
    ends = [incident.resolved_at for incident in incidents if incident.resolved_at]
    return Message(
        action=action,
        time=alert.started_at if action == "trigger" else max(ends, default=time.time()),
        incidents=incidents[:MAX_INCIDENTS],
        tools=broken_tools(incidents),
        **{name: value for name, value in alert._asdict().items() if name not in ("id", "channel")},
    )
