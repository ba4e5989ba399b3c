import time

import pytest
from msgspec.structs import replace

from tests.support.alerting import START, Outbox, healed, incident
from tests.support.channels import Alertmanager, PagerDuty, Slack
from tests.support.monitoring import alertmanager
from toolpulse.alerts import status
from toolpulse.calls import DAY, HOUR
from toolpulse.demo.receiver import Reply
from toolpulse.store.state import transaction


def muted(opened):
    return replace(opened, findings=[replace(finding, muted=True) for finding in opened.findings])


def actions(pagerduty):
    return [(event["event_action"], event["dedup_key"]) for event in pagerduty.events]


def test_a_rolled_back_commit_sends_nothing(outbox, pagerduty):
    with pytest.raises(OSError, match="full"), transaction(outbox.db):
        outbox.commit(incident())
        raise OSError("full")
    outbox.deliver()
    assert pagerduty.posts == []


def test_an_incident_that_is_over_in_shadow_or_muted_opens_no_alert(outbox, pagerduty):
    outbox.send(healed(incident()), incident("shadowed", shadow=True), muted(incident("hushed")))
    assert pagerduty.posts == []


def test_an_incident_that_stays_open_is_sent_once(outbox, pagerduty):
    outbox.send(incident())
    outbox.send(incident())
    assert actions(pagerduty) == [("trigger", "inc-search")]


def test_a_mute_takes_a_page_back_and_its_end_sends_it_again(outbox, pagerduty):
    for state in (incident(), muted(incident()), incident()):
        outbox.send(state)
    assert [action for action, _ in actions(pagerduty)] == ["trigger", "resolve", "trigger"]


def test_muting_the_break_leaves_the_warning_beside_it_to_be_sent(tmp_path, pagerduty):
    with Slack() as slack:
        outbox = Outbox(tmp_path, pagerduty=pagerduty.settings, slack=slack.settings)
        [broke], [slow] = incident().findings, incident(severity="warning").findings
        slow = replace(slow, id="slow", summary="calls are slow")
        outbox.send(incident(findings=[broke, slow]))
        outbox.send(incident(findings=[replace(broke, muted=True), slow]))
    assert pagerduty.open == {}
    assert slack.events[-1]["text"] == "Warning: search: calls are slow"


def test_more_tools_of_one_host_join_the_page_that_is_out(outbox, pagerduty):
    findings = [incident(f"t{n}", at=START + n).findings[0] for n in range(30)]
    outbox.send(incident("t0"))
    outbox.send(incident("t0", findings=findings))
    assert pagerduty.events[-1]["payload"]["summary"].startswith("30 tools on api.example changed, first t0:")
    assert (actions(pagerduty), len(pagerduty.pages)) == ([("trigger", "inc-t0")] * 2, 1)


def test_each_team_hears_of_an_incident_that_its_tool_is_in(tmp_path, pagerduty):
    with PagerDuty() as payments:
        routes = {"payments": {"tools": ["refund"], "pagerduty": payments.settings}}
        outbox = Outbox(tmp_path, pagerduty=pagerduty.settings, routes=routes)
        outbox.send(incident(findings=[*incident().findings, *incident("refund").findings]))
    assert (len(pagerduty.pages), len(payments.pages)) == (1, 1)


def test_a_new_channel_is_told_what_is_open(tmp_path, pagerduty):
    Outbox(tmp_path).send(incident())
    Outbox(tmp_path, pagerduty=pagerduty.settings).send(incident())
    assert actions(pagerduty) == [("trigger", "inc-search")]


def test_a_page_waits_for_a_wrong_key_to_be_mended_however_long(tmp_path, monkeypatch):
    with PagerDuty() as pagerduty:
        pagerduty.revoked_keys.add(wrong := "0" * 32)
        outbox = Outbox(tmp_path, pagerduty=pagerduty.settings | {"routing_key": wrong})
        outbox.send(incident())
        later = time.time() + 30 * DAY
        monkeypatch.setattr(time, "time", lambda: later)
        outbox.deliver(60)
        [channel] = status.channels(outbox.db)
        assert (channel.pending, channel.failed, "Invalid routing key" in channel.last_error) == (1, 0, True)
        Outbox(tmp_path, pagerduty=pagerduty.settings).deliver()
    assert len(pagerduty.pages) == 1


def test_a_page_that_was_refused_for_good_is_tried_again_after_a_restart(tmp_path, outbox, pagerduty):
    pagerduty.script.append(Reply(400))
    outbox.send(incident())
    outbox.send(incident())
    assert (len(pagerduty.posts), pagerduty.pages) == (1, [])
    Outbox(tmp_path, pagerduty=pagerduty.settings).send(incident())
    assert len(pagerduty.pages) == 1


@pytest.mark.parametrize(("ahead", "repeats_needed"), [(0.05, False), (30, False), (200, True)])
def test_a_real_alertmanager_takes_a_resolve_though_our_clock_is_ahead(
    tmp_path, pagerduty, monkeypatch, ahead, repeats_needed
):
    with alertmanager(tmp_path, pagerduty) as manager:
        outbox = Outbox(tmp_path / "data", alertmanager={"urls": [str(manager.base_url)]})
        opened, real_time = incident(at=time.time() - HOUR), time.time
        monkeypatch.setattr(time, "time", lambda: real_time() + ahead)
        outbox.send(opened)
        assert len(manager.get("/api/v2/alerts").json()) == 1
        outbox.send(healed(opened))
        assert bool(manager.get("/api/v2/alerts").json()) is repeats_needed
        monkeypatch.undo()
        outbox.deliver(120)
        assert manager.get("/api/v2/alerts").json() == []


def test_a_warning_that_rises_pages_and_leaves_no_warning_behind(tmp_path, pagerduty):
    with Slack() as slack, Alertmanager() as manager:
        outbox = Outbox(
            tmp_path, pagerduty=pagerduty.settings, slack=slack.settings, alertmanager=manager.settings
        )
        outbox.send(incident(severity="warning"))
        assert pagerduty.events == []
        outbox.send(incident())
        outbox.send(healed(incident()))
    assert actions(pagerduty) == [("trigger", "inc-search"), ("resolve", "inc-search")]
    assert [event["text"].split(":")[0] for event in slack.events] == ["Warning", "Page", "Resolved"]
    last = {event[0]["labels"]["severity"]: manager.is_resolve(event) for event in manager.events}
    assert last == {"warning": True, "page": True}


def test_a_resolve_follows_its_trigger_though_the_routes_changed(tmp_path, outbox, pagerduty):
    outbox.send(incident())
    Outbox(tmp_path).commit(healed(incident()))
    Outbox(tmp_path, pagerduty=pagerduty.settings | {"severities": []}).deliver()
    assert actions(pagerduty) == [("trigger", "inc-search"), ("resolve", "inc-search")]


def test_nothing_of_an_incident_is_kept_once_its_alert_is_over(outbox):
    outbox.send(incident())
    outbox.send(healed(incident()))
    assert "rank" not in "".join(outbox.db.iterdump())
