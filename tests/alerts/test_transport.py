import os

import httpx
import pytest

from tests.support.alerting import Outbox, incident
from toolpulse.alerts.transport import proxy_for
from toolpulse.capture.proxy_setup.address import ProxyAddress, announce
from toolpulse.config import Settings


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("variables", "proxy"),
    [
        ({}, None),
        ({"HTTPS_PROXY": "http://corporate.example:3128"}, "http://corporate.example:3128"),
        ({"https_proxy": "127.0.0.1:3128"}, "http://127.0.0.1:3128"),
        ({"HTTPS_PROXY": "http://corporate.example:3128", "NO_PROXY": ".example"}, None),
        ({"HTTPS_PROXY": "http://127.0.0.1:8123"}, None),
        ({"ALL_PROXY": "http://agent:secret@localhost:8123"}, None),
    ],
)
def test_the_proxy_variables_count_unless_they_name_toolpulse(tmp_path, monkeypatch, variables, proxy):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    url = httpx.URL("https://alerts.example/")
    assert proxy_for(url, Settings(data_dir=tmp_path, proxy={"port": 8123})) == proxy
    with announce(tmp_path, ProxyAddress("http://127.0.0.1:8123", "ca.pem")):
        assert proxy_for(url, Settings(data_dir=tmp_path)) == proxy


def test_a_proxy_in_the_settings_is_used(tmp_path, pagerduty):
    proxy, pagerduty.path = pagerduty.url, "http://127.0.0.1:1/enqueue"  # as a proxy sees the request
    outbox = Outbox(tmp_path, pagerduty=pagerduty.settings | {"url": pagerduty.path}, proxy=proxy)
    outbox.send(incident())
    assert len(pagerduty.pages) == 1
