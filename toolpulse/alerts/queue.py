"""The sending side of the outbox: what is next, and what became of it."""

import sqlite3
from typing import Final, NamedTuple

from toolpulse.alerts.transport import Outcome
from toolpulse.calls import DAY
from toolpulse.store.state import transaction

GIVE_UP_SECONDS: Final = 3 * DAY
NO_SUCH_CHANNEL: Final = "this channel is no longer in the settings"


class Queued(NamedTuple):
    id: int
    message: str
    attempts: int
    queued_at: float


def next_queued(db: sqlite3.Connection, channel: str) -> Queued | None:
    """Of each alert only the oldest message may go. Among those the least tried is next, pages first."""
    row = db.execute(
        """SELECT id, message, attempts, queued_at FROM outbox
           WHERE id IN (SELECT min(id) FROM outbox WHERE state = 'pending' AND channel = ? GROUP BY key)
           ORDER BY attempts, NOT (action = 'trigger' AND severity = 'page'), id LIMIT 1""",
        (channel,),
    ).fetchone()
    return Queued(*row) if row else None


def newest_id(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM outbox").fetchone()[0])


def record(db: sqlite3.Connection, channel: str, queued: Queued | None, outcome: Outcome, now: float) -> None:
    """Notes one attempt. `queued` is None for the repeat of an open alert, which has no row."""
    state = None
    with transaction(db):
        if queued:
            hopeless = outcome.final or (now - queued.queued_at > GIVE_UP_SECONDS and _is_over(db, queued))
            state = "delivered" if outcome.error is None else "failed" if hopeless else "pending"
            db.execute(
                """UPDATE outbox SET attempts = attempts + 1, error = :error, state = :state,
                       message = iif(:state = 'pending', message, NULL),
                       finished_at = iif(:state = 'pending', NULL, :now)
                   WHERE id = :id""",
                {"error": outcome.error, "state": state, "now": now, "id": queued.id},
            )
        db.execute("INSERT OR IGNORE INTO alert_channels (channel) VALUES (?)", (channel,))
        db.execute(
            """UPDATE alert_channels SET
                   delivered = delivered + (:state IS 'delivered'),
                   failed = failed + (:state IS 'failed'),
                   errors = errors + (:error IS NOT NULL),
                   last_delivered_at = iif(:error IS NULL, :now, last_delivered_at),
                   last_error_at = iif(:error IS NULL, last_error_at, :now),
                   last_error = coalesce(:error, last_error)
               WHERE channel = :channel""",
            {"error": outcome.error, "state": state, "now": now, "channel": channel},
        )


def _is_over(db: sqlite3.Connection, queued: Queued) -> bool:
    query = "SELECT closed_at FROM alerts WHERE id = (SELECT alert_id FROM outbox WHERE id = ?)"
    return db.execute(query, (queued.id,)).fetchall() != [(None,)]


def flag_orphans(db: sqlite3.Connection, channels: set[str], now: float) -> None:
    """Marks messages that no channel is left to take."""
    waiting = db.execute("SELECT channel, id, attempts, queued_at, error FROM outbox WHERE state = 'pending'")
    for channel, row_id, attempts, queued_at, error in waiting.fetchall():
        final = now - queued_at > GIVE_UP_SECONDS
        if channel not in channels and (error != NO_SUCH_CHANNEL or final):
            record(db, channel, Queued(row_id, "", attempts, queued_at), Outcome(NO_SUCH_CHANNEL, final), now)


def forget(db: sqlite3.Connection) -> None:
    """Deletes the alerts that are over, once retention or a purge has taken all their incidents."""
    old = db.execute(
        """SELECT id FROM alerts a WHERE closed_at IS NOT NULL
           AND NOT EXISTS (SELECT 1 FROM outbox WHERE alert_id = a.id AND state = 'pending')
           AND NOT EXISTS (SELECT 1 FROM alert_members m JOIN incidents i ON i.id = m.incident_id
                           WHERE m.alert_id = a.id)"""
    ).fetchall()
    if old:
        with transaction(db):
            db.executemany("DELETE FROM outbox WHERE alert_id = ?", old)
            db.executemany("DELETE FROM alert_members WHERE alert_id = ?", old)
            db.executemany("DELETE FROM alerts WHERE id = ?", old)
