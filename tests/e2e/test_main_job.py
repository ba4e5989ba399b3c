"""The main job with real processes: a field changes type, on-call gets one page, and digs in with DuckDB."""

import json

import duckdb
import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.demo import ask, learn_search
from tests.support.service import Run, toolpulse
from tests.support.waiting import wait_for
from toolpulse.demo import search
from toolpulse.demo.pagerduty import PagerDutyStandIn

HEALTHY, BROKEN = 20, 30
LIVE_CALLS = "SELECT count(*) FROM calls WHERE session LIKE 'live-%'"


def metric(run, name, **labels):
    text = httpx.get(f"{run.web_url}/metrics", trust_env=False, timeout=30).raise_for_status().text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_a_changed_type_pages_once_and_can_be_queried_meanwhile(tmp_path):
    with search.SearchApi() as api, PagerDutyStandIn() as pagerduty:
        learned = learn_search(tmp_path, api.url)
        with (
            duckdb.connect(
                tmp_path / "data/toolpulse.duckdb", read_only=True
            ) as shell,  # left open throughout
            Run(tmp_path, env=pagerduty.variables) as run,
            run.client() as agent,
        ):
            for number in range(HEALTHY):
                answer = ask(agent, api.url, number).json()
                assert answer == search.search(answer["query"])
            wait_for(lambda: shell.sql(LIVE_CALLS).fetchall() == [(HEALTHY,)], 60)
            assert metric(run, "toolpulse_open_incidents", severity="page") == 0
            assert metric(run, "toolpulse_drift_score", tool=search.TOOL) < 1
            assert pagerduty.posts == []

            api.broken = True
            answers = [ask(agent, api.url, number).json() for number in range(HEALTHY, HEALTHY + BROKEN)]
            assert answers == [search.search(answer["query"], broken=True) for answer in answers]
            [page] = pagerduty.wait_for(1, 60)
            payload = page["payload"]
            assert payload["summary"].startswith(
                "demo_search: `results[*].rank` changed from number to string"
            )
            assert (payload["severity"], payload["class"]) == ("critical", "type")
            assert payload["custom_details"]["agents"] == "researcher, support"

            wait_for(lambda: shell.sql(LIVE_CALLS).fetchall() == [(HEALTHY + BROKEN,)], 60)
            counts = shell.sql(f"SELECT outcome, calls FROM ({payload['custom_details']['sql']})").fetchall()
            strings = sum(calls for outcome, calls in counts if outcome == "string")
            assert round(strings) == sum(bool(answer["results"]) for answer in answers)
            paged = "SELECT id FROM incidents WHERE paged_at IS NOT NULL"
            [(incident_id,)] = wait_for(lambda: shell.sql(paged).fetchall())
            assert page["client_url"] == f"{run.web_url}/incidents/{incident_id}"

            assert metric(run, "toolpulse_calls_total", tool=search.TOOL) == learned + HEALTHY + BROKEN
            assert metric(run, "toolpulse_open_incidents", severity="page") == 1
            assert metric(run, "toolpulse_drift_score", tool=search.TOOL) >= 1
            assert metric(run, "toolpulse_alerting_findings", kind="type", field="results[*].rank") == 1
            assert (
                metric(run, "toolpulse_dropped_total") == metric(run, "toolpulse_monitor_errors_total") == 0
            )
            assert httpx.get(f"{run.web_url}/healthz", trust_env=False).json() == {"status": "ok"}

            listed = json.loads(toolpulse("incidents", "--json", "--data-dir", run.data_dir).stdout)
            [incident] = (incident for incident in listed if incident["paged_at"])
            assert (incident["id"], incident["findings"][0]["field"]) == (incident_id, "results[*].rank")
            assert run.stop() == 0
    assert (pagerduty.events, pagerduty.refusals) == ([page], [])
    assert "Traceback" not in run.output
