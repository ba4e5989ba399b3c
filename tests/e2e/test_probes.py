"""The example agent and its probes, under a real `toolpulse run` that pages a stand-in for PagerDuty."""

import subprocess
import sys
import time
from contextlib import closing

import httpx
import pytest

from tests.support import paging
from tests.support.channels import Webhook
from tests.support.probing import write
from tests.support.programs import ROOT
from tests.support.service import Run, clean_environment, toolpulse
from tests.support.stored import query
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.probes.scheduler import FIRST_RUN_SPREAD_SECONDS
from toolpulse.store.sqlite import incidents, probes
from toolpulse.store.state import connect, transaction

EXAMPLE = ROOT / "examples/probes"
ARR, CONTRACT = "probe:support/arr", "probe:crm_lookup/contract"
PATIENCE_SECONDS = 120
CONFIG = """
[probes]
retry_seconds = 0
settle_seconds = 0
[alerts.webhook]
url = "{url}"
secret = "{secret}"
severities = ["page", "warning"]
"""


class World:
    def __init__(self, folder, run, db, agent_url, pagerduty, webhook):
        self.folder, self.run, self.db, self.agent_url = folder, run, db, agent_url
        self.pagerduty, self.webhook = pagerduty, webhook

    def fault(self, name):
        httpx.post(f"{self.agent_url}/fault/{name}", trust_env=False, timeout=60).raise_for_status()

    def runs(self, probe):
        return probes.latest_runs(self.db, probe, "default")

    def first_run(self, probe):
        """Spares the wait of up to ten seconds over which new probes are spread."""
        wait_for(lambda: probes.load_state(self.db, probe, "default").due, PATIENCE_SECONDS)
        with transaction(self.db):
            state = probes.load_state(self.db, probe, "default")
            if state.due < time.time() + FIRST_RUN_SPREAD_SECONDS:
                state.due = time.time()
                probes.save_state(self.db, state)
        return wait_for(lambda: self.runs(probe), PATIENCE_SECONDS)[-1]

    def next_run(self, probe):
        """Stands in for the half hour's wait. All else is the scheduler's own doing."""
        before = len(self.runs(probe))
        with transaction(self.db):
            state = probes.load_state(self.db, probe, "default")
            state.due = time.time()
            probes.save_state(self.db, state)
        return wait_for(lambda: len(self.runs(probe)) > before and self.runs(probe)[0], PATIENCE_SECONDS)

    def page_for(self, probe, fault):
        """The page that the fault brings, once it has also been resolved by a pass."""
        before = len(self.pagerduty.events)
        self.fault(fault)
        assert self.next_run(probe).attempts == ["failed", "failed"]
        page = self.pagerduty.wait_for(before + 1, PATIENCE_SECONDS)[before]
        self.fault("none")
        assert self.next_run(probe).outcome == "passed"
        [resolve] = self.pagerduty.wait_for(before + 2, PATIENCE_SECONDS)[before + 1 :]
        assert (page["event_action"], resolve["event_action"]) == ("trigger", "resolve")
        assert page["dedup_key"] == resolve["dedup_key"]
        return page["payload"]["summary"]

    def get(self, path):
        return httpx.get(self.run.web_url + path, trust_env=False, timeout=60).raise_for_status()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    paging.seed_baseline(folder / "data", "search", lambda n: {"rank": n % 9})
    with (
        PagerDutyStandIn() as pagerduty,
        Webhook() as webhook,
        Run(folder, config=CONFIG.format(**webhook.settings), env=pagerduty.variables) as run,
        closing(connect(run.data_dir)) as db,
        subprocess.Popen(
            [sys.executable, EXAMPLE / "agent.py", "0"],
            env=clean_environment(http_proxy=run.proxy_url),
            stdout=subprocess.PIPE,
            text=True,
        ) as agent,
    ):
        try:
            url = agent.stdout.readline().split()[-1]
            for file in EXAMPLE.glob("*.yaml"):
                write(folder, file.read_text().replace("http://127.0.0.1:8000", url), file.name)
            world = World(folder, run, db, url, pagerduty, webhook)
            for probe in (ARR, CONTRACT):
                world.first_run(probe)
            yield world
        finally:
            agent.kill()


def test_a_healthy_agent_passes_and_its_calls_stay_out_of_the_baselines(world):
    run = world.runs(ARR)[-1]
    assert (run.outcome, world.runs(CONTRACT)[-1].outcome) == ("passed", "passed")
    [tool] = run.tools
    assert tool.endswith("/crm_lookup")
    assert query(world.run.data_dir, f"SELECT probe FROM calls WHERE trace_id = '{run.trace_id}'") == [
        (True,)
    ]
    assert [each["tool"] for each in world.get("/api/v1/tools").json()["items"]] == ["search"]


def test_one_transient_timeout_raises_nothing(world):
    name, before = "probe:support/hasty", len(world.webhook.events)
    text = (world.folder / "probes/support.yaml").read_text().replace("name: arr", "name: hasty")
    world.fault("stall")
    write(world.folder, f"timeout: 5s\n{text}", "hasty.yaml")
    assert world.first_run(name).attempts == ["timeout", "passed"]
    # The monitor reads in order, so what the run stated is filed before the calls of the next are stored.
    assert world.next_run(name).outcome == "passed"
    assert [each for each in incidents.load_all(world.db) if each.tool == name] == []
    assert world.webhook.events[before:] == []


def test_an_agent_that_stops_using_its_tool_but_answers_plausibly(world):
    assert (
        "the agent `support` failed the probe `arr`: expected a call to `crm_lookup`, but it called no tool"
        in world.page_for(ARR, "guess")
    )
    assert [check.verdict for check in world.runs(ARR)[1].checks] == ["failed", "passed", "passed"]


def test_a_number_that_drifts_by_8_percent_against_a_tolerance_of_5(world):
    assert "within 5% of 1,200,000, but it is 1,296,000, 8.0% above" in world.page_for(ARR, "drift")


def test_a_tool_without_traffic_that_changes_type(world):
    assert "`seats` is not of the type number" in world.page_for(CONTRACT, "text")


def test_results_reach_sql_and_the_metrics(world):
    run = world.next_run(CONTRACT)
    stored = f"SELECT probe, outcome FROM probe_runs WHERE id = '{run.id}'"
    assert wait_for(lambda: query(world.run.data_dir, stored), PATIENCE_SECONDS) == [(CONTRACT, "passed")]
    assert (
        f'toolpulse_probe_passing{{environment="default",probe="{CONTRACT}"}} 1.0'
        in world.get("/metrics").text
    )


def test_a_passive_incident_sets_off_its_tools_probes_and_shows_their_results(world):
    name = "probe:search/rank"
    with Upstream({"/search": lambda call: call.reply({"rank": 1})}) as tool, world.run.client() as client:
        schema = {"properties": {"rank": {"type": "number"}}}
        probe = {"name": "rank", "expect": {"schema": schema}}
        content = {"tool": "search", "http": {"url": f"{tool.url}/search"}, "probes": [probe]}
        write(world.folder, content, "search.yaml")
        assert world.first_run(name).outcome == "passed"
        tool.routes["/search"] = lambda call: call.reply({"rank": "1"})
        for n in range(paging.BROKEN_CALLS):
            client.get(f"{tool.url}/search?q={n}", headers={"X-ToolPulse-Tool": "search"})
        run = wait_for(
            lambda: next((run for run in world.runs(name) if run.incident_id), None), PATIENCE_SECONDS
        )
    assert (run.outcome, incidents.find(world.db, run.incident_id).tool) == ("failed", "search")
    assert run.id in [
        each["id"] for each in world.get(f"/api/v1/incidents/{run.incident_id}/probes").json()["items"]
    ]
    assert "set off by an incident" in world.get(f"/incidents/{run.incident_id}").text
    shown = toolpulse("incidents", run.incident_id, "--data-dir", world.run.data_dir).stdout
    assert f"failed {name}" in shown
