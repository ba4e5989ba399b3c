"""Thirty senders, a rolling restart and a monitor that is killed: every call counts once, and one page."""

import itertools
import socket
import subprocess
import time
from contextlib import ExitStack, closing

import httpx

from tests.support.demo import rows
from tests.support.paging import baseline, replay
from tests.support.service import TOOLPULSE, clean_environment
from tests.support.shipping import TOKEN, Capture, start_light
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.spool.folder import list_segments, read_note
from toolpulse.store.sqlite import counters
from toolpulse.store.state import connect

SENDERS = 30
CLOCK_ERROR = 30  # what a slow answer can leave of a wrong clock, in seconds
WRONG_CLOCKS = {1: 7200, 2: -7200}
AGENT = """
import json, sys, time
true_time = time.time
time.time = lambda: true_time() + float(sys.argv[1])
import toolpulse
from toolpulse.capture.local import spool_writer

@toolpulse.tool(name="search")
def search(query):
    return {"rank": str(query) if state == "broken" else query}

for line in sys.stdin:
    number, state = line.split()
    with toolpulse.context(session=f"live-{number}"):
        search(int(number))
    if state == "lossy":
        spool_writer().count_loss("queue_full")
    if state == "doomed":
        toolpulse.flush()
    print("done", flush=True)
"""


class Agent:
    """Records in its own process."""

    def __init__(self, folder, url, number):
        clock = str(WRONG_CLOCKS.get(number, 0))
        self._start = lambda: start_light(folder, url, "-c", AGENT, clock, TOOLPULSE_AGENT=f"agent-{number}")
        self.process = self._start()

    def call(self, number, state):
        print(number, state, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n", self.process.stderr.read()

    def restart(self):
        self.process.communicate()
        self.process = self._start()

    def close(self):
        self.process.kill()
        self.process.communicate()


class Pod:
    """An agent behind `toolpulse capture`. A restart loses its disk."""

    def __init__(self, folder, url, tool):
        self._folders = (folder.with_name(f"{folder.name}-{n}") for n in itertools.count())
        self._url, self._tool = url, tool
        self._start()

    def _start(self):
        self.capture = Capture(next(self._folders), "capture", "--ship-to", self._url).__enter__()
        self._client = self.capture.client()

    def call(self, number, state):
        answer = {"rank": str(number) if state == "broken" else number}
        self._tool.default = lambda call: call.reply(answer)
        labels = {"Tool": "search", "Agent": "pod", "Session": f"live-{number}"}
        headers = {f"X-ToolPulse-{label}": value for label, value in labels.items()}
        assert self._client.post(self._tool.url, json={"query": number}, headers=headers).json() == answer

    def restart(self):
        self.close()
        self._start()

    def close(self):
        self._client.close()
        assert self.capture.stop() == 0


def test_thirty_senders_through_a_rolling_restart_and_an_outage(tmp_path):
    data_dir, numbers, began = tmp_path / "monitor", itertools.count(), time.time()
    replay(data_dir, baseline("search", lambda n: {"rank": n}, lambda n: {"query": n}))

    def everyone_calls(state):
        for sender in senders:
            sender.call(next(numbers), state)

    def start_monitor():
        environment = clean_environment(**pagerduty.variables, TOOLPULSE_WEB__TOKENS__INGEST=TOKEN)
        command = [*TOOLPULSE, "monitor", "--data-dir", data_dir, "--port", str(port)]
        process = stack.enter_context(subprocess.Popen(command, env=environment, cwd=tmp_path))
        stack.callback(process.kill)
        return process

    def is_up():
        try:
            return httpx.get(f"{url}/healthz", trust_env=False, verify=False, timeout=60)
        except httpx.ConnectError:
            return False

    def is_shipped():
        """Nothing is left that could still be sent a second time."""
        return not any(
            stat.st_size > (read_note(folder).cursors or {}).get(name, 0)
            for folder in [*tmp_path.glob("*/spool"), pod.capture.data_dir / "spool"]
            for name, stat in list_segments(folder).items()
        )

    def count_stored():
        return rows(data_dir, "SELECT count(*) FROM calls WHERE session LIKE 'live-%'")[0][0]

    with ExitStack() as stack:
        pagerduty, tool = stack.enter_context(PagerDutyStandIn()), stack.enter_context(Upstream())
        reserved = stack.enter_context(socket.socket())  # keeps the port ours while the monitor is down
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        url, monitor = f"http://127.0.0.1:{port}", start_monitor()
        agents = [stack.enter_context(closing(Agent(tmp_path / str(n), url, n))) for n in range(SENDERS - 1)]
        pod = stack.enter_context(closing(Pod(tmp_path / "pod", url, tool)))
        senders = [pod, *agents]
        wait_for(is_up, what="the monitor")
        everyone_calls("healthy")

        # The restart rolls on through the monitor's death, with calls all the while.
        for position, sender in enumerate(senders):
            if position == SENDERS // 2:
                monitor.kill()
                monitor.wait()
            if position % 3 == 2:
                sender.call(next(numbers), "doomed")
                sender.process.kill()
            sender.restart()
            everyone_calls("healthy")
        everyone_calls("lossy")
        for _ in range(2):
            everyone_calls("broken")
        assert pagerduty.posts == []

        monitor = start_monitor()
        [page] = pagerduty.wait_for(1, 90)
        everyone_calls("broken")
        made = next(numbers)
        wait_for(lambda: is_shipped() and count_stored() >= made, what="every call")
        monitor.terminate()
        assert monitor.wait(60) == 0

    calls = rows(data_dir, "SELECT session, agent, epoch(time) FROM calls WHERE session LIKE 'live-%'")
    assert sorted(session for session, _, _ in calls) == sorted(f"live-{n}" for n in range(made))
    assert len({agent for _, agent, _ in calls}) == SENDERS
    assert all(began - CLOCK_ERROR < seconds < time.time() for _, _, seconds in calls)
    with closing(connect(data_dir)) as db:
        counts = counters.read(db)
    assert {reason: n for reason, n in counts["dropped"].items() if n} == {"queue_full": len(agents)}
    assert not any(n for name in ("late_calls", "future_calls") for n in counts.get(name, {}).values())
    assert page["payload"]["summary"].startswith("search: `rank` changed from number to string")
    assert (pagerduty.events, pagerduty.refusals) == ([page], [])
