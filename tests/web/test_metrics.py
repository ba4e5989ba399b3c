import subprocess
import time

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from tests.support import stored
from tests.support.alerting import Outbox, healed, incident
from tests.support.programs import ROOT, require
from tests.support.web import served
from toolpulse.capture.proxy_setup.authority import ensure_authority
from toolpulse.config import Settings
from toolpulse.spool.reader import SpoolReader
from toolpulse.spool.records import Record
from toolpulse.spool.writer import SpoolWriter
from toolpulse.store.sqlite import counters, incidents, tools
from toolpulse.web.series import families

ODD_NAME = 'a "b"\n\\c' + "é" * 300


def scrape(settings):
    with served(settings) as client:
        return client.get("/metrics").raise_for_status().text


def values(text, name, **labels):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return [s.value for s in samples if s.name == f"toolpulse_{name}" and labels.items() <= s.labels.items()]


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """The metrics of a data folder that has some of everything."""
    pagerduty = {"url": "http://127.0.0.1:1/", "routing_key": "k" * 32}
    outbox = Outbox(tmp_path_factory.mktemp("data"), pagerduty=pagerduty)
    db = outbox.db
    search = stored.status(calls=90, errors=3, duration_seconds=4.5, drift_score=1.5, divergence=0.25)
    tools.save(db, [search, *(stored.status(ODD_NAME + end, state="learning") for end in "12")])
    muted = incident("muted", findings=[replace(incident().findings[0], muted=True)])
    quiet = [incident("shadow", shadow=True), incident("new", severity="notice"), healed(incident("old"))]
    for each in (incident(), incident("slow", severity="warning"), muted, *quiet):
        incidents.save(db, each)
    outbox.commit(incident())
    counters.add(db, "dropped", 7, "expired")
    counters.add(db, "late_calls", 2)
    counters.add(db, "something-new", 4, "x")
    for name, value in {"heartbeat": 1000, "rules_valid": 1, "commit_seconds": 0.5}.items():
        counters.set_gauge(db, name, value)
    counters.set_gauge(db, "store_bytes", 4096, "calls")
    ensure_authority(outbox.settings)
    return scrape(outbox.settings)


def test_promtool_finds_no_fault(busy, tmp_path):
    for text in (busy, scrape(Settings(data_dir=tmp_path))):
        done = subprocess.run(
            [require("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
        )
        assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_traffic_and_drift(busy):
    expected = {"calls_total": 90, "call_errors_total": 3, "call_duration_seconds_total": 4.5}
    for name, value in (expected | {"drift_score": 1.5, "kl_divergence": 0.25, "tool_learning": 0}).items():
        assert values(busy, name, tool="search", environment="default") == [value]
    assert values(busy, "tool_learning") == [1, 1, 0]  # long names are cut, but stay apart


def test_only_incidents_that_call_for_an_alert_are_alerting(busy):
    assert values(busy, "open_incidents", severity="page") == [3]
    assert values(busy, "alerting_incidents") == [1, 1]
    assert values(busy, "alerting_incidents", tool="search", direct="true") == [1]
    assert values(busy, "alerting_incidents", tool="slow", direct="false") == [1]
    assert values(busy, "alerting_findings", tool="search", kind="type", field="results[*].rank") == [1]


def test_its_own_health(busy):
    assert values(busy, "dropped_total") == [0, 7]
    assert values(busy, "store_bytes", table="calls") + values(busy, "bypassed") == [4096, 0]
    assert values(busy, "late_calls_total") == [2]
    assert values(busy, "something_new_total", kind="x") == [4]
    assert values(busy, "monitor_heartbeat_timestamp_seconds") == [1000]
    assert values(busy, "alerts_pending", channel="pagerduty") == [1]
    assert values(busy, "ca_expiry_timestamp_seconds")[0] > time.time()
    assert set(values(busy, "metrics_source_up")) == {1}


def test_every_metric_is_documented(busy):
    page = (ROOT / "docs/metrics.md").read_text(encoding="utf-8")
    names = [line.split()[2] for line in busy.splitlines() if line.startswith("# TYPE")]
    assert [name for name in names if f"`{name}`" not in page] == ["toolpulse_something_new_total"]


def test_tools_past_the_cap_are_summed_as_other(tmp_path, monkeypatch):
    monkeypatch.setattr(families, "MAX_SERIES", 3)
    outbox = Outbox(tmp_path)
    tools.save(
        outbox.db, [stored.status(f"t{9 - n}", first_seen=n, calls=n, drift_score=n) for n in range(6)]
    )
    text = scrape(outbox.settings)
    assert values(text, "calls_total") == [0, 1, 2, 3 + 4 + 5]
    assert values(text, "drift_score", tool="other") == [5]


def test_the_backlog_shows_with_no_monitor_and_no_store(tmp_path):
    settings = Settings(data_dir=tmp_path)
    writer = SpoolWriter(tmp_path / "spool")
    writer.append(Record("http", {}, b"x" * 1000))
    writer.close()
    (tmp_path / "state.sqlite").write_bytes(b"junk" * 100)
    text = scrape(settings)
    assert values(text, "metrics_source_up", source="monitor") == [0]
    assert values(text, "spool_backlog_bytes")[0] > 1000
    assert values(text, "spool_lag_seconds")[0] > 0

    reader = SpoolReader(tmp_path / "spool", {}, settings.spool)
    reader.read(10_000)
    reader.release(reader.cursors())
    text = scrape(settings)
    assert values(text, "spool_backlog_bytes") + values(text, "spool_lag_seconds") == [0, 0]


def test_off_loopback_a_scrape_needs_its_token(tmp_path):
    with served(
        Settings(data_dir=tmp_path, web={"host": "0.0.0.0", "tokens": {"scrape": "s" * 16}})
    ) as client:
        assert client.get("/metrics").status_code == 401
        assert client.get("/metrics", headers={"authorization": f"Bearer {'s' * 16}"}).status_code == 200
