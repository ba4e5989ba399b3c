"""`kill -9` of the monitor under traffic: the agent notices nothing, and nothing is lost or doubled."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.demo import ask, learn_search, rows
from tests.support.processes import monitor_of
from tests.support.service import Run
from tests.support.waiting import wait_for
from toolpulse.demo import search
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.demo.receiver import Reply

MOST_CALLS = 3000
PATIENCE = 60


@contextmanager
def traffic(run, url):
    """Yields the growing list of statuses."""
    statuses, stop = [], threading.Event()

    def send():
        with run.client() as agent:
            while len(statuses) < MOST_CALLS and not stop.is_set():
                statuses.append(ask(agent, url, len(statuses)).status_code)

    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send)
        try:
            yield statuses
        finally:
            stop.set()
        sender.result()


def kill_monitor(run):
    os.kill(wait_for(lambda: monitor_of(run), PATIENCE), signal.SIGKILL)


def stored_sessions(run):
    return [
        session for (session,) in rows(run.data_dir, "SELECT session FROM calls WHERE session LIKE 'live-%'")
    ]


@pytest.mark.timeout(400)  # three starts of a monitor, which gives way to all else on a busy machine
def test_calls_and_the_page_survive_killing_the_monitor(tmp_path):
    with search.SearchApi() as api, PagerDutyStandIn() as pagerduty:
        learned = learn_search(tmp_path, api.url)
        pagerduty.script.extend([Reply(503)] * 1000)
        with Run(tmp_path, env=pagerduty.variables) as run:
            with traffic(run, api.url) as statuses:
                # With some calls committed, and later ones read but only in its memory.
                wait_for(lambda: stored_sessions(run), PATIENCE)
                sent = len(statuses)
                wait_for(lambda: len(statuses) >= sent + 8, PATIENCE)
                kill_monitor(run)

                # The tool breaks while nothing watches. The next monitor dies with the page undelivered.
                api.broken = True
                wait_for(lambda: pagerduty.posts, PATIENCE)
                kill_monitor(run)
                wait_for(lambda: run.output.count("the monitor stopped (signal 9)") == 2)
                assert pagerduty.events == []
                pagerduty.script.clear()
                pagerduty.wait_for(1, PATIENCE)
            wait_for(lambda: len(stored_sessions(run)) >= len(statuses), PATIENCE)

    assert set(statuses) == {200}
    assert sorted(stored_sessions(run)) == sorted(f"live-{number}" for number in range(len(statuses)))
    for view in ("windows", "tools"):
        assert rows(run.data_dir, f"SELECT sum(calls) FROM {view}") == [(learned + len(statuses),)]
    [page] = pagerduty.pages
    assert "results[*].rank" in page["payload"]["summary"]
    assert all(page["dedup_key"].encode() in post.body for post in pagerduty.posts)
    assert rows(run.data_dir, "SELECT count(*) FROM incidents WHERE paged_at IS NOT NULL") == [(1,)]
    assert "Traceback" not in run.output
