"""Each fault is set up in a data folder or in variables, and the doctor must name it and its fix."""

import re
import shutil
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import certifi
import pytest
import trustme

from tests.support import stored
from tests.support.programs import ROOT
from tests.support.upstream import Upstream, closed_port
from toolpulse.capture.proxy_setup import authority
from toolpulse.capture.proxy_setup.address import ProxyAddress, announce
from toolpulse.capture.proxy_setup.bypass import set_bypass
from toolpulse.capture.proxy_setup.refusals import REFUSED, Refusal, note_refusal
from toolpulse.capture.proxy_setup.variables import CA_VARIABLES, PROXY_VARIABLES, agent_environment
from toolpulse.config import Settings
from toolpulse.demo.pagerduty import ROUTING_KEY
from toolpulse.service.doctor import agent
from toolpulse.service.doctor.checks import CHECKS, run_checks
from toolpulse.service.doctor.installation import Installation
from toolpulse.spool.records import Record
from toolpulse.spool.writer import SpoolWriter
from toolpulse.store import state
from toolpulse.store.sqlite import counters, tools


class Site:
    """A healthy installation, with a plain server where the proxy would answer."""

    def __init__(self, folder, server, db):
        self.folder, self.server, self.db = folder, server, db
        alerts = {"pagerduty": {"routing_key": ROUTING_KEY, "url": f"{server.url}/page"}}
        self.config = {"data_dir": folder, "alerts": alerts, "detection": {"baselines": folder}}
        self.config["spool"] = {"max_megabytes": 1}

    def complaints(self):
        found = list(run_checks(Installation(Settings(**self.config), self.variables)))
        assert all(bool(v.fix) == (v.status in ("warning", "problem")) for _, v in found)
        return [f"{name} {v.status}: {v.summary}" for name, v in found if v.fix]

    def called(self, seconds_ago):
        tools.save(self.db, [stored.status(host="api.example", last_seen=time.time() - seconds_ago)])

    def unset(self, *names):
        self.variables = {name: value for name, value in self.variables.items() if name not in names}


@pytest.fixture
def site(tmp_path):
    with Upstream() as server, stored.open_store(tmp_path) as store:
        site = Site(tmp_path, server, store.db)
        site.ca_file = tmp_path / "own-ca.pem"
        trustme.CA().cert_pem.write_to_path(site.ca_file)
        counters.set_gauge(store.db, "heartbeat", time.time())
        site.called(seconds_ago=5)
        with announce(tmp_path, ProxyAddress(server.url, str(site.ca_file), web_url="http://127.0.0.1:1")):
            site.variables = agent_environment(Settings(**site.config), {}).variables
            yield site


def test_a_healthy_site_has_no_complaint_and_only_the_proxy_is_contacted(site):
    assert site.complaints() == []
    assert [call.path for call in site.server.calls] == ["/.toolpulse/live"]


def another_ca(site):
    trustme.CA().cert_pem.write_to_path(file := site.folder / "other.pem")
    site.variables["SSL_CERT_FILE"] = str(file)


def damaged_file(site):
    (site.folder / "damaged").mkdir(exist_ok=True)
    (site.folder / "damaged/calls.parquet").touch()


def failed_delivery(site):
    site.db.execute(
        "INSERT INTO alert_channels (channel, last_error_at, last_error) VALUES ('pagerduty', ?, 'HTTP 403')",
        (time.time(),),
    )


FAULTS = {
    "settings problem: .*a.baseline.json": lambda s: (s.folder / "a.baseline.json").write_text("{"),
    "proxy problem: It does not answer": lambda s: setattr(s.server, "default", lambda call: call.hang_up()),
    "proxy problem: The bypass is on": lambda s: set_bypass(s.folder, on=True),
    "variables warning: .*not named in https_proxy,": lambda s: s.unset("https_proxy"),
    "variables warning: Without NODE_USE_ENV_PROXY": lambda s: s.unset("NODE_USE_ENV_PROXY"),
    r"variables warning: Another proxy is named in [A-Za-z_, ]+ so calls go unseen\.$": lambda s: (
        s.variables.update(dict.fromkeys(PROXY_VARIABLES, "http://me:secret@proxy.example:3128"))
    ),
    "variables problem: NO_PROXY is": lambda s: s.variables.update(no_proxy="*"),
    "variables warning: NO_PROXY hides the tools on api.example": lambda s: s.variables.update(
        NO_PROXY=".example"
    ),
    "trust problem: .*not in SSL_CERT_FILE,": another_ca,
    "trust problem: .*not in REQUESTS_CA_BUNDLE,": lambda s: s.variables.update(
        REQUESTS_CA_BUNDLE=certifi.where()
    ),
    "trust problem: .*not in CURL_CA_BUNDLE,": lambda s: s.variables.update(CURL_CA_BUNDLE="/no/such/file"),
    "trust problem: No public roots": lambda s: s.variables.update(SSL_CERT_FILE=str(s.ca_file)),
    "trust problem: Not set": lambda s: s.unset(*CA_VARIABLES),
    "trust warning: Not set: NODE_EXTRA_CA_CERTS": lambda s: s.unset("NODE_EXTRA_CA_CERTS"),
    "trust problem: .*can't be read": lambda s: s.ca_file.unlink(),
    "monitor problem: It last showed life 10 min ago": lambda s: counters.set_gauge(
        s.db, "heartbeat", time.time() - 600
    ),
    "monitor warning: Faults .*: 2": lambda s: counters.add(s.db, "monitor_errors", 2, "window"),
    "traffic warning: No call has been seen": lambda s: tools.delete(s.db, "search"),
    "traffic warning: The latest call was 3 d ago": lambda s: s.called(3 * 86400),
    "traffic warning: Records dropped so far: 7 full": lambda s: counters.add(s.db, "dropped", 7, "full"),
    "traffic warning: .*past a cap so far: 4 tools": lambda s: counters.add(s.db, "overflow", 4, "tools"),
    "disk warning: .*the spool may grow": lambda s: s.config.update(spool={"max_megabytes": 2**40}),
    "disk warning: Damaged files": damaged_file,
    "clock problem: It is 3 h behind": lambda s: s.called(-3 * 3600),
    "clock warning: Calls dated in the future": lambda s: counters.add(s.db, "future_calls", 3),
    "alerts warning: No channel": lambda s: s.config.pop("alerts"),
    "alerts warning: Shadow mode": lambda s: s.config["detection"].update(shadow=True),
    "alerts problem: pagerduty failed .*HTTP 403": failed_delivery,
}


@pytest.mark.parametrize("expected", FAULTS)
def test_each_fault_gets_exactly_its_own_complaint(site, expected):
    FAULTS[expected](site)
    [complaint] = site.complaints()
    assert re.match(expected, complaint), complaint


@pytest.mark.parametrize(
    ("days", "expected"), [(10, "trust warning: The CA expires"), (-1, "trust problem: The CA expired")]
)
def test_the_cas_expiry(site, monkeypatch, days, expected):
    monkeypatch.setattr(agent, "ca_expires_at", lambda _: datetime.now(UTC) + timedelta(days=days))
    [complaint] = site.complaints()
    assert complaint.startswith(expected)


def test_a_companys_root_vouches_for_the_ca_that_it_signed(site):
    root = trustme.CA()
    root.create_child_ca().cert_pem.write_to_path(site.ca_file)
    bundle = shutil.copy(certifi.where(), site.folder / "company.pem")
    root.cert_pem.write_to_path(bundle, append=True)
    site.variables |= dict.fromkeys(CA_VARIABLES, str(bundle))
    assert site.complaints() == []


def test_a_full_disk(site, monkeypatch):
    usage = shutil.disk_usage(site.folder)._replace(free=3 * 2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert site.complaints() == [f"disk problem: Only 3 MB are free in {site.folder}."]


def test_calls_that_wait_in_the_spool(site, monkeypatch):
    writer, now = SpoolWriter(site.folder / "spool"), time.time()
    writer.append(Record("http", {"time": now}))
    writer.close()
    assert site.complaints() == []
    monkeypatch.setattr(time, "time", lambda: now + 1200)
    assert "traffic problem: Calls have been waiting in the spool for 20 min." in site.complaints()


def problems(settings, variables):
    return {
        name: v.summary for name, v in run_checks(Installation(settings, variables)) if v.status == "problem"
    }


def test_nothing_running_is_said_and_no_folder_is_made(tmp_path):
    settings = Settings(data_dir=tmp_path / "data", detection={"baselines": tmp_path})
    assert set(problems(settings, {})) == {"proxy", "monitor"}
    assert "no proxy runs" in problems(settings, {"HTTPS_PROXY": "localhost:8470"})["variables"]
    assert not settings.data_dir.exists()


def test_a_stopped_monitor_is_known_before_its_heartbeat_is_old(tmp_path):
    with stored.open_store(tmp_path) as store:
        counters.set_gauge(store.db, "heartbeat", time.time())
        assert problems(Settings(data_dir=tmp_path), {}) == {}
    assert "last showed life" in problems(Settings(data_dir=tmp_path), {})["monitor"]


def test_missing_credentials_are_named_and_never_shown(tmp_path):
    settings = Settings(data_dir=tmp_path, proxy={"credentials": "agent:p@ss word"})
    authority.ensure_authority(settings)
    with closed_port() as port:
        url = f"http://127.0.0.1:{port}"
        with announce(tmp_path, ProxyAddress(url, str(authority.certificate_path(settings)), None, True)):
            right = agent_environment(settings, {}).variables
            assert "variables" not in problems(settings, right)
            for wrong in (url, url.replace("//", "//agent:guess@")):
                found = problems(settings, right | {"HTTP_PROXY": wrong})
                assert "lack the proxy's credentials" in found["variables"]
                assert not re.search("guess|p@ss|p%40ss", str(found))


def test_a_damaged_store_does_not_stop_the_other_checks(tmp_path):
    with closing(state.connect(tmp_path)):
        pass
    (tmp_path / "state.sqlite").write_bytes(b"not a database" * 100)
    found = dict(run_checks(Installation(Settings(data_dir=tmp_path), {})))
    assert "damaged" in found["monitor"].summary
    assert list(found) == list(CHECKS)


def test_the_runbook_covers_each_check_and_each_prometheus_alert():
    runbook = (ROOT / "docs/runbook.md").read_text()
    rules = "".join(file.read_text() for file in (ROOT / "deploy/prometheus").glob("*.rules.yml"))
    assert set(re.findall(r"(?m)(?:^###|(?<=\w),) (ToolPulse\w+)", runbook)) == set(
        re.findall(r"- alert: (\w+)", rules)
    )
    assert [name for name in CHECKS if f"| `{name}` |" not in runbook] == []


@pytest.mark.parametrize(
    ("version", "complaint"),
    [
        ("20.20.2", "Node 20.20: it ignores"),
        ("22.20.0", "Node 22.20: it ignores"),
        ("22.21.0", None),
        ("23.11.1", "Node 23.11: it ignores"),
        ("24.4.1", "Node 24.4: its http and https modules ignore"),
        ("24.5.0", None),
    ],
)
def test_a_node_that_ignores_the_variables_is_named(site, version, complaint):
    (node := site.folder / "node").write_text(f"#!/bin/sh\necho v{version}\n")
    node.chmod(0o755)
    site.variables["PATH"] = str(site.folder)
    expected = f"clients warning: {node} is {complaint} the proxy variables, so calls go unseen."
    assert site.complaints() == ([expected] if complaint else [])


def test_a_refusal_of_the_ca_is_named_for_an_hour(site):
    note_refusal(site.folder, Refusal("old.example", REFUSED, time.time() - 4000))
    note_refusal(site.folder, Refusal("::1", REFUSED, time.time() - 600))
    assert site.complaints() == [
        "clients problem: A client refused the proxy's CA for ::1, last 10 min ago, so its calls fail."
    ]
