import httpx
import pytest

from toolpulse.demo.pagerduty import ROUTING_KEY, PagerDutyStandIn

PAYLOAD = {"summary": "s", "source": "h", "severity": "critical"}
TRIGGER = {"routing_key": ROUTING_KEY, "event_action": "trigger", "dedup_key": "k", "payload": PAYLOAD}


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False) as client:
        yield client


@pytest.mark.parametrize(
    "change",
    [
        {"routing_key": "short"},
        {"event_action": "page"},
        {"dedup_key": "k" * 256},
        {"event_action": "resolve", "dedup_key": None},
        {"payload": None},
        {"payload": PAYLOAD | {"summary": "s" * 1025}},
        {"payload": PAYLOAD | {"source": ""}},
        {"payload": PAYLOAD | {"severity": "page"}},
        {"payload": PAYLOAD | {"timestamp": "noon"}},
        {"payload": PAYLOAD | {"custom_details": {"x": "x" * 512_000}}},
    ],
)
def test_a_broken_rule_is_refused(client, change):
    with PagerDutyStandIn() as pagerduty:
        assert client.post(pagerduty.url, json=TRIGGER | change).status_code == 400
    assert pagerduty.events == []


def test_a_key_pages_once_until_it_is_resolved_and_a_flood_is_throttled(client):
    events = [TRIGGER, TRIGGER | {"event_action": "resolve"}] + [TRIGGER] * 119
    with PagerDutyStandIn() as pagerduty:
        codes = [client.post(pagerduty.url, json=event).status_code for event in events]
    assert (len(pagerduty.pages), codes) == (2, [202] * 120 + [429])
