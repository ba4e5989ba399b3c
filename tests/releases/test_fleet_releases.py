"""What an earlier release's fleet stored opens whole, and today's monitors carry on from it."""

import json
import sqlite3
import tarfile
import time
from contextlib import closing
from pathlib import Path

import pytest
import zstandard

from tests.support.demo import rows
from tests.support.faults import CALLS_TO_PAGE, assert_paged_once, counted
from tests.support.fleet import PARTITIONS
from tests.support.fleet_sample import BROKEN, HEALTHY, MUTED, TOOLS, DatedFleet
from tests.support.releases import QUEUED_RUN, SPOOLED_CALLS, fingerprint, queue_probe_run
from tests.support.waiting import wait_for
from toolpulse.config import Settings
from toolpulse.fleet.jetstream.leases import LeaseEntry
from toolpulse.fleet.partitions import snapshots
from toolpulse.fleet.partitions.storage import Folder
from toolpulse.fleet.view.view import FleetState, View
from toolpulse.store.state import format_version

pytestmark = pytest.mark.parametrize("version", range(1, format_version() + 1))


@pytest.fixture
def held(version, tmp_path):
    with tarfile.open(Path(__file__).parent / f"format-{version}/fleet.tar.xz") as archive:
        archive.extractall(tmp_path / "sample", filter="data")
    return json.loads((tmp_path / "sample/held.json").read_text())


def test_a_new_monitor_shows_the_partitions_that_older_ones_hold(held, tmp_path):
    shared = tmp_path / "sample/shared"
    fleet = {
        "servers": ["nats://127.0.0.1:1"],
        "mask_key": "k" * 32,
        "folder": shared,
        "partitions": PARTITIONS,
    }
    with View(Settings(data_dir=tmp_path / "view", fleet=fleet), Folder(shared / "toolpulse")) as view:
        view.refresh(FleetState(time.time(), 1, [LeaseEntry()] * PARTITIONS), [])
    assert all(held["views"][name]["held"]["rows"] for name in ("calls", "fields", "incidents", "actions"))
    for name, was in held["views"].items():
        assert fingerprint(tmp_path / "view", name, was["columns"]) == was["held"], name


def test_streams_baselines_incidents_keys_accepts_and_mutes_carry_on(held, version, tmp_path):
    sample, stored = tmp_path / "sample", held["views"]["calls"]["held"]["rows"] + SPOOLED_CALLS
    if version == 1:
        queue_probe_run_in(sample / "shared/toolpulse", held["time"])
    with DatedFleet(tmp_path, held["time"] + 60) as fleet:
        for name in ("shared", "node"):
            (sample / name).replace(tmp_path / name)
        fleet.load_streams(held["streams"])
        fleet.start("monitor", "--port", 0)
        fleet.wait_for_calls(stored)
        before = set(rows(fleet.data_dir, "SELECT id, tool, paged_at::VARCHAR, resolution FROM incidents"))

        fleet.call(TOOLS, CALLS_TO_PAGE, broken=True)
        fleet.wait_for_calls(stored := stored + len(TOOLS) * CALLS_TO_PAGE)
        wait_for(lambda: fleet.pagerduty.pages, what="the new break's page")
        after = set(rows(fleet.data_dir, "SELECT id, tool, paged_at::VARCHAR, resolution FROM incidents"))
        assert len(before) == 2 and before < after
        assert sorted(tool for _, tool, *_ in after - before) == sorted([HEALTHY, MUTED])

        fleet.run("accept", fleet.incident_of(BROKEN))
        resolved = wait_for(lambda: keys_of(fleet.pagerduty, "resolve"), what="the old page's end")
        assert resolved == {dedup_key for _, dedup_key in held["open_keys"]}
        assert rows(fleet.data_dir, "SELECT count(*), count(DISTINCT (tool, session)) FROM calls") == [
            (stored, stored)
        ]
        assert rows(fleet.data_dir, "SELECT id FROM probe_runs") == [(QUEUED_RUN,)] * (version == 1)
    assert_paged_once(fleet.pagerduty, HEALTHY)
    assert len(keys_of(fleet.pagerduty, "trigger") - resolved) == 1
    assert not counted(fleet.data_dir, "monitor_errors") and not counted(fleet.data_dir, "dropped")


def keys_of(pagerduty, action):
    events = [json.loads(post.body) for post in pagerduty.posts]
    return {event["dedup_key"] for event in events if event["event_action"] == action}


def queue_probe_run_in(shared, at):
    head = shared / snapshots.newest_head(Folder(shared), 0)
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.deserialize(zstandard.decompress(head.read_bytes()))
        queue_probe_run(db, at)
        head.write_bytes(zstandard.compress(db.serialize()))
