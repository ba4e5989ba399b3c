"""Queues messages in the transaction that records their incidents, so that a crash loses neither."""

import sqlite3
import time
from collections.abc import Sequence
from typing import Final, NamedTuple

import msgspec

from toolpulse.alerts import grouping
from toolpulse.alerts.message import Action
from toolpulse.alerts.routing import Routing
from toolpulse.calls import MINUTE
from toolpulse.config import Settings
from toolpulse.findings import RANK, Announcement

# When one commit has several pieces of news for an alert, one message tells them all, as the weightiest.
WEIGHT: Final[dict[Action, int]] = {"update": 0, "join": 1, "trigger": 2}


class _News(NamedTuple):
    channel: str
    action: Action
    time: float


def enqueue(db: sqlite3.Connection, announcements: Sequence[Announcement], settings: Settings) -> None:
    """Call this inside a transaction. It does no I/O but on `db`."""
    if not announcements:
        return
    batch = _Batch(db, settings)
    for announcement in announcements:
        batch.add(announcement)
    batch.finish()


class _Batch:
    def __init__(self, db: sqlite3.Connection, settings: Settings) -> None:
        self._db = db
        self._routing = Routing(settings)
        self._window = settings.alerts.group_minutes * MINUTE
        self._news: dict[int, _News] = {}

    def add(self, announcement: Announcement) -> None:
        incident, at = announcement.incident, announcement.time
        triggers = announcement.action == "trigger" and not incident.shadow
        told = set()
        # Whoever heard of an incident hears the rest of it, even if the routes have changed since.
        for alert_id, channel, severity in grouping.alerts_of(self._db, incident.id):
            has_risen = triggers and RANK[incident.severity] > RANK[severity]
            if announcement.action == "resolve" or has_risen:
                self._leave(alert_id, channel, announcement)
            else:
                grouping.set_member(self._db, alert_id, incident, is_open=True)
                self._note(alert_id, _News(channel, "update", at))
                told.add(channel)
        for channel in self._routing.hearing(incident) if triggers else ():
            if channel not in told:
                joined = grouping.alert_to_join(self._db, channel, incident, at, self._window)
                alert_id = joined or grouping.open_alert(self._db, channel, incident, at)
                grouping.set_member(self._db, alert_id, incident, is_open=True)
                self._note(alert_id, _News(channel, "join" if joined else "trigger", at))

    def finish(self) -> None:
        for alert_id, news in self._news.items():
            self._queue(alert_id, news)

    def _leave(self, alert_id: int, channel: str, announcement: Announcement) -> None:
        is_last = grouping.open_members(self._db, alert_id) == 1
        if is_last and (untold := self._news.pop(alert_id, None)):
            self._queue(alert_id, untold)
        grouping.set_member(self._db, alert_id, announcement.incident, is_open=False)
        if is_last:
            self._queue(alert_id, _News(channel, "resolve", announcement.time))
            grouping.close_alert(self._db, alert_id, time.time())
        else:
            self._note(alert_id, _News(channel, "update", announcement.time))

    def _note(self, alert_id: int, news: _News) -> None:
        self._news[alert_id] = max(self._news.get(alert_id, news), news, key=lambda n: WEIGHT[n.action])

    def _queue(self, alert_id: int, news: _News) -> None:
        message = grouping.describe(self._db, alert_id, news.action, news.time)
        channel = self._routing.channels.get(news.channel)
        # A channel that has left the settings may be back after the next restart, and is owed its resolve.
        if not (channel.wants(message) if channel else news.action == "resolve"):
            return
        if news.action in ("join", "update"):  # this one says all that a waiting one would
            self._db.execute(
                "DELETE FROM outbox WHERE alert_id = ? AND state = 'pending' AND action = ?",
                (alert_id, news.action),
            )
        encoded = msgspec.json.encode(message).decode()
        self._db.execute(
            """INSERT INTO outbox (alert_id, channel, key, action, severity, message, queued_at)
               VALUES (?, ?, ?, ?, ?, ?, ?)""",
            (alert_id, news.channel, message.key, news.action, message.severity, encoded, time.time()),
        )
