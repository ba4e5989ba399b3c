"""What happened while nothing was sent is told once the monitor runs."""

import json
import time

import pytest

from tests.support.alerting import Outbox
from tests.support.faults import CALLS_TO_PAGE, answer, answered, assert_paged_once, learn
from tests.support.shipping import spool
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.monitor import operations
from toolpulse.monitor.live import Live
from toolpulse.monitor.monitor import open_monitor
from toolpulse.monitor.replay import replay


@pytest.fixture
def pagerduty():
    with PagerDutyStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def outbox(tmp_path, pagerduty):
    learn(tmp_path / "data", ["search"])
    return Outbox(tmp_path / "data", pagerduty=pagerduty.settings)


def watch_a_break(outbox):
    spool(outbox.settings.data_dir, [answered("search", broken=True) for _ in range(CALLS_TO_PAGE)])
    with open_monitor(outbox.settings, sends=True) as monitor:
        Live(monitor).step()
        monitor.commit()
    outbox.deliver()


def test_a_break_first_seen_in_a_plain_replay_pages_when_it_goes_on_live(tmp_path, outbox, pagerduty):
    broken = {"time": time.time() - 60, "tool": "search", "status": 200, "response": answer(broken=True)}
    (log := tmp_path / "log.json").write_text(json.dumps([broken | {"session": str(n)} for n in range(20)]))
    replay(outbox.settings, [log])
    outbox.deliver()
    assert not pagerduty.posts
    watch_a_break(outbox)
    assert_paged_once(pagerduty, "search")


def test_an_unmute_while_the_monitor_is_down_pages_when_it_starts(outbox, pagerduty):
    operations.mute(outbox.db, "search", seconds=3600, actor="test", reason="migration")
    watch_a_break(outbox)
    assert not pagerduty.posts
    operations.unmute(outbox.db, "search", actor="test")
    watch_a_break(outbox)
    assert_paged_once(pagerduty, "search")
