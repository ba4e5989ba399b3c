"""The Prometheus, Alertmanager and Grafana files, run against the real programs."""

import json
import re
import subprocess
import time

import pytest
import yaml

from tests.support import stored
from tests.support.alerting import Outbox, healed, incident
from tests.support.channels import PagerDuty
from tests.support.monitoring import DEPLOY, PATIENCE_SECONDS, SCRAPE_TOKEN, alertmanager, prometheus, query
from tests.support.programs import require
from tests.support.waiting import wait_for
from tests.support.web import served
from toolpulse.alerts import status
from toolpulse.capture.proxy_setup.authority import ensure_authority
from toolpulse.config import Settings
from toolpulse.store.sqlite import counters, incidents, tools

RULES = [
    rule
    for file in sorted(DEPLOY.glob("prometheus/*.rules.yml"))
    for group in yaml.safe_load(file.read_text())["groups"]
    for rule in group["rules"]
]


@pytest.mark.parametrize(
    "arguments", ["test rules rules.test.yml", "check config --syntax-only prometheus.yml"]
)
def test_promtool_passes(arguments):
    command = [require("promtool"), *arguments.split()]
    done = subprocess.run(command, cwd=DEPLOY / "prometheus", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_is_tested_and_documented():
    for file in (DEPLOY / "prometheus/rules.test.yml", DEPLOY.parent / "docs/runbook.md"):
        assert [rule["alert"] for rule in RULES if rule["alert"] not in file.read_text()] == []


def test_alerts_sent_straight_to_alertmanager_page_once_and_resolve(tmp_path):
    with PagerDuty() as pagerduty, alertmanager(tmp_path, pagerduty) as manager:
        outbox = Outbox(tmp_path / "data", alertmanager={"urls": [str(manager.base_url)]})
        outbox.send(incident(severity="warning"))
        outbox.send(incident())
        [page] = pagerduty.wait_for(1)
        both = incident(findings=[*incident().findings, *incident("fetch").findings])
        outbox.send(both)
        [alert] = manager.get("/api/v2/alerts").json()
        assert alert["annotations"]["summary"].startswith("2 tools on api.example")
        outbox.send(healed(both))
        wait_for(lambda: not pagerduty.open)
    assert page["payload"]["summary"] == "search: `results[*].rank` changed from number to string"
    assert page["client_url"] == "http://127.0.0.1:9470/incidents/inc-search"
    assert (len(pagerduty.pages), pagerduty.refusals, status.channels(outbox.db)[0].errors) == (1, [], 0)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """Prometheus, scraping a data folder in which two tools on one host are broken."""
    folder = tmp_path_factory.mktemp("watched")
    alerts = {"slack": {"url": "http://127.0.0.1:1/"}}
    settings = Settings(data_dir=folder / "data", web={"tokens": {"scrape": SCRAPE_TOKEN}}, alerts=alerts)
    db = Outbox(settings.data_dir).db
    ensure_authority(settings)
    for name, value in {"heartbeat": time.time(), "commit_seconds": 0.1, "rules_valid": 1}.items():
        counters.set_gauge(db, name, value)
    for tool in ("search", "fetch"):
        incidents.save(db, incident(tool))
    with (
        PagerDuty() as pagerduty,
        served(settings) as web,
        alertmanager(folder, pagerduty) as manager,
        prometheus(folder, web.base_url, manager.base_url) as client,
    ):

        def has_traffic():
            tools.save(db, [stored.status(calls=(calls := int(time.time() * 10)), timed=calls)])
            return query(client, "rate(toolpulse_calls_total[1m]) > 0")

        wait_for(has_traffic, PATIENCE_SECONDS)
        yield client, pagerduty


def test_prometheus_pages_once_for_a_host(watched):
    _, pagerduty = watched
    wait_for(lambda: "2 tools on api.example, among them " in json.dumps(pagerduty.events), PATIENCE_SECONDS)
    assert len(pagerduty.pages) == 1


def test_every_metric_that_a_rule_reads_exists(watched):
    client, _ = watched
    names = set(
        re.findall(r"toolpulse_(?!fleet_)[a-z_]+", json.dumps(RULES))
    )  # the fleet's tests see its own
    assert [name for name in names if not query(client, name)] == []


def test_every_grafana_query_returns_data(watched):
    client, _ = watched
    dashboard = json.loads((DEPLOY / "grafana/toolpulse.json").read_text())
    expressions = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            expressions.append(series.partition("{")[0] + f'{{{label}!=""}}')
    filled = [re.sub(r"\$(tool|environment)", ".*", e).replace("$__rate_interval", "5m") for e in expressions]
    assert len(filled) > 20
    assert [expression for expression in filled if not query(client, expression)] == []
