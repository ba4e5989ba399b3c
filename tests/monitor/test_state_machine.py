"""Whatever happens in whatever order, each channel ends up believing exactly the open, unmuted incidents."""

import shutil
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from unittest import mock

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from tests.support.alerting import Outbox
from tests.support.channels import PagerDuty, Webhook
from tests.support.exchanges import exchange
from tests.support.faults import CALLS_TO_PAGE, answer, counted, learn
from tests.support.shipping import spool
from toolpulse.calls import DAY, HOUR, MINUTE
from toolpulse.demo.receiver import Reply
from toolpulse.errors import ToolPulseError
from toolpulse.monitor import operations
from toolpulse.monitor.live import Live
from toolpulse.monitor.monitor import open_monitor
from toolpulse.store.sqlite import incidents

TOOLS = ("search", "fetch")
tools = st.sampled_from(TOOLS)


class BelievingWebhook(Webhook):
    """A receiver that keeps track of which alerts are open."""

    @property
    def open(self):
        last = {event["key"]: event["action"] for event in self.events}
        return {key for key, action in last.items() if action != "resolve"}


@cache
def learned():
    folder = tempfile.TemporaryDirectory()
    learn(Path(folder.name, "data"), TOOLS)
    return folder, time.time()


class Site(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        template, self.now = learned()
        self.held, self.process, self.live = ExitStack(), ExitStack(), None
        self.data_dir = Path(self.held.enter_context(tempfile.TemporaryDirectory()), "data")
        shutil.copytree(Path(template.name, "data"), self.data_dir)
        self.held.enter_context(mock.patch.object(time, "time", lambda: self.now))
        self.pagerduty = self.held.enter_context(PagerDuty())
        self.webhook = self.held.enter_context(BelievingWebhook())
        self.outbox = Outbox(self.data_dir, pagerduty=self.pagerduty.settings, webhook=self.webhook.settings)
        self.db = self.held.enter_context(closing(self.outbox.db))
        self.broken, self.accepted, self.unshipped = set(), set(), []
        self.may_page = Counter()  # a break pages once, and again only if someone took its page back
        self.start()

    def traffic(self, seconds, ships=True):
        for _ in range(2):
            self.now += seconds / 2
            self.unshipped += [
                exchange(
                    f"https://{tool}.example/?q={self.now}-{n}",
                    answer(tool in self.broken),
                    time=self.now,
                    tool=tool,
                    session=f"{self.now}-{n}",
                )
                for tool in TOOLS
                for n in range(CALLS_TO_PAGE)
            ]
            if ships:
                spool(self.data_dir, self.unshipped)
                self.unshipped = []
            self.step()

    def step(self):
        if self.live:
            self.live.step()
            self.outbox.deliver(2)

    @precondition(lambda self: not self.live)
    @rule()
    def start(self):
        self.live = Live(self.process.enter_context(open_monitor(self.outbox.settings, sends=True)))
        self.step()

    @precondition(lambda self: self.live)
    @rule(down_for=st.sampled_from([0, 2 * HOUR, 4 * DAY]))
    def kill(self, down_for):
        """What was not committed is lost, and read from the spool again."""
        self.process.close()
        self.live, self.now = None, self.now + down_for

    @rule(tool=tools, ships=st.booleans())
    def break_or_fix(self, tool, ships):
        self.broken ^= {tool}
        self.may_page[tool] += tool in self.broken
        self.traffic(2 * MINUTE, ships)

    @rule(ships=st.booleans())
    def go_on(self, ships):
        self.traffic(28 * MINUTE, ships)

    @rule(tool=tools, seconds=st.sampled_from([20 * MINUTE, 30 * DAY]))
    def mute(self, tool, seconds):
        operations.mute(self.db, tool, seconds=seconds, actor="test", reason="test")
        self.may_page[tool] += 1
        self.step()

    @rule(tool=tools)
    def unmute(self, tool):
        with suppress(ToolPulseError):  # it was not muted
            operations.unmute(self.db, tool, actor="test")
        self.step()

    @rule(tool=tools)
    def accept(self, tool):
        for incident in (each for each in incidents.load_open(self.db) if each.tool == tool):
            operations.accept(self.db, incident.id, actor="test")
            self.accepted.add(tool)
        self.step()

    @precondition(lambda self: self.accepted)
    @rule()
    def undo_accepts(self):
        for incident in incidents.load_all(self.db):
            with suppress(ToolPulseError):  # it was not accepted, or too long ago
                operations.undo_accept(self.db, incident.id, actor="test")
                self.may_page[incident.tool] += 1
        self.step()

    @rule(status=st.sampled_from([429, 500, 401]), times=st.integers(1, 30))
    def channels_fail(self, status, times):
        for receiver in (self.pagerduty, self.webhook):
            receiver.script.extend([Reply(status)] * times)

    def teardown(self):
        with self.held, self.process:
            if not self.live:
                self.start()
            for receiver in (self.pagerduty, self.webhook):
                receiver.script.clear()
            self.traffic(2 * MINUTE)
            self.live.monitor.commit()
            self.outbox.deliver(60)
            self.check()

    def check(self):
        muted = {mute.tool for mute in operations.active_mutes(self.db)}
        ongoing = [each for each in incidents.load_open(self.db) if each.severity != "notice"]
        due = {each.id: each for each in ongoing if each.tool not in muted}
        pages = {name for name, each in due.items() if each.severity == "page"}
        assert {key for _, key in self.pagerduty.open} == pages
        assert self.webhook.open == pages | {f"{name}-warning" for name in due.keys() - pages}
        assert self.broken - self.accepted <= {each.tool for each in ongoing if each.severity == "page"}
        assert not Counter(page["payload"]["component"] for page in self.pagerduty.pages) - self.may_page
        assert not counted(self.data_dir, "monitor_errors")


TestSite = Site.TestCase
TestSite.settings = settings(
    max_examples=20,
    stateful_step_count=14,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
