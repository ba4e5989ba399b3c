"""What stock mitmdump recorded, as a dump and as HAR, from a type change to a page and a failed check."""

import gzip
import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.paging import BROKEN_CALLS, baseline, clean_environment, command, finding_of, replay
from tests.support.service import toolpulse
from tests.support.upstream import Upstream
from toolpulse.demo.pagerduty import PagerDutyStandIn

FILES = ("flows.mitm", "flows.har")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the recordings of a broken tool, and what was learned and pinned while it was healthy."""
    folder = tmp_path_factory.mktemp("recordings")
    with Upstream({"/search": lambda call: call.reply({"results": [{"rank": "1"}]})}) as vendor:
        url = f"{vendor.url}/search"
        healthy = baseline(None, lambda n: {"results": [{"rank": 1}]}, lambda n: {"q": f"port {n}"}, url=url)
        replay(folder / "data", healthy)
        record(folder, url)
    toolpulse("baseline", "export", "--data-dir", "data", cwd=folder).check_returncode()
    return folder


def record(folder, url):
    mitmdump = [Path(sys.executable).with_name("mitmdump"), "--listen-host", "127.0.0.1", "-p", "0"]
    saving = ["-w", FILES[0], "--set", f"hardump={FILES[1]}", "--set", "confdir=.", "--flow-detail", "0"]
    with subprocess.Popen(
        [*mitmdump, *saving],
        cwd=folder,
        env=clean_environment(PYTHONUNBUFFERED="1"),
        stdout=subprocess.PIPE,
        text=True,
    ) as proxy:
        try:
            address = next(found[1] for line in proxy.stdout if (found := re.search(r"at (\S+:\d+)", line)))
            with httpx.Client(proxy=f"http://{address}", trust_env=False, timeout=30) as agent:
                for n in range(BROKEN_CALLS):
                    agent.get(url, params={"q": f"port {n}"}).raise_for_status()
        finally:
            proxy.send_signal(signal.SIGTERM)
            proxy.communicate()  # it writes the HAR file as it ends


@pytest.mark.parametrize("name", FILES)
def test_a_type_change_in_a_recording_pages(folder, tmp_path, name):
    data_dir = shutil.copytree(folder / "data", tmp_path / "data")
    with PagerDutyStandIn() as pagerduty:
        printed = command(
            data_dir, "replay", str(folder / name), "--send", "--json", variables=pagerduty.variables
        )
    replayed = json.loads(printed)
    [incident] = [each for each in replayed["incidents"] if each["paged_at"]]
    assert (replayed["calls"], finding_of(incident, "type")["field"]) == (BROKEN_CALLS, "results[*].rank")
    [page] = pagerduty.pages
    assert "results[*].rank" in json.dumps(page)


@pytest.mark.parametrize("name", FILES)
def test_check_fails_on_a_gzipped_recording_from_standard_input(folder, name):
    done = subprocess.run(
        [sys.executable, "-m", "toolpulse", "check", "-", "--json", "--data-dir", "data"],
        cwd=folder,
        env=clean_environment(),
        input=gzip.compress((folder / name).read_bytes()),
        capture_output=True,
    )
    assert done.returncode == 1, done.stderr
    [verdict] = json.loads(done.stdout)
    assert [(each["field"], each["calls"]) for each in verdict["violations"]] == [
        ("results[*].rank", BROKEN_CALLS)
    ]
