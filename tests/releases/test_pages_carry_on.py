"""Pages that format 1 had sent are neither sent again nor left open by the upgrade, and accepts still hold.

That release made the sample. Two tools of one host are broken and share a page, an MCP tool that has left its
listing has another, and a third tool's break is accepted.
"""

import json
import tarfile
import time
from pathlib import Path

from tests.support.alerting import Outbox
from tests.support.demo import rows
from tests.support.exchanges import exchange
from tests.support.faults import CALLS_TO_PAGE, answer, counted
from tests.support.mcp_messages import post, reply, request
from tests.support.shipping import spool
from toolpulse.calls import MINUTE
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.monitor.live import Live
from toolpulse.monitor.monitor import open_monitor
from toolpulse.store.backup import restore

SAMPLE = Path(__file__).parent / "format-1/paged.tar.gz"
HOSTS = {"first": "api.example", "second": "api.example", "accepted": "other.example"}
HOST_PAGE, LISTING_PAGE = "34f9647f4d08", "03ee624ab485"  # their dedup keys


def answers(broken, now):
    return [
        exchange(
            f"https://{host}/?q={now}-{n}", answer(tool in broken), time=now, tool=tool, session=f"{now}-{n}"
        )
        for tool, host in HOSTS.items()
        for n in range(CALLS_TO_PAGE)
    ]


def test_each_page_is_resolved_under_its_old_key_once_all_of_it_has_healed(tmp_path, monkeypatch):
    with tarfile.open(SAMPLE) as archive:
        now = json.load(archive.extractfile(archive.next()))["created_at"] + MINUTE
    monkeypatch.setattr(time, "time", lambda: now)
    restore(SAMPLE, data_dir := tmp_path / "data")
    with PagerDutyStandIn() as pagerduty:
        outbox = Outbox(data_dir, pagerduty=pagerduty.settings)
        with open_monitor(outbox.settings, sends=True) as monitor:
            live = Live(monitor)

            def events_after_an_hour(broken, *others):
                nonlocal now
                for records in (others, (), (), (), ()):
                    spool(data_dir, [*records, *answers(broken, now)])
                    live.step()
                    now += 15 * MINUTE
                monitor.commit()
                outbox.deliver()
                return [(event["event_action"], event["dedup_key"]) for event in pagerduty.events]

            assert events_after_an_hour(HOSTS) == []
            assert events_after_an_hour({"second", "accepted"}) == []
            assert events_after_an_hour({"accepted"}) == [("resolve", HOST_PAGE)]
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("tide", "wind")]
            listing = post(request("tools/list"), reply({"tools": tools}), mcp_session="s", time=now)
            assert events_after_an_hour({"accepted"}, listing)[1:] == [("resolve", LISTING_PAGE)]
    assert rows(data_dir, "SELECT resolution FROM incidents WHERE tool = 'accepted'") == [("accepted",)]
    assert not counted(data_dir, "monitor_errors")
