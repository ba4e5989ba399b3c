import socket
import subprocess
import sys

import pytest

from tests.support.alerting import Outbox, incident, running_dispatcher
from toolpulse.alerts import dispatcher, status
from toolpulse.alerts.dispatcher import Dispatcher
from toolpulse.demo.receiver import Reply


@pytest.fixture
def silent():
    """A server that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        yield server, f"http://127.0.0.1:{server.getsockname()[1]}/"


def test_a_hanging_channel_does_not_hold_up_another(tmp_path, pagerduty, silent):
    server, url = silent
    outbox = Outbox(tmp_path, pagerduty=pagerduty.settings, slack={"url": url})
    with running_dispatcher(outbox.settings):
        outbox.commit(incident("a", severity="warning"))
        with server.accept()[0]:
            outbox.commit(incident())
            pagerduty.wait_for(1)
            [hanging] = status.deliveries(outbox.db, "inc-a")
            assert hanging.attempts == 0


def test_a_page_in_flight_survives_kill_9(tmp_path, outbox, pagerduty, silent):
    server, url = silent
    outbox.commit(incident())
    alerts = {"pagerduty": pagerduty.settings | {"url": url}}
    script = f"""
from toolpulse.alerts.dispatcher import Dispatcher, Settings
Dispatcher(Settings(data_dir={str(tmp_path)!r}, alerts={alerts})).flush(60)
"""
    with subprocess.Popen([sys.executable, "-c", script]) as process, server.accept()[0]:
        process.kill()
    assert Dispatcher(outbox.settings).flush(30)
    assert len(pagerduty.pages) == 1


def test_it_carries_on_after_the_store_fails(outbox, pagerduty, monkeypatch):
    faults, connect = [OSError("disk")] * 4, dispatcher.connect

    def flaky(folder):
        if faults:
            raise faults.pop()
        return connect(folder)

    monkeypatch.setattr(dispatcher, "connect", flaky)
    monkeypatch.setattr(dispatcher, "RECOVER_SECONDS", 0.01)
    outbox.commit(incident())
    with running_dispatcher(outbox.settings):
        assert len(pagerduty.wait_for(1)) == 1


def test_flushing_beside_a_running_dispatcher_sends_each_message_once(outbox, pagerduty):
    outbox.commit(*(incident(f"t{n}", host=None) for n in range(20)))
    with running_dispatcher(outbox.settings) as running:
        assert running.flush(60)
    assert len(pagerduty.posts) == 20


@pytest.mark.parametrize("code", [400, 503])
def test_flush_says_when_a_message_did_not_arrive(outbox, pagerduty, code):
    pagerduty.script.extend([Reply(code)] * 10)
    outbox.commit(incident())
    assert not Dispatcher(outbox.settings).flush(0.4)
