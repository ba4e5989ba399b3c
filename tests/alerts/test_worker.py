import sqlite3
import time

import pytest

from tests.support.alerting import Outbox, healed, incident
from toolpulse.alerts import queue, status
from toolpulse.calls import DAY, HOUR
from toolpulse.demo.receiver import Reply
from toolpulse.store.sqlite import incidents


def test_an_hour_of_throttling_loses_nothing(outbox, pagerduty):
    pagerduty.script.extend([Reply(429)] * 1000)
    outbox.commit(incident("a", host="a"), incident("b", host="b"))
    outbox.commit(healed(incident("a")))
    outbox.deliver(HOUR)
    assert 100 < len(pagerduty.posts) < 130
    pagerduty.script.clear()
    outbox.deliver(31)
    assert sorted(page["dedup_key"] for page in pagerduty.pages) == ["inc-a", "inc-b"]
    assert [key for _, key in pagerduty.open] == ["inc-b"]


def test_retry_after_holds_back_the_whole_channel(outbox, pagerduty):
    pagerduty.script.append(Reply(429, headers=(("Retry-After", "90"),)))
    outbox.commit(incident("a", host="a"), incident("b", host="b"))
    outbox.deliver(90)
    assert len(pagerduty.posts) == 1
    outbox.deliver(1)
    assert len(pagerduty.pages) == 2


def test_a_message_that_keeps_failing_does_not_delay_a_new_page(outbox, pagerduty):
    pagerduty.script.extend([Reply(500)] * 7)
    outbox.commit(incident("a", host="a"))
    outbox.deliver(35)
    outbox.commit(incident("b", host="b"))
    outbox.workers[0].step(outbox.db)
    assert [page["dedup_key"] for page in pagerduty.pages] == ["inc-b"]


def test_a_storm_stays_under_the_rate_limit(outbox, pagerduty):
    outbox.commit(*(incident(f"t{n}", host=None) for n in range(110)))
    outbox.deliver(60)
    assert len(pagerduty.pages) == 100
    outbox.deliver(1)
    assert len(pagerduty.pages) == 110


def test_a_store_that_cannot_be_written_does_not_repeat_a_page(outbox, pagerduty):
    outbox.commit(incident())
    outbox.db.execute("PRAGMA query_only = ON")
    for _ in range(3):
        with pytest.raises(sqlite3.OperationalError):
            outbox.deliver(1)
    outbox.db.execute("PRAGMA query_only = OFF")
    outbox.deliver()
    assert (len(pagerduty.posts), status.channels(outbox.db)[0].delivered) == (1, 1)


def test_a_damaged_message_fails_alone(outbox, pagerduty):
    outbox.commit(incident("a", host="a"), incident("b", host="b"))
    outbox.db.execute("UPDATE outbox SET message = '{' WHERE key = 'inc-a'")
    outbox.deliver()
    [channel] = status.channels(outbox.db)
    assert (channel.failed, channel.delivered) == (1, 1)


def test_a_refused_connection_is_shown_and_retried(tmp_path, pagerduty):
    outbox = Outbox(tmp_path, pagerduty=pagerduty.settings | {"url": "http://127.0.0.1:1/"})
    outbox.send(incident())
    [channel] = status.channels(outbox.db)
    assert channel.failing
    assert (channel.pending, "Connection refused" in channel.last_error) == (1, True)


def test_a_removed_channel_is_shown_and_in_the_end_given_up_on(outbox):
    outbox.commit(incident())
    for days, state in ((0, "pending"), (4, "failed")):
        queue.flag_orphans(outbox.db, set(), time.time() + days * DAY)
        [sent] = status.deliveries(outbox.db, "inc-search")
        assert (sent.state, sent.error) == (state, queue.NO_SUCH_CHANNEL)


def test_an_alert_is_forgotten_with_its_incident_but_not_before_it_is_resolved(outbox):
    stored, purged, waiting = (incident(name, host=name) for name in ("stored", "purged", "waiting"))
    incidents.save(outbox.db, healed(stored))
    outbox.send(stored, purged, waiting, incident("open"))
    outbox.send(healed(stored), healed(purged))
    outbox.commit(healed(waiting))
    queue.forget(outbox.db)
    assert outbox.db.execute("SELECT tool FROM alerts").fetchall() == [("stored",), ("waiting",), ("open",)]
    assert "purged" not in "".join(outbox.db.iterdump())
