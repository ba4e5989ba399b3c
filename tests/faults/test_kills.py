"""`kill -9` of the monitor at each step of a commit, and of a proxy worker."""

import http.client
import itertools
import multiprocessing
import os
import signal

import pytest

from tests.support.demo import rows
from tests.support.doomed import serve_until_step
from tests.support.faults import (
    CALLS_TO_PAGE,
    LEARNED_CALLS,
    PATIENCE,
    STEADY,
    Site,
    assert_paged_once,
    counted,
    settings_of,
)
from tests.support.processes import children_of
from tests.support.service import ProxyOnly
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for
from toolpulse.capture.proxy_setup.address import LIVENESS_PATH

pytestmark = pytest.mark.timeout(900)

MOST_STEPS = 40

# Monitors are forked from a process that has imported them, which spares seconds at each start.
forking = multiprocessing.get_context("forkserver")
forking.set_forkserver_preload(["toolpulse.monitor.live"])


def start_monitor(site, fatal_step=None):
    arguments = (settings_of(site.data_dir, site.pagerduty), fatal_step)
    monitor = forking.Process(target=serve_until_step, args=arguments, daemon=True)
    monitor.start()
    return monitor


@pytest.mark.parametrize("pages", [False, pytest.param(True, marks=pytest.mark.long)], ids=["one", "each"])
def test_killing_the_monitor_at_each_step_of_a_commit(tmp_path, pages):
    """With `pages`, another tool breaks before each of the commits."""
    victims = MOST_STEPS if pages else 1
    with Site(tmp_path, victims) as site, ProxyOnly(tmp_path) as run, run.client() as agent:
        loads = []
        for step in range(MOST_STEPS):
            if site.victims:
                loads.append(site.new_load())
                site.broken.add(loads[-1].victim)
            for tool in [STEADY, *[loads[-1].victim] * CALLS_TO_PAGE]:
                loads[-1].call(agent, tool)
            monitor = start_monitor(site, step)
            loads[-1].call(agent, STEADY)
            monitor.join(PATIENCE)
            if monitor.exitcode != -signal.SIGKILL:
                break
        assert monitor.exitcode == 0, "it never got through a commit"
        assert step > 10
        monitor = start_monitor(site)
        try:
            site.settle(loads[-1])
        finally:
            monitor.kill()
            monitor.join()
    sent = [session for load in loads for session in load.sent]
    stored = rows(site.data_dir, "SELECT session FROM calls WHERE source = 'proxy'")
    assert sorted(stored) == sorted((session,) for session in sent)
    for view in ("windows", "tools"):
        total = (1 + victims) * LEARNED_CALLS + len(sent)
        assert rows(site.data_dir, f"SELECT sum(calls) FROM {view}") == [(total,)]
    for load in loads:
        assert_paged_once(site.pagerduty, load.victim)
    assert not counted(site.data_dir, "dropped")


def get(connection, url):
    connection.request("GET", url)
    with connection.getresponse() as response:
        response.read()
        return response.status


def test_killing_a_worker_breaks_only_its_own_connections(tmp_path):
    with Upstream() as tool, ProxyOnly(tmp_path, config="[proxy]\nworkers = 2") as run:
        url, workers, connections = tool.url, children_of(run), {}
        for worker, other in itertools.permutations(workers):
            os.kill(other, signal.SIGSTOP)  # so that it is known who accepts
            try:
                connections[worker] = http.client.HTTPConnection("127.0.0.1", run.proxy_port, PATIENCE)
                assert get(connections[worker], url) == 200
            finally:
                os.kill(other, signal.SIGCONT)
        run.recorded(url, 2)
        doomed, spared = workers
        os.kill(doomed, signal.SIGKILL)
        with pytest.raises(ConnectionError):
            get(connections[doomed], url)
        assert get(connections[spared], url) == 200
        with run.client() as agent:
            assert agent.get(url).status_code == 200
        wait_for(lambda: "the proxy stopped (signal 9); restarting" in run.output)
        run.recorded(url, 4)

        os.kill(spared, signal.SIGSTOP)  # so that only the replacement can answer
        try:
            replaced = http.client.HTTPConnection("127.0.0.1", run.proxy_port, PATIENCE)
            assert get(replaced, LIVENESS_PATH) == get(replaced, url) == 200
        finally:
            os.kill(spared, signal.SIGCONT)
        assert len(run.recorded(url, 5)) == 5
