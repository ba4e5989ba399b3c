"""From a drifting request to a page and its resolve: ToolPulse, Prometheus, Alertmanager and the stand-in."""

import json

from tests.support.channels import PagerDuty
from tests.support.monitoring import PATIENCE_SECONDS, SCRAPE_TOKEN, alertmanager, prometheus, query
from tests.support.paging import BROKEN_CALLS, command, seed_baseline
from tests.support.service import Run
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for


def test_drift_pages_through_prometheus_and_resolves_when_accepted(tmp_path):
    seed_baseline(tmp_path / "data", "search", lambda n: {"results": [{"rank": n % 10}]}, status=200)
    with (
        PagerDuty() as pagerduty,
        Upstream({"/search": lambda call: call.reply({"results": [{"rank": "1"}]})}) as tool,
        Run(tmp_path, env={"TOOLPULSE_WEB__TOKENS__SCRAPE": SCRAPE_TOKEN}) as run,
        alertmanager(tmp_path, pagerduty) as manager,
        prometheus(tmp_path, run.web_url, manager.base_url) as metrics,
        run.client() as agent,
    ):
        wait_for(lambda: query(metrics, 'toolpulse_tool_learning{tool="search"} == 0'), PATIENCE_SECONDS)
        assert pagerduty.posts == []
        for n in range(BROKEN_CALLS):
            headers = {"X-ToolPulse-Tool": "search", "X-ToolPulse-Session": f"live-{n}"}
            agent.get(f"{tool.url}/search", params={"q": n}, headers=headers).raise_for_status()

        page = pagerduty.wait_for(1, PATIENCE_SECONDS)[0]
        assert page["payload"]["summary"] == "search changed: type of results[*].rank"

        [incident] = (i for i in json.loads(command(run.data_dir, "incidents", "--json")) if i["paged_at"])
        # Healing takes half an hour of healthy calls; accepting ends the incident by the same path.
        command(run.data_dir, "accept", incident["id"], "--reason", "the vendor announced it")
        wait_for(lambda: not pagerduty.open, PATIENCE_SECONDS)
    assert (pagerduty.pages, pagerduty.refusals) == ([page], [])
    assert pagerduty.events[-1]["event_action"] == "resolve"
