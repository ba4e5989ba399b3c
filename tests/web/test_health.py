import time

import pytest

from tests.support.web import served
from toolpulse.config import Settings
from toolpulse.store.sqlite import counters
from toolpulse.store.state import connect
from toolpulse.web import health


def answer(client):
    response = client.get("/healthz")
    return response.status_code, response.json()["status"]


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_health_follows_the_heartbeat_and_needs_no_token(tmp_path, monkeypatch, host):
    with served(Settings(data_dir=tmp_path, web={"host": host})) as client:
        assert answer(client) == (200, "starting")
        counters.set_gauge(connect(tmp_path), "heartbeat", time.time())
        assert answer(client) == (200, "ok")
        monkeypatch.setattr(health, "SILENCE_SECONDS", 0)
        assert answer(client) == (503, "monitor_down")


def test_a_damaged_store_is_unhealthy(tmp_path):
    (tmp_path / "state.sqlite").write_bytes(b"junk" * 100)
    with served(Settings(data_dir=tmp_path)) as client:
        assert answer(client) == (503, "store_unreadable")
