"""A real fleet on loopback: three NATS servers, monitors in processes, and senders in threads.

with Fleet(tmp_path) as fleet:
    fleet.learn()
    first, second = fleet.start_monitors()
    fleet.send(fleet.calls(100))
    fleet.assert_each_call_counted_once(first)
"""

import itertools
import json
import threading
import time
from contextlib import ExitStack, closing, contextmanager

import httpx

from benchmarks.cluster import Cluster, Node, as_variables, until
from tests.support import paging
from tests.support.demo import rows
from tests.support.programs import require
from toolpulse.capture.ship.background import Shipping
from toolpulse.config import Settings
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.fleet.jetstream.connection import Connection
from toolpulse.fleet.partitions.moving import move_in
from toolpulse.fleet.sending.routing import partition_of
from toolpulse.fleet.sending.sender import Sender
from toolpulse.monitor.replay import replay
from toolpulse.spool.records import Record
from toolpulse.spool.writer import SpoolWriter
from toolpulse.store import state
from toolpulse.store.sqlite import incidents

PARTITIONS = 2
TOOLS = ("search", "weather", "crm_lookup", "catalogue")
SENDERS = 3
MOST_CALLS = 20_000
SECRET = "sk-live-" + "Zq7Wm2Xc9Vb4Nn1Kk8Jj3"


def answer(number):
    return {"rank": number % 7 + 1, "state": ("new", "used")[number % 2], "api_key": f"{SECRET}{number}"}


def tool_in(partition):
    return next(tool for tool in TOOLS if partition_of(tool, PARTITIONS) == partition)


def nats(folder, size=3, config=""):
    return Cluster(require("nats-server"), folder / "nats", size, config)


def stored_incidents(data_dir):
    with closing(state.connect(data_dir)) as db:
        return incidents.load_all(db)


class Fleet(ExitStack):
    """`fleet` is more of that section, and `settings` the other sections."""

    def __init__(self, folder, *, size=3, config="", scheme="nats", fleet=None, **settings):
        super().__init__()
        self.folder, self.single = folder, folder / "single"
        self.changes, self.sent, self.learned, self.nodes = {}, [], 0, []
        self._cluster, self._scheme = (size, config), scheme
        self._fleet, self._settings = fleet or {}, settings
        self._numbers, self._writers = itertools.count(), []

    def __enter__(self):
        self.pagerduty = self.enter_context(PagerDutyStandIn())
        self.cluster = self.enter_context(nats(self.folder, *self._cluster))
        (shared := self.folder / "shared").mkdir()
        fleet = {"partitions": PARTITIONS, "lease_seconds": 6, "commit_seconds": 1}
        fleet |= {} if "s3" in self._fleet else {"folder": shared}
        self.values = {
            "fleet": self.cluster.settings(self._scheme) | fleet | self._fleet,
            "alerts": {"pagerduty": self.pagerduty.settings},
            "detection": {"baselines": self.folder / "baselines"},
            "probes": {"paths": [str(self.folder / "probes")]},
        } | self._settings
        self.variables = as_variables(self.values)
        return self

    def __exit__(self, kind, *details):
        super().__exit__(kind, *details)
        for node in self.nodes:
            print(node.output)
            assert kind or "Traceback" not in node.output

    def settings(self, name, **fleet):
        values = self.values | {"data_dir": self.folder / name, "fleet": self.values["fleet"] | fleet}
        return Settings.model_validate(values)

    def learn(self, tools=TOOLS, *, moves_in=True):
        """Two healthy days on a single machine, which then moves into the fleet."""
        lines = [line for tool in tools for line in paging.baseline(tool, answer, lambda n: {"q": f"r{n}"})]
        (log := self.folder / "history.jsonl").write_text(json.dumps(sorted(lines, key=lambda e: e["time"])))
        self.learned = replay(self.settings("single"), [log]).calls
        if moves_in:
            move_in(self.settings("single"), self.single)

    def start_monitor(self):
        self.nodes.append(Node(self.folder / f"node-{len(self.nodes)}", self.variables))
        return self.enter_context(self.nodes[-1])

    def start_monitors(self):
        """Two, in the order of the partitions that they hold."""
        nodes = self.start_monitor(), self.start_monitor()

        def shared_out():
            return next(
                (pair for pair in (nodes, nodes[::-1]) if [n.holds() for n in pair] == [{0}, {1}]), None
            )

        return until(shared_out, "each monitor to hold a partition")

    def calls(self, count, tools=TOOLS):
        """Spool records. `changes` maps a broken tool to what becomes of its answers."""
        records = []
        for number in itertools.islice(self._numbers, count):
            tool = tools[number % len(tools)]
            body = self.changes.get(tool, dict)(answer(number // len(tools)))
            meta = {"id": f"live-{number}", "time": time.time(), "tool": tool, "session": f"live-{number}"}
            records.append(Record("sdk", meta, b'{"q": "q%d"}' % number, json.dumps(body).encode()))
        return records

    def send(self, records):
        """Deals them to the senders."""
        for number in range(len(self._writers), SENDERS):
            settings = self.settings(f"sender-{number}")
            self._writers.append(self.enter_context(closing(SpoolWriter(settings.data_dir / "spool"))))
            shipping = Shipping(Sender(settings, self.enter_context(closing(Connection(settings.fleet)))))
            self.callback(shipping.stop)
        for record in records:
            assert self._writers[len(self.sent) % SENDERS].append(record)
            self.sent.append(record.meta["session"])

    @contextmanager
    def traffic(self):
        """Forty calls a second, all along."""
        stop = threading.Event()

        def keep_sending():
            while len(self.sent) < MOST_CALLS and not stop.wait(0.2):
                self.send(self.calls(8))

        (thread := threading.Thread(target=keep_sending)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def command(self, node, *arguments):
        """Runs `toolpulse` beside a monitor, and returns what it printed."""
        name, *rest = map(str, arguments)
        return paging.command(node.data_dir, name, *rest, variables=self.variables)

    def catch_up(self, node):
        """Waits until the senders have shipped all, and the node shows all that was in the streams then."""
        until(lambda: node.status() and self._stored(node) >= self.learned + len(self.sent), "all the calls")
        now = time.time()
        until(lambda: node.status().stored_until > now, "every partition to be read to its end")

    def assert_each_call_counted_once(self, node):
        self.catch_up(node)
        stored = rows(node.data_dir, "SELECT session FROM calls WHERE session LIKE 'live-%'")
        assert sorted(session for (session,) in stored) == sorted(self.sent)
        totals = (
            "SELECT (SELECT count(*) FROM calls), (SELECT sum(calls) FROM windows), sum(calls) FROM tools"
        )
        assert rows(node.data_dir, totals) == [(self.learned + len(self.sent),) * 3]

    def _stored(self, node):
        with closing(state.connect(node.data_dir)) as db:
            return db.execute("SELECT total(json_extract(body, '$.calls')) FROM tools").fetchone()[0]


def rank_as_text(body):
    return body | {"rank": str(body["rank"])}


def web(node):
    return httpx.Client(base_url=node.url, trust_env=False, timeout=60)
