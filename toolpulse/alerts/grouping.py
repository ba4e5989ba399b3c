"""Keeps track of which incidents each alert speaks for.

The first incident opens its alert at once. Other tools on its host that break with it join that alert, which
closes when the last of them has ended.
"""

import sqlite3
from typing import Any

import msgspec

from toolpulse.alerts.message import MAX_INCIDENTS, Action, Message, alert_key
from toolpulse.calls import Severity
from toolpulse.findings import Incident


def alerts_of(db: sqlite3.Connection, incident_id: str) -> list[tuple[int, str, Severity]]:
    """The id, channel and severity of each alert in which the incident is open."""
    rows = db.execute(
        """SELECT a.id, a.channel, a.severity FROM alert_members m JOIN alerts a ON a.id = m.alert_id
           WHERE m.incident_id = ? AND m.is_open""",
        (incident_id,),
    )
    return [(alert_id, channel, severity) for alert_id, channel, severity in rows]


def alert_to_join(
    db: sqlite3.Connection, channel: str, incident: Incident, time: float, window: float
) -> int | None:
    """An open alert that the incident was in before, or else one on its host that began with it.

    A quiet tool is found out late, so onsets count as well as detections. A tool's second incident is a new
    break, and never hides in the alert of its first.
    """
    row = db.execute(
        """SELECT id,
                  EXISTS (SELECT 1 FROM alert_members WHERE alert_id = a.id AND incident_id = :id) AS known
           FROM alerts a
           WHERE channel = :channel AND closed_at IS NULL AND severity = :severity
             AND (known OR (
                 host = :host AND environment = :environment
                 AND min(abs(onset - :onset), abs(started_at - :time)) < :window
                 AND NOT EXISTS (SELECT 1 FROM alert_members WHERE alert_id = a.id AND tool = :tool)))
           ORDER BY known DESC, id LIMIT 1""",
        msgspec.structs.asdict(incident) | {"channel": channel, "time": time, "window": window},
    ).fetchone()
    return int(row[0]) if row else None


def open_alert(db: sqlite3.Connection, channel: str, incident: Incident, time: float) -> int:
    cursor = db.execute(
        """INSERT INTO alerts
                  (channel, key, severity, incident_id, tool, environment, host, onset, started_at)
           VALUES (:channel, :key, :severity, :id, :tool, :environment, :host, :onset, :time)""",
        msgspec.structs.asdict(incident) | {"channel": channel, "key": alert_key(incident), "time": time},
    )
    assert cursor.lastrowid is not None
    return cursor.lastrowid


def set_member(db: sqlite3.Connection, alert_id: int, incident: Incident, *, is_open: bool) -> None:
    findings = [msgspec.structs.replace(finding, evidence={}) for finding in incident.findings]
    state = msgspec.json.encode(msgspec.structs.replace(incident, findings=findings)).decode()
    db.execute(
        """INSERT INTO alert_members (alert_id, incident_id, tool, is_open, incident) VALUES (?, ?, ?, ?, ?)
           ON CONFLICT (alert_id, incident_id) DO UPDATE SET is_open = excluded.is_open,
                                                             incident = excluded.incident""",
        (alert_id, incident.id, incident.tool, is_open, state),
    )


def open_members(db: sqlite3.Connection, alert_id: int) -> int:
    query = "SELECT count(*) FROM alert_members WHERE alert_id = ? AND is_open"
    return int(db.execute(query, (alert_id,)).fetchone()[0])


def close_alert(db: sqlite3.Connection, alert_id: int, now: float) -> None:
    db.execute("UPDATE alerts SET closed_at = ? WHERE id = ?", (now, alert_id))
    db.execute("UPDATE alert_members SET incident = NULL WHERE alert_id = ?", (alert_id,))


def describe(db: sqlite3.Connection, alert_id: int, action: Action, time: float) -> Message:
    """The alert as it stands. Only a resolve lists the incidents that have ended."""
    cursor = db.execute(
        "SELECT key, severity, incident_id, tool, environment, host, started_at FROM alerts WHERE id = ?",
        (alert_id,),
    )
    identity: dict[str, Any] = dict(zip([c[0] for c in cursor.description], cursor.fetchone(), strict=True))
    members = db.execute(
        """SELECT tool, incident FROM alert_members
           WHERE alert_id = ? AND (is_open OR ?) AND incident IS NOT NULL ORDER BY rowid""",
        (alert_id, action == "resolve"),
    ).fetchall()
    return Message(
        action=action,
        time=time,
        incidents=[msgspec.json.decode(state, type=Incident) for _, state in members[:MAX_INCIDENTS]],
        tools=[tool for tool, _ in members],
        **identity,
    )
