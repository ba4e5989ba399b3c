"""What an earlier release stored opens whole, and the monitor carries on from it."""

import json
import shutil
import time
from pathlib import Path

import pytest

from tests.support.demo import rows
from tests.support.faults import CALLS_TO_PAGE, answered, assert_paged_once, counted, pages_about, settings_of
from tests.support.releases import BROKEN, HEALTHY, MUTED, SPOOLED_CALLS, fingerprint
from tests.support.shipping import spool
from toolpulse.alerts.routing import Routing
from toolpulse.alerts.worker import ChannelWorker
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.monitor.live import Live
from toolpulse.monitor.monitor import open_monitor
from toolpulse.store.backup import restore
from toolpulse.store.state import format_version

pytestmark = pytest.mark.parametrize("version", range(1, format_version() + 1))


@pytest.fixture
def sample(version):
    return Path(__file__).parent / f"format-{version}"


@pytest.fixture
def held(sample, monkeypatch):
    """Also sets the clock to a minute after the sample was made."""
    held, real_time = json.loads((sample / "held.json").read_text()), time.time
    offset = held["time"] + 60 - real_time()
    monkeypatch.setattr(time, "time", lambda: real_time() + offset)
    return held["views"]


def watch(data_dir, pagerduty):
    settings = settings_of(data_dir, pagerduty)
    [(name, channel)] = Routing(settings).channels.items()
    worker = ChannelWorker(name, channel, settings, time.monotonic)
    with open_monitor(settings, sends=True) as monitor:
        Live(monitor).step()
        monitor.commit()
        for _ in range(3):
            worker.step(monitor.store.db)
    worker.sender.close()
    assert not counted(data_dir, "monitor_errors") and not counted(data_dir, "dropped")


def test_every_view_holds_what_it_held(sample, held, tmp_path):
    restore(sample / "backup.tar.gz", tmp_path / "data")
    assert all(held[view]["held"]["rows"] for view in ("calls", "fields", "incidents", "actions"))
    for view, was in held.items():
        assert fingerprint(tmp_path / "data", view, was["columns"]) == was["held"], view


def test_the_spool_outbox_baselines_and_mutes_carry_on(sample, held, tmp_path):
    data_dir = tmp_path / "data"
    restore(sample / "backup.tar.gz", data_dir)
    shutil.copytree(sample / "spool", data_dir / "spool", dirs_exist_ok=True, copy_function=shutil.copy)
    with PagerDutyStandIn() as pagerduty:
        watch(data_dir, pagerduty)
        assert rows(data_dir, "SELECT count(*) FROM calls") == [
            (held["calls"]["held"]["rows"] + SPOOLED_CALLS,)
        ]
        assert len(pagerduty.pages) == 1

        tools = [HEALTHY, BROKEN, MUTED] * CALLS_TO_PAGE
        spool(data_dir, [answered(tool, broken=True) for tool in tools])
        watch(data_dir, pagerduty)
    assert_paged_once(pagerduty, BROKEN)
    assert_paged_once(pagerduty, HEALTHY)
    assert not pages_about(pagerduty, MUTED)
    assert sorted(rows(data_dir, "SELECT tool FROM findings")) == [(BROKEN,), (HEALTHY,), (MUTED,)]


def test_a_pinned_baseline_still_protects_its_tool(sample, tmp_path):
    shutil.copytree(sample / "baselines", tmp_path / "baselines")
    spool(tmp_path / "data", [answered(HEALTHY, broken=True) for _ in range(CALLS_TO_PAGE)])
    with PagerDutyStandIn() as pagerduty:
        watch(tmp_path / "data", pagerduty)
    assert_paged_once(pagerduty, HEALTHY)
