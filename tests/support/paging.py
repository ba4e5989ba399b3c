"""Takes a tool from a learned baseline to a page, through the real commands.

seed_baseline(data_dir, "search", lambda n: {"rank": n})
with running(data_dir) as toolpulse:
    ...  # BROKEN_CALLS calls that answer {"rank": "1"}
    finding = finding_of(toolpulse.wait_for_page("search"), "type")
"""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.waiting import wait_for
from toolpulse.capture.proxy_setup.address import running_proxy
from toolpulse.demo.pagerduty import PagerDutyStandIn

BASELINE_CALLS = 300
BASELINE_GAP_SECONDS = 600
# Enough to page even from one session. Give each its own arguments, or they count as retries.
BROKEN_CALLS = 45
PATIENCE_SECONDS = 90


def clean_environment(**variables):
    """This process's variables, without any that would redirect ToolPulse or a client."""
    steering = re.compile(r"toolpulse_|otel_|langsmith_|langchain_|openai_|anthropic_|\w+_proxy$", re.I)
    return {name: value for name, value in os.environ.items() if not steering.match(name)} | variables


def command(data_dir, name, *arguments, variables=None):
    """Runs `toolpulse NAME`, and returns what it printed."""
    done = subprocess.run(
        [sys.executable, "-m", "toolpulse", name, *arguments, "--data-dir", str(data_dir)],
        env=clean_environment(**variables or {}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def baseline(tool, answer, request=None, **fields):
    """Call-log lines for two healthy days that end now. `answer` and `request` map a number to a body."""
    start = time.time() - BASELINE_CALLS * BASELINE_GAP_SECONDS
    return [
        {"time": start + n * BASELINE_GAP_SECONDS, "session": f"seed-{n}", "response": answer(n), **fields}
        | ({"tool": tool} if tool else {})
        | ({"request": request(n)} if request else {})
        for n in range(BASELINE_CALLS)
    ]


def replay(data_dir, *baselines):
    """Learns several tools' baselines at once. Do it before `running`."""
    log = Path(f"{data_dir}-baseline.jsonl")
    log.write_text("".join(json.dumps(line) + "\n" for lines in baselines for line in lines))
    command(data_dir, "replay", str(log))


def seed_baseline(data_dir, tool, answer, request=None, **fields):
    replay(data_dir, baseline(tool, answer, request, **fields))


def finding_of(incident, kind):
    found = [finding for finding in incident["findings"] if finding["kind"] == kind]
    assert found, incident
    return found[0]


@dataclass
class Running:
    data_dir: Path
    proxy_url: str
    web_url: str
    ca_certificate: str
    pagerduty: PagerDutyStandIn

    def incidents(self):
        return json.loads(command(self.data_dir, "incidents", "--json"))

    def sql(self, query):
        """A page commits all the calls before it. Otherwise they show within 30 s, or after `running`."""
        return json.loads(command(self.data_dir, "sql", query, "--json"))

    def wait_for_page(self, tool):
        """The tool's incident, once the stand-in for PagerDuty has had a page that names it."""
        name = json.dumps(tool)[1:-1]
        wait_for(lambda: name in json.dumps(self.pagerduty.pages), what=f"a page about {tool}")
        [incident] = [i for i in self.incidents() if i["tool"] == tool and i["paged_at"]]
        return incident


@contextmanager
def running(data_dir, *arguments, variables=None):
    """`toolpulse run` on free loopback ports, paging a stand-in. `variables` are TOOLPULSE_* settings."""
    run = ["run", "--data-dir", str(data_dir), "--proxy-port", "0", "--port", "0", *arguments]
    with PagerDutyStandIn() as pagerduty:
        environment = clean_environment(**pagerduty.variables, **variables or {})
        process = subprocess.Popen([sys.executable, "-m", "toolpulse", *run], env=environment)

        def address():
            assert process.poll() is None, "toolpulse run ended"
            return running_proxy(Path(data_dir))

        try:
            proxy = wait_for(address, what="the proxy")
            yield Running(Path(data_dir), proxy.url, proxy.web_url, proxy.ca_certificate, pagerduty)
        finally:
            process.terminate()
            process.wait(PATIENCE_SECONDS)
