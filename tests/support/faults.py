"""What the fault tests share: tools with baselines, a load on them, and the promises that must hold.

with site.under_load(run):
    ...  # the fault

The block begins with healthy traffic, and one of the tools breaks as the fault begins. At its end, every
request must have succeeded, every call must be stored once or counted as dropped, and the break must have
paged under one dedup key.
"""

import itertools
import json
import random
import re
import shutil
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.demo import rows
from tests.support.exchanges import exchange
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for
from toolpulse.calls import DAY
from toolpulse.config import Settings
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.monitor.replay import replay
from toolpulse.store.sqlite import counters
from toolpulse.store.state import connect

PATIENCE = 150  # the monitor gives way to all else on a busy machine
STEADY = "steady"
LEARNED_CALLS = 200
LOAD_PAUSE = 0.1
MOST_LOAD_CALLS = 20_000
CALLS_TO_PAGE = 12


def answer(broken=False):
    return {"results": [{"rank": "1" if broken else 1}]}


def answered(tool, broken=False, **meta):
    """The spool's record of a call just now, in a session of its own."""
    session = uuid.uuid4().hex
    url = f"https://api.example/search?q={session}"
    return exchange(url, answer(broken), time=time.time(), tool=tool, session=session, **meta)


def settings_of(data_dir, pagerduty=None):
    alerts = {"group_minutes": 0, "pagerduty": pagerduty.settings} if pagerduty else {}
    return Settings(data_dir=data_dir, alerts=alerts, detection={"baselines": data_dir.parent / "baselines"})


def learn(data_dir, tools, calls=LEARNED_CALLS):
    """Gives each tool a baseline of the last day and a half."""
    dice, log = random.Random(1), data_dir.parent / "learned.json"
    times = [time.time() - 1.5 * DAY * (calls - number) / calls for number in range(calls)]
    entries = [
        {"time": at, "tool": tool, "session": str(dice.random()), "status": 200, "response": answer()}
        for at in times
        for tool in tools
    ]
    log.write_text(json.dumps(entries))
    replay(settings_of(data_dir), [log])


def counted(data_dir, name):
    with closing(connect(data_dir)) as db:
        return Counter(counters.read(db).get(name, {}))


def pages_about(pagerduty, tool):
    return [page for page in pagerduty.pages if tool in page["payload"]["summary"]]


def assert_paged_once(pagerduty, tool):
    """Refused and repeated posts count too."""
    [page] = pages_about(pagerduty, tool)
    posted = [json.loads(post.body) for post in pagerduty.posts]
    about = [event for event in posted if tool in event.get("payload", {}).get("summary", "")]
    assert {event["dedup_key"] for event in about} == {page["dedup_key"]}


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


class Load:
    """One agent's calls, each in a session of its own."""

    def __init__(self, site, victim):
        self.victim, self.sent = victim, []
        self._site = site

    def call(self, client, tool):
        session = f"{self.victim}-{len(self.sent)}"
        headers = {"X-ToolPulse-Tool": tool, "X-ToolPulse-Session": session}
        response = client.get(f"{self._site.tool.url}/{tool}", headers=headers)
        assert response.status_code == 200
        assert response.json()["results"]
        self.sent.append(session)

    def wait(self, calls=3):
        """Until that many more calls have been answered."""
        enough = len(self.sent) + calls
        wait_for(lambda: len(self.sent) >= enough, PATIENCE)

    def stored(self):
        query = f"SELECT session FROM calls WHERE session LIKE '{self.victim}-%'"
        return [session for (session,) in rows(self._site.data_dir, query)]


class Site:
    """Enough tools for `faults` faults, PagerDuty's stand-in, and a data folder in `folder`."""

    def __init__(self, folder, faults):
        self.data_dir = folder / "data"
        self.victims = [f"victim{number:02}" for number in range(faults)]
        self.broken = set()
        learn(self.data_dir, [STEADY, *self.victims])

    def __enter__(self):
        self.tool, self.pagerduty = Upstream(), PagerDutyStandIn().__enter__()
        self.tool.default = lambda call: call.reply(answer(call.path[1:] in self.broken))
        self.variables = self.pagerduty.variables | {"TOOLPULSE_ALERTS__GROUP_MINUTES": "0"}
        return self

    def __exit__(self, *_):
        self.tool.__exit__()
        self.pagerduty.__exit__()

    def move_to(self, folder):
        folder.mkdir(exist_ok=True)
        self.data_dir = shutil.move(self.data_dir, folder / "data")

    def new_load(self):
        return Load(self, self.victims.pop())

    @contextmanager
    def under_load(self, run, lost_as=()):
        """Calls of the load may be missing only if they are counted under one of the reasons `lost_as`."""
        load, stop, dropped = self.new_load(), threading.Event(), counted(self.data_dir, "dropped")

        def send():
            with run.client() as agent:
                for tool in itertools.islice(itertools.cycle([STEADY, load.victim]), MOST_LOAD_CALLS):
                    load.call(agent, tool)
                    if stop.wait(LOAD_PAUSE):
                        return

        with ThreadPoolExecutor(1) as pool:
            sender = pool.submit(send)
            try:
                wait_for(lambda: len(load.sent) >= 2 or sender.done(), PATIENCE)
                self.broken.add(load.victim)
                yield load
            finally:
                stop.set()
                sender.result()
        with run.client() as agent:
            for _ in range(CALLS_TO_PAGE):
                load.call(agent, load.victim)
        self.settle(load, dropped, lost_as)
        assert "Traceback" not in run.output

    def settle(self, load, dropped_before=(), lost_as=()):
        def lost():
            dropped = counted(self.data_dir, "dropped") - Counter(dropped_before)
            return sum(dropped[reason] for reason in lost_as)

        wait_for(lambda: pages_about(self.pagerduty, load.victim), PATIENCE)
        wait_for(lambda: len(load.stored()) + lost() >= len(load.sent), PATIENCE)
        stored = load.stored()
        assert len(stored) == len(set(stored)) == len(load.sent) - lost()
        assert_paged_once(self.pagerduty, load.victim)
        assert not pages_about(self.pagerduty, STEADY)
        assert not counted(self.data_dir, "monitor_errors")
