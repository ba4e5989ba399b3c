import pytest

from tests.support.alerting import incident
from toolpulse.alerts.routing import Routing
from toolpulse.config import Settings

NOWHERE = "http://127.0.0.1:1/"
PAGERDUTY = {"routing_key": "k" * 32, "url": NOWHERE}
ALERTS = {
    "pagerduty": PAGERDUTY | {"environments": ["default", "prod*"]},
    "slack": {"url": NOWHERE},
    "routes": {
        "pay": {"tools": ["* pay.example/*", "refund[1]"], "pagerduty": PAGERDUTY},
        "docs": {"tools": ["docs"], "slack": {"url": NOWHERE, "severities": ["warning"]}},
    },
}


@pytest.mark.parametrize(
    ("news", "channels"),
    [
        (incident("search"), ["pagerduty", "slack"]),
        (incident("search", severity="warning"), ["slack"]),
        (incident("search", severity="notice"), []),
        (incident("search", environment="staging"), ["slack"]),
        (incident("search", environment="prod-eu"), ["pagerduty", "slack"]),
        (incident("GET pay.example/v1/{id}"), ["pay.pagerduty", "slack"]),
        (incident("refund[1]"), ["pay.pagerduty", "slack"]),
        (incident("refund1"), ["pagerduty", "slack"]),
        (incident("docs", severity="warning"), ["docs.slack"]),
        (incident("docs"), ["pagerduty", "slack"]),
    ],
)
def test_who_hears(news, channels):
    assert Routing(Settings(alerts=ALERTS)).hearing(news) == channels
