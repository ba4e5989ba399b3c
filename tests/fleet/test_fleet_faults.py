"""A fault in the middle of an incident: no call is lost or counted twice, and there is one page."""

import json
import signal
from contextlib import closing, suppress

import pytest

from benchmarks.cluster import until
from tests.support.fleet import Fleet, rank_as_text, stored_incidents, tool_in, web
from toolpulse.demo.receiver import Reply
from toolpulse.fleet.jetstream.connection import Connection, UnavailableError
from toolpulse.fleet.jetstream.names import Names

pytestmark = pytest.mark.timeout(600)

BROKEN = tool_in(1)


@pytest.fixture
def incident(tmp_path):
    """Traffic flows, a tool is broken, and its page waits in the outbox since PagerDuty refuses it."""
    with Fleet(tmp_path) as fleet:
        fleet.learn()
        other, owner = fleet.start_monitors()
        fleet.pagerduty.script.extend([Reply(503)] * 1000)
        fleet.changes[BROKEN] = rank_as_text
        with fleet.traffic():
            until(lambda: fleet.pagerduty.posts, "the first attempt to page")
        yield fleet, owner, other

    [page] = fleet.pagerduty.pages
    assert "`rank` changed from number to string" in page["payload"]["summary"]
    assert {json.loads(post.body)["dedup_key"] for post in fleet.pagerduty.posts} == {page["dedup_key"]}
    assert fleet.pagerduty.open == {}


def see_it_paged_and_accept_it(fleet, node):
    fleet.pagerduty.script.clear()
    until(lambda: fleet.pagerduty.pages, "the page")
    [paged] = until(lambda: [i for i in stored_incidents(node.data_dir) if i.paged_at], "the incident")
    with web(node) as client:
        assert client.post(f"/api/v1/incidents/{paged.id}/accept", json={}).is_success
    until(lambda: not fleet.pagerduty.open, "the resolve")


def test_fleet_outlives_a_killed_monitor(incident):
    fleet, owner, other = incident
    with fleet.traffic():
        owner.kill()
        until(lambda: other.holds() == {0, 1}, "the takeover")
        see_it_paged_and_accept_it(fleet, other)
    fleet.assert_each_call_counted_once(other)


def test_fleet_shuts_out_a_monitor_that_was_paused_past_its_lease(incident):
    """It wakes with the page still in its own outbox. Sent after the resolve, that would page again."""
    fleet, owner, other = incident
    with fleet.traffic():
        # Just after an attempt, since a request that is already under way can't be taken back.
        attempts = len(fleet.pagerduty.posts)
        until(lambda: len(fleet.pagerduty.posts) > attempts, "another attempt")
        owner.process.send_signal(signal.SIGSTOP)
        until(lambda: other.holds() == {0, 1}, "the takeover")
        see_it_paged_and_accept_it(fleet, other)
        owner.process.send_signal(signal.SIGCONT)
        until(lambda: "Leaving partition 1: its lease has run out" in owner.output, "it to notice")
        until(lambda: len(other.holds()) == len(owner.holds()) == 1, "it to get a share again")
    for node in (owner, other):
        fleet.assert_each_call_counted_once(node)


def test_fleet_outlives_a_killed_nats_server(incident):
    fleet, owner, other = incident

    def leader():
        with closing(Connection(fleet.settings("any").fleet)) as connection, suppress(UnavailableError):
            return connection.run(lambda js: js.stream_info(Names("toolpulse").stream(1))).cluster.leader

    with fleet.traffic():
        killed = until(leader, "the stream's leader")
        fleet.cluster.servers[int(killed.removeprefix("nats-"))].kill()
        until(lambda: leader() not in (None, killed), "a new leader")
        see_it_paged_and_accept_it(fleet, other)
    for node in (owner, other):
        fleet.assert_each_call_counted_once(node)
