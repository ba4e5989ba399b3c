import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.alerting import START, Outbox, healed, incident
from tests.support.channels import Alertmanager, PagerDuty, Slack
from toolpulse.alerts import status
from toolpulse.store.state import transaction


def actions(pagerduty):
    return [(event["event_action"], event["dedup_key"]) for event in pagerduty.events]


def test_a_rolled_back_commit_sends_nothing(outbox, pagerduty):
    with pytest.raises(OSError, match="full"), transaction(outbox.db):
        outbox.commit(incident())
        raise OSError("full")
    outbox.deliver()
    assert pagerduty.posts == []


def test_only_a_trigger_that_is_not_in_shadow_opens_an_alert(outbox, pagerduty):
    outbox.send(incident())
    outbox.send(healed(incident()))
    outbox.send(incident(shadow=True))
    assert pagerduty.posts == []


def test_a_repeated_trigger_is_sent_once(outbox, pagerduty):
    outbox.send(incident())
    outbox.send(incident())
    assert actions(pagerduty) == [("trigger", "inc-search")]


def test_tools_on_one_host_share_the_first_page_until_all_have_healed(outbox, pagerduty):
    first, *others = (incident(f"t{n}", at=START + n) for n in range(30))
    outbox.send(first)
    assert len(pagerduty.pages) == 1
    outbox.send(*others)
    assert pagerduty.events[-1]["payload"]["summary"].startswith("30 tools on api.example changed, first t0:")
    outbox.send(*map(healed, [first, *others[1:]]))
    assert len(pagerduty.open) == 1
    outbox.send(healed(others[0]))
    assert actions(pagerduty) == [("trigger", "inc-t0"), ("trigger", "inc-t0"), ("resolve", "inc-t0")]
    assert {sent.first_incident_id for sent in status.deliveries(outbox.db, "inc-t7")} == {"inc-t0"}


@pytest.mark.parametrize(
    ("second", "pages"),
    [
        (incident("fetch", at=START + 599), 1),
        (incident("fetch", at=START + 7200, onset=START + 60), 1),  # a quiet tool, found out late
        (incident("fetch", at=START + 601), 2),
        (incident("fetch", host="other.example"), 2),
        (incident("fetch", environment="staging"), 2),
        (incident("search", id="again"), 2),
    ],
)
def test_what_shares_a_page(outbox, pagerduty, second, pages):
    outbox.send(incident())
    outbox.send(second)
    assert len(pagerduty.pages) == pages


def test_tools_with_no_host_or_with_grouping_off_page_apart(tmp_path, pagerduty):
    Outbox(tmp_path, pagerduty=pagerduty.settings).send(*(incident(t, host=None) for t in "ab"))
    Outbox(tmp_path, pagerduty=pagerduty.settings, group_minutes=0).send(*map(incident, "cd"))
    assert len(pagerduty.pages) == 4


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


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["warning", "page", None]), st.booleans())))
def test_a_page_is_open_exactly_while_an_incident_pages(tmp_path_factory, steps):
    with PagerDuty() as pagerduty:
        outbox = Outbox(tmp_path_factory.mktemp("data"), pagerduty=pagerduty.settings)
        paging = set()
        for tool, severity, deliver_now in [*steps, ("unknown", None, True)]:
            if severity:
                outbox.commit(incident(tool, severity=severity))
                paging |= {tool} if severity == "page" else set()
            else:
                outbox.commit(healed(incident(tool)))
                paging.discard(tool)
            if deliver_now:
                outbox.deliver(1)
                assert len(pagerduty.open) == bool(paging)
