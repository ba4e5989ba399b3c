"""How delivery is going, for the dashboard, the metrics and the command line. Times are epoch seconds."""

import sqlite3
from collections.abc import Iterable
from typing import Literal

import msgspec

from toolpulse.alerts.message import Action
from toolpulse.calls import Severity


class Delivery(msgspec.Struct, frozen=True):
    """One message to one channel."""

    channel: str
    action: Action
    severity: Severity
    state: Literal["pending", "delivered", "failed"]
    queued_at: float
    finished_at: float | None
    attempts: int
    error: str | None  # of the last attempt, and free of secrets
    first_incident_id: str  # another incident's, where this one joined its alert


class ChannelStatus(msgspec.Struct):
    channel: str
    delivered: int = 0  # this and the next two never fall
    failed: int = 0  # messages given up on
    errors: int = 0  # attempts that went wrong
    last_delivered_at: float | None = None
    last_error_at: float | None = None
    last_error: str | None = None
    pending: int = 0
    oldest_pending_at: float | None = None

    @property
    def failing(self) -> bool:
        """Whether the latest attempt went wrong."""
        return (self.last_error_at or 0) > (self.last_delivered_at or 0)


def deliveries(db: sqlite3.Connection, incident_id: str) -> list[Delivery]:
    """The messages of every alert that the incident was part of, oldest first."""
    rows = db.execute(
        """SELECT o.channel, o.action, o.severity, state, queued_at, finished_at, attempts, error,
                  a.incident_id
           FROM alert_members m JOIN alerts a ON a.id = m.alert_id JOIN outbox o ON o.alert_id = a.id
           WHERE m.incident_id = ? ORDER BY o.id""",
        (incident_id,),
    )
    return [Delivery(*row) for row in rows]


def channels(db: sqlite3.Connection, configured: Iterable[str] = ()) -> list[ChannelStatus]:
    """Every channel that was ever used, and those in `configured` (pass `Routing(settings).channels`)."""
    rows = db.execute(
        """SELECT channel, coalesce(delivered, 0), coalesce(failed, 0), coalesce(errors, 0),
                  last_delivered_at, last_error_at, last_error, count(queued_at), min(queued_at)
           FROM (SELECT channel FROM alert_channels UNION SELECT channel FROM outbox WHERE state = 'pending')
           LEFT JOIN alert_channels USING (channel)
           LEFT JOIN (SELECT channel, queued_at FROM outbox WHERE state = 'pending') USING (channel)
           GROUP BY channel"""
    )
    found = {name: ChannelStatus(name) for name in configured} | {row[0]: ChannelStatus(*row) for row in rows}
    return [found[name] for name in sorted(found)]
