"""Faults that take hours or days. A real monitor reads a real spool, and only the clock is made up."""

import time
from contextlib import contextmanager

import pytest

from tests.support.demo import rows
from tests.support.faults import (
    CALLS_TO_PAGE,
    STEADY,
    answered,
    assert_paged_once,
    counted,
    learn,
    settings_of,
)
from tests.support.shipping import spool
from toolpulse.alerts.routing import Routing
from toolpulse.alerts.worker import ChannelWorker
from toolpulse.calls import DAY, HOUR, MINUTE
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.demo.receiver import Reply
from toolpulse.monitor import live
from toolpulse.monitor.monitor import open_monitor

BUSY_BASELINE = 1000  # calls, so that a few hours without any are a silence


class World:
    def __init__(self, data_dir, pagerduty):
        self.data_dir, self.pagerduty, self.settings = data_dir, pagerduty, settings_of(data_dir, pagerduty)
        self.elapsed, self.wall, self.sent = 0.0, time.time(), []

    @contextmanager
    def monitor(self):
        [(name, channel)] = Routing(self.settings).channels.items()
        self._worker = ChannelWorker(name, channel, self.settings, lambda: self.elapsed)
        with open_monitor(self.settings, sends=True) as monitor:
            self._live = live.Live(monitor)
            yield
            monitor.commit()
        self._worker.sender.close()

    def run(self, seconds, calls=1, broken=False, step=2 * MINUTE):
        for _ in range(int(seconds // step)):
            self.elapsed, self.wall = self.elapsed + step, self.wall + step
            records = [answered(STEADY, broken) for _ in range(calls)]
            self.sent += [(record.meta["session"],) for record in records]
            spool(self.data_dir, records)
            self._live.step()
            self._worker.step(self._live.monitor.store.db)

    def kinds(self):
        assert not counted(self.data_dir, "monitor_errors")
        stored = rows(self.data_dir, "SELECT session FROM calls WHERE source = 'proxy'")
        assert sorted(stored) == sorted(self.sent)
        return [kind for (kind,) in rows(self.data_dir, "SELECT kind FROM findings")]


@pytest.fixture
def world(tmp_path, monkeypatch):
    learn(tmp_path / "data", [STEADY], BUSY_BASELINE)
    with PagerDutyStandIn() as pagerduty:
        world = World(tmp_path / "data", pagerduty)
        monkeypatch.setattr(time, "time", lambda: world.wall)
        yield world


@pytest.mark.parametrize("status", [429, 503])
def test_pagerduty_refusing_for_an_hour(world, status):
    world.pagerduty.script.extend([Reply(status)] * 1000)
    with world.monitor():
        world.run(HOUR, broken=True)
        assert len(world.pagerduty.posts) > 20 and not world.pagerduty.pages
        world.pagerduty.script.clear()
        world.run(4 * MINUTE, broken=True)
    assert world.kinds() == ["type"]
    assert_paged_once(world.pagerduty, STEADY)


@pytest.mark.parametrize("step", [-6 * HOUR, HOUR, DAY])
def test_the_clock_stepping(world, step):
    with world.monitor():
        world.run(10 * MINUTE)
        world.wall += step
        world.run(20 * MINUTE)
        assert world.pagerduty.posts == []
        world.run(4 * MINUTE, CALLS_TO_PAGE, broken=True)
    assert world.kinds() == ["type"]
    assert_paged_once(world.pagerduty, STEADY)


def test_a_day_of_downtime_is_no_silence_but_a_day_without_calls_is(world):
    with world.monitor():
        world.run(10 * MINUTE)
    world.wall += DAY
    with world.monitor():
        world.run(10 * MINUTE, calls=0)
        world.run(10 * MINUTE)
    assert world.kinds() == []
    with world.monitor():
        world.run(DAY, calls=0, step=14 * MINUTE)
    assert (world.kinds(), world.pagerduty.posts) == (["silence"], [])
