"""A tool breaks under agents that call five times a second, and nobody acts."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.support.demo import rows
from tests.support.programs import AGENT_PYTHON, ROOT
from tests.support.servers import free_ports, serving
from tests.support.service import TOOLPULSE, Run, clean_environment, toolpulse
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for
from toolpulse.config import Settings
from toolpulse.monitor.replay import replay
from toolpulse.shield import book

pytestmark = pytest.mark.timeout(400)

PLACES = ("run", "addon", "stdio/search", "events/search", "decorator", "shipping")
HEALTHY_CALLS = 1500
PACE = 0.2
MOST_CALLS = 100
CONFIG = """
tools."*".shield = "repair"
web.trace_url = "https://traces.example/{trace_id}"
decode.tools = [
    {name = "run", path = "/run"}, {name = "addon", path = "/addon"}, {name = "events", path = "/mcp"},
]
"""
SERVER = ROOT / "tests/support/agents/mcp_server.py"
FUNCTION = """
import json, pathlib, sys, toolpulse
@toolpulse.tool(name=sys.argv[1])
def search(query):
    return {"results": [{"rank": "1" if pathlib.Path(sys.argv[2]).exists() else 1}]}
for line in sys.stdin:
    with toolpulse.context(session=line.strip()):
        print(json.dumps(search(line)), flush=True)
"""
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def learn(folder):
    calls = (
        {
            "time": time.time() - 100 * (HEALTHY_CALLS - n),
            "tool": tool,
            "session": f"s{n // 3}",
            "request": {"query": f"q{n}"},
        }
        | {"response": {"results": [{"rank": 1}]}}
        for n in range(HEALTHY_CALLS)
        for tool in PLACES
    )
    (log := folder / "healthy.jsonl").write_text("\n".join(map(json.dumps, calls)))
    replay(Settings(data_dir=folder / "data"), [log])


def mcp_search(send):
    """`send` takes a message, and returns the reply to it."""
    send({"jsonrpc": "2.0", "id": "hello", "method": "initialize", "params": HELLO})
    send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def search(n):
        params = {"name": "search", "arguments": {"query": f"live {n}"}}
        result = send({"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": params})["result"]
        assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
        return result["structuredContent"]

    return search


def agents(stack, run, flag):
    """For each place, a function from a call's number to what the agent gets."""

    def child(*command, **env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = stack.enter_context(
            subprocess.Popen(list(map(str, command)), env=clean_environment(**env), **pipes)
        )
        stack.callback(process.terminate)
        return process

    def by_line(process):
        def send(message):
            print(json.dumps(message), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline()) if type(message) is int or "id" in message else None

        return send

    def by_events(message):
        answer = remote.post(f"http://127.0.0.1:{mcp_port}/mcp", json=message)
        remote.headers.update({k: v for k, v in answer.headers.items() if k == "mcp-session-id"})
        return json.loads(answer.text.partition("data: ")[2] or "null")

    def by_http(client, path):
        def headers(n):
            return {"X-ToolPulse-Session": f"live {n}", "traceparent": f"00-{n + 1:032x}-{n + 1:016x}-01"}

        tool.routes[path] = lambda call: call.reply({"results": [{"rank": "1" if flag.exists() else 1}]})
        return lambda n: client.get(tool.url + path, params={"query": f"live {n}"}, headers=headers(n)).json()

    tool, [port] = stack.enter_context(Upstream()), free_ports(1)
    wrapper = child(
        *TOOLPULSE,
        "mcp",
        "--data-dir",
        run.data_dir,
        "--name",
        "stdio",
        "--",
        AGENT_PYTHON,
        SERVER,
        "stdio",
        flag,
    )
    server = child(AGENT_PYTHON, SERVER, "streamable", flag)
    shipping = {"TOOLPULSE_DATA_DIR": str(flag.with_name("sender")), "TOOLPULSE_SHIP__URL": run.web_url}
    mitmdump = [Path(sys.executable).with_name("mitmdump"), "-q", "--listen-host", "127.0.0.1", "-p", port]
    mitmdump += ["-s", ROOT / "addons/toolpulse_capture.py", f"--set=confdir={flag.parent}"]
    stack.enter_context(serving([*mitmdump, f"--set=toolpulse_data_dir={run.data_dir}"], port))
    mcp_port = int(server.stdout.readline())
    remote = stack.enter_context(run.client(headers={"Accept": "application/json, text/event-stream"}))
    return {
        "run": by_http(stack.enter_context(run.client()), "/run"),
        "addon": by_http(stack.enter_context(run.client(proxy=f"http://127.0.0.1:{port}")), "/addon"),
        "stdio/search": mcp_search(by_line(wrapper)),
        "events/search": mcp_search(by_events),
        "decorator": by_line(
            child(AGENT_PYTHON, "-Ic", FUNCTION, "decorator", flag, TOOLPULSE_DATA_DIR=str(run.data_dir))
        ),
        "shipping": by_line(child(AGENT_PYTHON, "-Ic", FUNCTION, "shipping", flag, **shipping)),
    }


def ranks_until_mended(search):
    ranks = []
    for number in range(1, MOST_CALLS):
        ranks.append(search(number)["results"][0]["rank"])
        if ranks[-3:] == [1, 1, 1]:
            break
        time.sleep(PACE)
    return ranks


@pytest.fixture(scope="module")
def shielded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shield")
    learn(folder)
    with Run(folder, config=CONFIG) as run, ExitStack() as stack, ThreadPoolExecutor(len(PLACES)) as pool:
        searches = agents(stack, run, folder / "broken")
        assert [search(0) for search in searches.values()] == [{"results": [{"rank": 1}]}] * len(PLACES)
        wait_for(
            lambda: rows(run.data_dir, "SELECT count(*) FROM calls WHERE source <> 'log'") == [(len(PLACES),)]
        )
        (folder / "broken").touch()
        ranks = dict(zip(searches, pool.map(ranks_until_mended, searches.values()), strict=True))
        marked = "SELECT count(*) FROM affected_calls WHERE shield = 'repaired'"
        wait_for(lambda: rows(run.data_dir, marked)[0][0] >= 3 * len(PLACES), 60, "the repaired calls")
        yield run, ranks


@pytest.mark.parametrize("place", PLACES)
def test_fewer_than_fifty_wrong_answers_reach_the_agent_and_each_is_listed(shielded, place):
    run, ranks = shielded
    wrong = ranks[place].count("1")
    print(place, wrong)
    assert 0 < wrong < 50
    listed = f"SELECT count(*) - count(shield), count(shield) FROM affected_calls WHERE tool = '{place}'"
    assert rows(run.data_dir, listed) == [(wrong, len(ranks[place]) - wrong)]


def test_the_incident_stays_open_and_counts_what_was_caught(shielded):
    run, ranks = shielded
    [(incident, story)] = rows(
        run.data_dir, "SELECT id, story FROM incidents WHERE tool = 'decorator' AND resolved_at IS NULL"
    )
    assert "shielded: 3 repaired, 0 blocked" in story
    metrics = httpx.get(f"{run.web_url}/metrics", trust_env=False).text
    assert 'toolpulse_shield_repaired_total{environment="default",tool="decorator"} 3.0' in metrics
    assert 'toolpulse_shield_up{environment="default",tool="decorator"} 1.0' in metrics
    listed = json.loads(toolpulse("affected", incident, "--json", "--data-dir", run.data_dir).stdout)
    assert [call["session"] for call in listed["calls"]] == [
        str(n + 1) for n in range(len(ranks["decorator"]))
    ]


def test_each_trace_is_linked(shielded):
    run, _ = shielded
    [(incident,)] = rows(run.data_dir, "SELECT DISTINCT incident_id FROM affected_calls WHERE tool = 'run'")
    table = toolpulse(
        "affected", incident, "--csv", "--data-dir", run.data_dir, "--config", run.config
    ).stdout
    assert f"https://traces.example/{2:032x}" in table


def test_a_restart_of_the_monitor_drops_no_rule(shielded):
    run, _ = shielded
    rules = json.loads(book.read(run.data_dir))["rules"]
    run.stop()
    assert json.loads(book.read(run.data_dir))["rules"] == rules
    book.write(run.data_dir, b"")
    with Run(run.config.parent, config=CONFIG):
        assert json.loads(wait_for(lambda: book.read(run.data_dir)))["rules"] == rules
