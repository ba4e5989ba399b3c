"""`toolpulse doctor` beside a real proxy and monitor, with a real HTTPS tool."""

import json
from email.utils import formatdate

import certifi

from tests.support.demo import rows
from tests.support.service import Run, toolpulse
from tests.support.upstream import PrivateCa, Upstream
from tests.support.waiting import wait_for
from toolpulse.demo.pagerduty import PagerDutyStandIn


def test_it_tells_a_working_agent_environment_from_a_broken_one(tmp_path):
    root = PrivateCa(tmp_path)
    with (
        Upstream(
            {"/old": lambda call: call.reply(headers={"Date": formatdate(0)})}, root.server_context()
        ) as tool,
        PagerDutyStandIn() as pagerduty,
        Run(tmp_path, config=f'[proxy]\nupstream_roots = ["{root.file}"]', env=pagerduty.variables) as run,
    ):
        where = ("--data-dir", run.data_dir, "--config", run.config)
        variables = json.loads(toolpulse("env", "--json", *where).stdout) | pagerduty.variables
        variables["PATH"] = ""  # this machine's Node may be an old one

        def doctor(*arguments, **changes):
            done = toolpulse("doctor", "--json", *where, *arguments, env=variables | changes)
            found = json.loads(done.stdout)
            return done.returncode, [(v["check"], v["status"]) for v in found if v["fix"]], done.stdout

        with run.client() as agent:
            agent.get(tool.url).raise_for_status()
        wait_for(lambda: rows(run.data_dir, "SELECT tool FROM tools"), 90)
        assert doctor()[:2] == (0, [])
        assert len(tool.calls) == 1

        status, complaints, text = doctor("--fetch", f"{tool.url}/old")
        assert (status, complaints) == (0, [("request", "warning")])
        assert "went through the proxy" in text and "ahead of the server's" in text
        wait_for(lambda: rows(run.data_dir, "SELECT id FROM calls WHERE probe"), 60)

        status, complaints, text = doctor("--fetch", tool.url, SSL_CERT_FILE=certifi.where())
        assert (status, complaints) == (1, [("trust", "problem"), ("request", "problem")])
        assert "CERTIFICATE_VERIFY_FAILED" in text

        status, _, text = doctor("--fetch", tool.url, NO_PROXY="localhost", no_proxy="localhost")
        assert status == 1 and "ToolPulse did not see it" in text
    assert pagerduty.posts == []
    stopped = toolpulse("doctor", *where)
    assert stopped.returncode == 1 and "Fix: Start `toolpulse run`" in stopped.stdout
