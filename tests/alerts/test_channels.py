"""The contract that every kind of channel keeps, then what is particular to each."""

import json
import logging

import pytest
from msgspec.structs import replace

from tests.support.alerting import Outbox, healed, incident
from tests.support.channels import STAND_INS, Alertmanager, Slack, Webhook
from toolpulse.alerts import status
from toolpulse.alerts.channels import KINDS
from toolpulse.config.alerts import Channels
from toolpulse.demo.receiver import Reply
from toolpulse.findings import Finding


def test_every_kind_has_settings_and_a_stand_in():
    assert set(KINDS) == set(Channels.model_fields) == set(STAND_INS)


class TestContract:
    @pytest.fixture(params=KINDS)
    def kind(self, request):
        return request.param

    @pytest.fixture
    def receiver(self, kind):
        with STAND_INS[kind]() as receiver:
            yield receiver
        assert receiver.refusals == []

    @pytest.fixture
    def outbox(self, tmp_path, kind, receiver):
        return Outbox(tmp_path, **{kind: receiver.settings})

    def states(self, outbox):
        return [(sent.state, sent.attempts) for sent in status.deliveries(outbox.db, "inc-search")]

    def test_a_page_names_the_change_and_links_to_it_and_resolves(self, outbox, receiver):
        outbox.send(incident())
        page = json.dumps(receiver.events[0])
        for fact in ("search", "results[*].rank", "number", "string", "researcher", "FROM calls", "100%"):
            assert fact in page
        assert "http://127.0.0.1:9470/incidents/inc-search" in page
        assert not any(map(receiver.is_resolve, receiver.events))
        outbox.send(healed(incident()))
        assert receiver.is_resolve(receiver.events[-1])
        assert self.states(outbox) == [("delivered", 1), ("delivered", 1)]

    @pytest.mark.parametrize("code", [302, 401, 404, 429, 500, 503])
    def test_a_passing_failure_is_retried_and_the_resolve_waits(self, outbox, receiver, code):
        receiver.script.extend([Reply(code)] * 2)
        outbox.commit(incident())
        outbox.send(healed(incident()))
        first, *later = (receiver.is_resolve(event) for event in receiver.events)
        assert (first, set(later)) == (False, {True})
        assert self.states(outbox) == [("delivered", 3), ("delivered", 1)]

    def test_a_rejected_message_is_not_retried_and_is_shown(self, outbox, receiver):
        receiver.script.append(Reply(400, "bad event"))
        outbox.send(incident())
        assert self.states(outbox) == [("failed", 1)]
        [channel] = status.channels(outbox.db)
        assert (channel.failed, channel.pending, channel.last_error) == (1, 0, "HTTP 400 bad event")

    def test_secrets_reach_neither_the_store_nor_the_log(self, outbox, receiver, caplog, tmp_path):
        caplog.set_level(logging.DEBUG)
        receiver.script.extend([Reply(404, f"Cannot POST {receiver.path} with {receiver.secret}")] * 3)
        outbox.commit(incident())
        outbox.deliver(1)
        assert "HTTP 404" in caplog.text
        assert receiver.secret not in caplog.text + "".join(outbox.db.iterdump())

    def test_huge_and_odd_text_stays_within_the_limits(self, outbox, receiver):
        text = "😀<!channel>\x1b[2J\x00\n" * 2000
        findings = [
            replace(incident(f"{n}{text[:500]}").findings[0], summary=text[:3000], field=text[:300])
            for n in range(30)
        ]
        odd = {"title": text, "story": text, "sql": text, "agents": [text] * 3, "findings": findings}
        outbox.send(incident(findings[0].tool, id="odd", **odd))
        assert status.channels(outbox.db)[0].delivered == 1

    def test_an_incident_with_the_least_detail_is_accepted(self, outbox, receiver):
        bare = Finding(
            id="f", tool="search", kind="type", severity="page", onset=0, detected_at=0, summary=""
        )
        outbox.send(incident(title="", story="", sql="", host=None, agents=[], findings=[bare]))
        assert self.states(outbox) == [("delivered", 1)]


def test_an_update_never_pages_again_even_after_a_resolve_by_hand(outbox, pagerduty):
    outbox.send(incident())
    pagerduty.open.clear()
    outbox.send(incident(title="more"))
    [page] = pagerduty.pages
    assert (page["dedup_key"], page["payload"]["severity"]) == ("inc-search", "critical")


def test_alertmanager_hears_again_while_an_alert_is_open_with_the_same_labels(tmp_path):
    with Alertmanager() as receiver:
        outbox = Outbox(tmp_path, alertmanager=receiver.settings | {"labels": {"team": "agents"}})
        outbox.deliver(1)
        outbox.commit(incident())
        outbox.deliver(150)
        outbox.commit(healed(incident(title="other")))
        outbox.deliver(150)
    resolves = [receiver.is_resolve(event) for event in receiver.events]
    assert resolves[:3] == [False] * 3
    assert resolves[3:] == [True] * len(resolves[3:]) != [True]  # a resolve is repeated too
    labels = {
        "alertname": "ToolPulseIncident",
        "incident": "inc-search",
        "severity": "page",
        "team": "agents",
    }
    labels |= {"tool": "search", "environment": "default", "host": "api.example"}
    assert all(alert["labels"] == labels for [alert] in receiver.events)
    assert receiver.posts[0].headers["authorization"] == f"Bearer {receiver.secret}"


def test_each_alertmanager_gets_every_message_on_its_own(tmp_path):
    with Alertmanager() as down, Alertmanager() as up:
        down.script.extend([Reply(503)] * 100)
        outbox = Outbox(tmp_path, alertmanager={"urls": [down.url, up.url.replace("//", "//me:pw@")]})
        outbox.send(incident())
    assert [(c.channel, c.pending) for c in status.channels(outbox.db)] == [
        ("alertmanager", 1),
        ("alertmanager.2", 0),
    ]
    assert up.posts[0].headers["authorization"] == "Basic bWU6cHc="


def test_text_from_tools_never_reaches_slack_as_markup(tmp_path):
    text = "<!channel> <http://x.example|click>"
    with Slack() as slack:
        Outbox(tmp_path, slack=slack.settings).send(incident(title=text, story=text, sql=text))
    [event] = slack.events
    markup = [e["text"] for b in event["blocks"] for e in b.get("elements", []) if e["type"] == "mrkdwn"]
    assert markup == ["<http://127.0.0.1:9470/incidents/inc-search|Open the incident>"]
    assert {b["text"]["type"] for b in event["blocks"] if b["type"] == "section"} == {"plain_text"}
    assert "&lt;!channel&gt;" in event["text"]


def test_a_webhook_keeps_its_id_over_retries(tmp_path):
    with Webhook() as webhook:
        webhook.script.append(Reply(500))
        Outbox(tmp_path, webhook=webhook.settings).send(incident())
    first, second = (json.loads(post.body) for post in webhook.posts)
    assert first == second
    assert first["incidents"][0]["opened_at"] == "2026-05-26T03:17:13.000+00:00"
