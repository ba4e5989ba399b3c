"""`toolpulse demo` as a user runs it, and the cookbook's queries on the data that it leaves."""

import json
import re
import shlex
import shutil
import signal
import subprocess
from datetime import datetime, timedelta
from itertools import takewhile

import pytest
from typer.testing import CliRunner

from tests.support.demo import rows, shared_demo
from tests.support.processes import descendants, is_running
from tests.support.programs import ROOT
from tests.support.service import TOOLPULSE, clean_environment, toolpulse
from tests.support.waiting import wait_for
from toolpulse.capture.proxy_setup.address import running_proxy
from toolpulse.cli.app import build

pytestmark = pytest.mark.timeout(400)  # a test may first wait for another's run of the demo


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    demo = shared_demo(tmp_path_factory)
    assert demo.status == 0, demo.stderr
    return demo


def start(folder, *arguments):
    command = [*TOOLPULSE, "demo", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, env=clean_environment(), text=True, **pipes)


def test_it_prints_the_page_and_says_what_is_simulated(demo):
    assert demo.stdout.startswith("Simulated: a week of history")
    assert "[CRITICAL] demo_search: `results[*].rank` changed from number to string" in demo.stdout
    assert "The vendor sent 8 results, the agent got 0" in demo.stdout
    assert demo.stderr == ""
    assert "Traceback" not in (demo.data_dir / "demo.log").read_text()
    assert "The same agent gets its 8 results again" in demo.stdout
    assert "[CRITICAL] demo_notes/search_notes: `[*].From` was renamed to `[*].Author`" in demo.stdout
    paged = rows(demo.data_dir, "SELECT tool FROM incidents WHERE severity = 'page' ORDER BY paged_at")
    assert paged == [("demo_search",), ("demo_notes/search_notes",)]
    sources = rows(demo.data_dir, "SELECT DISTINCT source FROM calls")
    assert sorted(sources) == [("log",), ("mcp_stdio",), ("proxy",), ("sdk",)]


def test_it_ignores_the_users_own_settings(demo):
    assert demo.stray_requests == []
    assert not (demo.data_dir.parent / "real-data").exists()
    assert rows(demo.data_dir, "SELECT DISTINCT environment FROM calls") == [("default",)]


def test_the_commands_that_it_suggests_work(demo, tmp_path):
    shutil.copytree(demo.data_dir, tmp_path / demo.data_dir.name)
    suggested = re.findall(r"(?m)^  (\S.* --data-dir .*)$", demo.stdout)
    for command, expected in zip(suggested, ("results[*].rank", "string", "demo_find_sources"), strict=True):
        done = subprocess.run(
            shlex.split(command), cwd=tmp_path, env=clean_environment(), capture_output=True
        )
        assert expected.encode() in done.stdout, done.stderr


def test_a_second_run_replaces_the_first_and_can_stay_up(demo, tmp_path):
    folder = shutil.copytree(demo.data_dir, tmp_path / "my demo")
    with start(tmp_path, "--data-dir", folder, "--json", "--stay") as process:
        try:
            printed = json.loads("".join(takewhile(lambda line: line != "}\n", process.stdout)) + "}")
            page, started = printed["page"], descendants(process.pid)
            assert page["client_url"].startswith(running_proxy(folder).web_url)
            assert "Another demo is running" in toolpulse("demo", "--data-dir", folder).stderr
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    wait_for(lambda: not any(map(is_running, started)))
    assert rows(folder, "SELECT id FROM incidents WHERE severity = 'page' ORDER BY paged_at") == [
        (printed[name]["dedup_key"],) for name in ("page", "text_page")
    ]


def test_stopping_it_midway_leaves_no_process(tmp_path):
    with start(tmp_path) as process:
        try:
            wait_for(lambda: running_proxy(tmp_path / "toolpulse-demo"), 120)
            started = wait_for(lambda: len(found := descendants(process.pid)) > 3 and found)
        finally:
            process.terminate()
        assert (process.communicate(timeout=60)[1], process.returncode) == ("The demo was stopped.\n", 130)
    wait_for(lambda: not any(map(is_running, started)))


def test_each_cookbook_query_returns_what_the_page_says(demo):
    def ask(question):
        arguments = ["sql", queries.pop(question), "--json", "--data-dir", str(demo.data_dir)]
        return json.loads(CliRunner().invoke(build(), arguments, catch_exceptions=False).stdout)

    def fact(label):
        return re.search(rf"(?m)^{label}: +(.*)$", demo.stdout)[1]

    time = datetime.fromisoformat
    cookbook = (ROOT / "docs/cookbook.md").read_text()
    queries = dict(re.findall(r"(?ms)^## (.*?)\n.*?```sql\n(.*?)```", cookbook))
    assert len(queries) == cookbook.count("```sql")
    since, incident = time(fact("Since").replace(" UTC", "Z")), fact("Link").rpartition("/")[2]
    bad_calls = int(re.search(r"100% of (\d+) calls", fact("Changes"))[1])
    week_ago = since - timedelta(days=6.9)

    finding = next(row for row in ask("What is open?") if incident in row.values())
    assert [*finding.values()][:-1] == [
        incident,
        "page",
        "demo_search",
        "type",
        "results[*].rank",
        "number",
        "string",
    ]

    number, string = ask("Has the field ever had this type?")
    assert (number["type"], string["type"]) == ("number", "string")
    assert time(number["first_window"]) < week_ago
    assert timedelta(0) <= since - time(string["first_window"]) < timedelta(minutes=15)

    assert [(row["field"], row["type"]) for row in ask("Did any other field change?")] == [
        ("results[*].rank", "string")
    ]

    examples = [row["first_result"] for row in ask("What does it look like, before and after?")]
    examples = [json.loads(example) if isinstance(example, str) else example for example in examples]
    assert [example and example["rank"] for example in examples] == [1, None, "1"]

    old, new = ask("When exactly did it begin, and is it still going on?")
    assert time(new["first_call"]).replace(microsecond=0) == since
    assert time(old["last_call"]) < time(new["first_call"])
    assert new["calls"] >= bad_calls

    hit = ask("Who was hit?")
    assert {row["agent"] for row in hit} >= set(fact("Agents").split(", "))
    assert sum(row["bad_calls"] for row in hit) == new["calls"]

    got = [(row["vendor_sent"], row["agent_got"]) for row in ask("What did the agent get?")]
    assert sorted(got) == [(8, 0), (8, 8)]

    wrapper_before, wrapper_since, wire_before, wire_since = ask("How much does it hurt?")
    assert wrapper_before["empty_percent"] < 5 and wrapper_since["empty_percent"] > 5
    assert wire_before["retry_percent"] < 5 and wire_since["retry_percent"] > wire_before["retry_percent"]
    assert wire_since["error_percent"] == 0

    callers = ask("Was it our own release?")
    assert [row["release"] for row in callers] == ["1.4.2"] * 3
    assert all(time(row["first_call"]) < since - timedelta(days=6) for row in callers)

    [errors] = ask("Which errors are normal?")
    assert errors["status"] == 503 and time(errors["last_call"]) < since

    [detection] = [row for row in ask("How long did detection take?") if row["id"] == incident]
    assert detection["seconds_to_page"] > 0
    assert 1 < detection["bad_calls"] <= bad_calls and detection["baseline_calls"] > 3000
    assert queries == {}, "each query needs a check"
