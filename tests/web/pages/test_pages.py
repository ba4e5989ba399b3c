"""States of the data that are easier to store than to bring about."""

import re
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from tests.support import stored
from tests.support.dashboard import SEARCH, incident_of
from tests.support.markup import by_class, by_id, page_of, texts
from tests.support.web import served
from toolpulse.alerts import outbox
from toolpulse.alerts.dispatcher import Dispatcher
from toolpulse.capture.proxy_setup.bypass import set_bypass
from toolpulse.config import Settings
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.store import state
from toolpulse.store.sqlite import counters, incidents, tools
from toolpulse.web import health
from toolpulse.web.pages import sections
from toolpulse.web.pages.rendering import TEMPLATES


@pytest.fixture
def db(tmp_path):
    with closing(state.connect(tmp_path)) as db:
        yield db


@pytest.fixture
def text_of(tmp_path):
    def text_of(path, status=200):
        answer = client.get(path)
        assert answer.status_code == status
        return " ".join(re.sub("<[^>]*>", "", answer.text).split())

    with served(Settings(data_dir=tmp_path)) as client:
        yield text_of


def test_an_empty_folder_says_how_to_begin(text_of):
    assert "No calls yet" in text_of("/")
    assert "No incidents." in text_of("/incidents")
    assert "No channel is set up" in text_of("/activity")


def test_the_pages_warn_when_nothing_is_being_checked(text_of, db, tmp_path, monkeypatch):
    tools.save(db, [stored.status()])
    incidents.save(db, stored.incident())
    assert "The monitor is starting" in text_of("/")
    assert "The monitor is not running" not in text_of("/")
    with monkeypatch.context() as later:
        later.setattr(health, "SILENCE_SECONDS", 0)
        for path in ("/", "/incidents", "/incidents/a1b2c3", "/tool?name=search"):
            assert "The monitor is not running" in text_of(path)
    counters.set_gauge(db, "heartbeat", time.time())
    set_bypass(tmp_path, True)
    assert "The monitor is" not in text_of("/")
    assert "Inspection is bypassed" in text_of("/")


def test_live_data_is_told_in_minutes_ago(text_of, db):
    tools.save(db, [stored.status(last_seen=time.time() - 330)])
    assert "5 min ago" in text_of("/")
    assert "charts end there" not in text_of("/")


def test_many_tools_are_paged_and_all_are_searched(text_of, db):
    tools.save(db, [stored.status(f"tool_{n:03}") for n in range(500)])
    assert "1 to 100 of 500" in text_of("/")
    assert "tool_499" not in text_of("/")
    assert "tool_499" in text_of("/?offset=400")
    assert "The list has only 500 rows Previous" in text_of("/?offset=900")
    assert re.findall(r"tool_\d+", text_of("/?q=_499")) == ["tool_499"]


def test_an_incident_whose_calls_are_gone_still_tells_its_story(text_of, db):
    incidents.save(db, stored.incident(story="It broke at night.", shadow=True))
    text = text_of("/incidents/a1b2c3")
    assert "It broke at night." in text
    assert "Before: number. After: string." in text
    assert "shadow mode" in text


def test_a_tool_in_two_environments_offers_both(text_of, db):
    tools.save(db, [stored.status(calls=11), stored.status(environment="staging", calls=22)])
    assert "default staging" in text_of("/tool?name=search")
    assert "Calls in all11" in text_of("/tool?name=search")
    assert "Calls in all22" in text_of("/tool?name=search&environment=staging")


def an_incident(name, severity="page", environment="default", age=0, **about):
    incident = stored.incident(name, name, stored.START - age, severity=severity, environment=environment)
    incident.findings = [replace(incident.findings[0], severity=severity, environment=environment, **about)]
    return incident


def test_a_tool_opens_where_it_is_paging(text_of, db):
    tools.save(
        db, [stored.status(environment=name, calls=len(name)) for name in ("default", "dev", "staging")]
    )
    incidents.save(db, an_incident("search", environment="staging"))
    assert "default dev staging page" in text_of("/tool?name=search")
    assert "rank became a string" in text_of("/tool?name=search")
    assert "rank became a string" not in text_of("/tool?name=search&environment=dev")


def test_what_alerts_comes_first_and_a_search_finds_what_a_row_shows_or_holds(db, tmp_path):
    partly = an_incident("partly", age=30, muted=True)
    partly.findings.append(
        replace(partly.findings[0], id="f", field="meta.region", severity="warning", muted=False)
    )
    raised = [an_incident("loud", age=40), partly, an_incident("mild", "warning", age=20)]
    raised += [an_incident("quiet", age=10, muted=True), an_incident("news", "notice")]
    for incident in raised:
        tools.save(db, [stored.status(incident.tool)])
        incidents.save(db, incident)
    found = {
        "": ["loud", "partly", "mild", "quiet", "news"],
        "page": ["loud", "partly", "quiet"],
        "WARNING": ["mild"],
        "muted": ["partly", "quiet"],
        "meta.region": ["partly"],
        "nothing": [],
    }
    with served(Settings(data_dir=tmp_path)) as client:
        for search, names in found.items():
            overview = page_of(client, "/", q=search)
            for listing in (
                by_id(overview, "state"),
                by_id(overview, "tools"),
                page_of(client, "/incidents", q=search),
            ):
                assert texts(listing, "name") == names, search
        assert texts(by_class(page_of(client, "/incidents"), "row-state")[1], "badge") == [
            "page",
            "partly muted",
        ]


def test_an_unknown_path_is_a_page_except_for_programs(client):
    for path in ("/nowhere", "/incidents/a/b", "/tools//"):
        assert "There is no page at this address." in texts(page_of(client, path, 404), "problem")[0]
    assert client.get("/api/v1/nowhere").json() == {"detail": "Not Found"}
    assert client.get("/api/v1/incidents/?state=all", follow_redirects=True).json()["total"] == 4


def test_errors_are_pages_too(text_of):
    assert "No incident has the id" in text_of("/incidents/nothing", 404)
    assert "name: Field required" in text_of("/tool", 400)
    assert "Back to the overview" in text_of("/?offset=x", 400)


def test_delivery_is_shown_while_waiting_and_once_done(db, tmp_path):
    incident = stored.incident()
    incidents.save(db, incident)
    with PagerDutyStandIn() as pagerduty:
        settings = Settings(data_dir=tmp_path, alerts={"pagerduty": pagerduty.settings})
        outbox.Outbox(settings).reconcile(db, [incident])
        with served(settings) as client:
            assert "pending</span> Trigger to <strong>pagerduty" in client.get("/incidents/a1b2c3").text
            assert Dispatcher(settings).flush(30)
            assert "delivered</span> Trigger to <strong>pagerduty" in client.get("/incidents/a1b2c3").text
            assert ">working<" in client.get("/activity").text
            [sent] = client.get("/api/v1/incidents/a1b2c3/evidence").json()["deliveries"]
            assert sent["finished_at"].endswith("+00:00")


def test_a_further_section_takes_one_entry(client, monkeypatch):
    template = TEMPLATES.from_string("{{ data.word }} for {{ incident.tool }}")
    shown = sections.Section("Second opinion", template, lambda reader, incident, settings: {"word": "Yes"})
    left_out = sections.Section("Nothing to say", template, lambda reader, incident, settings: None)
    monkeypatch.setattr("toolpulse.web.pages.incident.SECTIONS", [shown, left_out])
    page = client.get(f"/incidents/{incident_of(client, SEARCH)['id']}").text
    assert "<h2>Second opinion</h2>" in page
    assert f"Yes for {SEARCH}" in page
    assert "Nothing to say" not in page
