"""Compares what each channel should believe with what it was last told, and queues the difference.

It runs in the transaction that records the incidents, so a crash loses neither. A mute, a restart, a replay
and a new channel all come down to such a difference, and need no path of their own.
"""

import sqlite3
import time
from collections.abc import Iterable

import msgspec

from toolpulse.alerts import records
from toolpulse.alerts.message import Action, broken_tools
from toolpulse.alerts.routing import Routing
from toolpulse.config import Settings
from toolpulse.findings import Incident
from toolpulse.incidents.story import as_alerted


class Outbox:
    def __init__(self, settings: Settings, opens_alerts: bool = True) -> None:
        self._routing, self._opens_alerts = Routing(settings), opens_alerts
        self._started_at = time.time()

    def reconcile(self, db: sqlite3.Connection, incidents: Iterable[Incident]) -> None:
        """Call this in a transaction, with every open incident. Resolved ones give their alerts' reasons."""
        latest = {incident.id: incident for incident in incidents}
        wanted = {name: self._routing.views(incident) for name, incident in latest.items()}
        for alert in records.open_alerts(db):
            self._follow(db, alert, latest, wanted)
        for views in wanted.values() if self._opens_alerts else ():
            for channel, view in views.items():
                self._queue(db, records.open_alert(db, channel, view), "trigger")

    def _follow(
        self,
        db: sqlite3.Connection,
        alert: records.Alert,
        latest: dict[str, Incident],
        wanted: dict[str, dict[str, Incident]],
    ) -> None:
        """Brings one open alert up to date, and takes the incidents that it speaks for out of `wanted`."""
        told, views = records.open_members(db, alert), []
        for before in told:
            incident = latest.get(before.id)
            # Whoever heard of an incident hears the rest of it, even if the routes have changed since.
            view = incident and (wanted[before.id].get(alert.channel) or as_alerted(incident, before.tools))
            if view and view.severity == alert.severity:
                wanted[before.id].pop(alert.channel, None)
                views.append(view)
            records.set_member(db, alert, view or incident or before, is_open=view in views)
        now, earlier = broken_tools(views), broken_tools(told)
        if not views:
            self._queue(db, alert, "resolve")
            records.close_alert(db, alert)
        elif self._opens_alerts and records.was_refused_before(db, alert, self._started_at):
            self._queue(db, alert, "trigger")
        elif len(now) > 1 and not set(now) <= set(earlier):
            self._queue(db, alert, "join")
        elif _open_findings(views) != _open_findings(told):
            self._queue(db, alert, "update")

    def _queue(self, db: sqlite3.Connection, alert: records.Alert, action: Action) -> None:
        message = records.describe(db, alert, action)
        channel = self._routing.channels.get(alert.channel)
        # A channel that has left the settings may be back after the next restart, and is owed its resolve.
        if not (channel.wants(message) if channel else action == "resolve"):
            return
        if action in ("join", "update"):  # this one says all that a waiting one would
            db.execute(
                "DELETE FROM outbox WHERE alert_id = ? AND state = 'pending' AND action = ?",
                (alert.id, action),
            )
        encoded = msgspec.json.encode(message).decode()
        db.execute(
            """INSERT INTO outbox (alert_id, channel, key, action, severity, message, queued_at)
               VALUES (?, ?, ?, ?, ?, ?, ?)""",
            (alert.id, alert.channel, alert.key, action, alert.severity, encoded, time.time()),
        )


def _open_findings(incidents: list[Incident]) -> set[str]:
    return {f.id for incident in incidents for f in incident.open_findings if f.severity != "notice"}
