"""The fleet gives one answer: the one that a single monitor gives, and the same from every node."""

import json
import re
import threading
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.cluster import until
from tests.support import probing
from tests.support.demo import rows
from tests.support.fleet import (
    SENDERS,
    TOOLS,
    Fleet,
    rank_as_text,
    stored_incidents,
    tool_in,
    web,
)
from tests.support.programs import ROOT
from tests.support.service import toolpulse
from tests.support.shipping import spool
from tests.support.upstream import Upstream
from toolpulse.monitor.live import Live
from toolpulse.monitor.monitor import open_monitor
from toolpulse.shield import book
from toolpulse.store import state
from toolpulse.store.sqlite import probes

pytestmark = pytest.mark.timeout(600)

STOPPED = threading.Event()
STOPPED.set()


def without_state(body):
    return {key: value for key, value in body.items() if key != "state"}


def summary(data_dir):
    """Without what a window's close finds, since one may close while only the fleet still runs."""
    return sorted(
        (each.tool, each.severity, finding.kind, finding.side, finding.field, finding.severity)
        for each in stored_incidents(data_dir)
        for finding in each.findings
        if finding.evidence.get("test") == "fast"
    )


def samples(node):
    with web(node) as client:
        families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_fleet_raises_what_one_monitor_raises_and_any_node_shows_and_changes_it(tmp_path):
    """One test, so that its parts share a running fleet whichever way the tests are dealt out."""
    with Fleet(tmp_path) as fleet:
        fleet.learn()
        nodes = fleet.start_monitors()
        same_incidents_as_one_monitor(fleet, nodes)
        same_pages_and_metrics_on_every_node(fleet, nodes)
        the_shield_reaches_every_sender(fleet, nodes)
        mute_and_accept_on_the_other_node(fleet, nodes)
        baselines_and_purge_from_any_node(fleet, nodes)
        a_stopped_monitor_hands_over_and_its_folder_is_no_store(fleet, nodes)


def same_incidents_as_one_monitor(fleet, nodes):
    records = fleet.calls(200)
    fleet.changes = {tool_in(0): without_state, tool_in(1): rank_as_text}
    records += fleet.calls(400)
    fleet.send(records)
    spool(fleet.single, records)
    with open_monitor(fleet.settings("single"), sends=False) as monitor:
        Live(monitor).run(STOPPED)

    expected = summary(fleet.single)
    assert {tool for tool, severity, *_ in expected if severity == "page"} == set(fleet.changes)
    shapes = "SELECT tool, side, field, sum(calls)::INT FROM fields GROUP BY ALL ORDER BY ALL"
    for node in nodes:
        fleet.assert_each_call_counted_once(node)
        assert summary(node.data_dir) == expected
        assert rows(node.data_dir, shapes) == rows(fleet.single, shapes)
    until(lambda: len(fleet.pagerduty.pages) == 2, "both pages")


def same_pages_and_metrics_on_every_node(fleet, nodes):
    for node in nodes:
        with web(node) as client:
            assert all(tool in client.get("/").text for tool in TOOLS)
            assert client.get("/healthz").json() == {"status": "ok"}
            for incident in stored_incidents(node.data_dir):
                assert incident.tool in client.get(f"/incidents/{incident.id}").text
            until(lambda: client.get("/api/v1/status").json()["channels"][0]["delivered"] >= 2, "deliveries")
    first, second = map(samples, nodes)
    owned = [[each["toolpulse_fleet_partition_owned", number] for number in "01"] for each in (first, second)]
    assert owned == [[1, 0], [0, 1]]
    assert first["toolpulse_fleet_monitors",] == 2
    rules = (ROOT / "deploy/prometheus/fleet.rules.yml").read_text()
    assert set(re.findall(r"toolpulse_\w+", rules)) <= {name for name, *_ in second}
    calls = [n for each in (first, second) for key, n in each.items() if key[0] == "toolpulse_calls_total"]
    assert sum(calls) == fleet.learned + len(fleet.sent)
    status = json.loads(fleet.command(nodes[1], "fleet", "status", "--json"))
    assert [each["holder"].rpartition(":")[2] for each in status["partitions"]] == [
        node.url.rpartition(":")[2] for node in nodes
    ]


def the_shield_reaches_every_sender(fleet, nodes):
    folders = [fleet.settings(f"sender-{number}").data_dir for number in range(SENDERS)]
    [incident] = [i for i in stored_incidents(nodes[0].data_dir) if i.tool == tool_in(1) and i.paged_at]
    fleet.command(nodes[0], "shield", incident.id, "--on")
    until(lambda: all(b"number rank" in book.read(folder) for folder in folders), "the rule")
    fleet.command(nodes[1], "shield", incident.id, "--off")
    until(lambda: not any(map(book.read, folders)), "the rule's end")


def mute_and_accept_on_the_other_node(fleet, nodes):
    fleet.command(nodes[0], "mute", tool_in(1), "--reason", "the vendor knows")
    until(lambda: len(fleet.pagerduty.open) == 1, "the muted alert's resolve")
    with web(nodes[1]) as client:
        until(lambda: "the vendor knows" in client.get("/api/v1/mutes").text, "the mute on the other node")
    [incident] = [
        each for each in stored_incidents(nodes[1].data_dir) if each.tool == tool_in(0) and each.paged_at
    ]
    fleet.command(nodes[1], "accept", incident.id)
    until(lambda: not fleet.pagerduty.open, "the accepted alert's resolve")
    for node in nodes:
        fleet.catch_up(node)
        assert rows(node.data_dir, "SELECT action FROM actions ORDER BY id")[2:] == [("mute",), ("accept",)]
        assert rows(node.data_dir, "SELECT tool FROM incidents WHERE resolution = 'accepted'") == [
            (tool_in(0),)
        ]
    assert len(fleet.pagerduty.pages) == 2


def baselines_and_purge_from_any_node(fleet, nodes):
    exported = fleet.command(nodes[0], "baseline", "export", "--json", "-o", fleet.folder / "pins")
    assert {each["tool"] for each in json.loads(exported)} >= set(TOOLS) - set(fleet.changes)
    fleet.command(nodes[0], "purge", tool_in(1), "--yes")
    names = "SELECT tool FROM calls UNION SELECT tool FROM tools UNION SELECT tool FROM incidents"
    left = sorted((tool,) for tool in TOOLS if tool != tool_in(1))
    for node in nodes:
        until(lambda node=node: sorted(rows(node.data_dir, names)) == left, "the purge")


def a_stopped_monitor_hands_over_and_its_folder_is_no_store(fleet, nodes):
    assert nodes[0].stop() == 0
    until(lambda: nodes[1].holds() == {0, 1}, "the handover")
    done = toolpulse("replay", fleet.folder / "history.jsonl", "--data-dir", nodes[0].data_dir)
    assert (done.returncode, "only mirrors a fleet" in done.stderr) == (2, True)
    assert len(fleet.pagerduty.pages) == 2


def test_fleet_runs_each_probe_once_and_carries_its_schedule_over(tmp_path):
    def runs(node):
        with closing(state.connect(node.data_dir)) as db:
            return [each.totals for each in probes.load_states(db)]

    with Upstream() as agent, Fleet(tmp_path, size=1) as fleet:
        nodes = fleet.start_monitors()
        probing.write(tmp_path, probing.agent_file(agent.url, {"contains": "ok"}))
        for node in nodes:
            until(lambda node=node: runs(node) == [{"passed": 1}], "the run to show")
        # A run that is still in the spool of a killed monitor waits there for its return.
        until(lambda: rows(nodes[1].data_dir, "SELECT id FROM probe_runs"), "the run to be stored")
        nodes[0].kill()
        until(lambda: nodes[1].holds() == {0, 1}, "the takeover")

        # A second probe shows that the new holder's scheduler is at work, and its failure pages.
        failing = probing.agent_file(agent.url, {"contains": "ARR"}, agent="sales")
        probing.write(tmp_path, failing, "sales.yaml")
        [page] = until(lambda: fleet.pagerduty.pages, "the failing probe's page")
        stored = "SELECT probe, outcome, len(attempts) FROM probe_runs ORDER BY time"
        until(lambda: len(rows(nodes[1].data_dir, stored)) == 2, "both runs")
        passed, failed = rows(nodes[1].data_dir, stored)
    assert "sales" in page["payload"]["summary"]
    assert (passed[1:], failed[1]) == (("passed", 1), "failed")
    assert len(agent.calls) == 1 + failed[2]
