"""The official MCP client and server, on each transport, from a type change to a page."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.paging import BROKEN_CALLS, baseline, clean_environment, finding_of, replay, running
from tests.support.programs import AGENT_PYTHON, ROOT, missing

AGENTS = ROOT / "tests/support/agents"
# The server's transport and the client's mode. "legacy" shakes hands, and "auto" finds 2026-07-28.
OVER_HTTP = [("stream", "legacy"), ("json", "legacy"), ("stream", "auto"), ("sse", "legacy")]
STDIO_MODES = ["legacy", "auto"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not AGENT_PYTHON.exists():
        missing("the agent SDKs")
    return tmp_path_factory.mktemp("mcp")


@pytest.fixture(scope="module")
def hosts(folder):
    with ExitStack() as stack:
        servers = {}
        for case in OVER_HTTP:
            command = [AGENT_PYTHON, AGENTS / "mcp_server.py", case[0], folder / "-".join(case)]
            servers[case] = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(servers[case].kill)
        yield {case: f"127.0.0.1:{int(server.stdout.readline())}" for case, server in servers.items()}


@pytest.fixture(scope="module")
def toolpulse(folder, hosts):
    tools = [f"{server}/search" for server in (*hosts.values(), *STDIO_MODES)]
    replay(folder / "data", *(baseline(tool, lambda n: {"results": [{"rank": 1}]}) for tool in tools))
    with running(folder / "data") as toolpulse:
        yield toolpulse


def run_client(mode, flag, *target, **variables):
    command = [AGENT_PYTHON, AGENTS / "mcp_client.py", mode, flag, str(BROKEN_CALLS), *target]
    ranks = subprocess.run(
        command, env=clean_environment(**variables), stdout=subprocess.PIPE, check=True
    ).stdout
    assert json.loads(ranks) == [1, *["1"] * BROKEN_CALLS]


def assert_paged(toolpulse, server, source):
    incident = toolpulse.wait_for_page(f"{server}/search")
    assert [each["kind"] for each in incident["findings"] if each["severity"] == "page"] == ["type"]
    assert finding_of(incident, "type")["field"] == "results[*].rank"
    rows = toolpulse.sql(
        "SELECT tool, count(error) AS errors FROM calls "
        f"WHERE source = '{source}' AND tool LIKE '{server}/%' GROUP BY tool"
    )
    errors = {row["tool"].rpartition("/")[2]: row["errors"] for row in rows}
    assert errors == {"search": 0, "ports": 0, "forecast": 1}


@pytest.mark.parametrize(("transport", "mode"), OVER_HTTP)
def test_a_type_change_over_http_pages(toolpulse, folder, hosts, transport, mode):
    host = hosts[transport, mode]
    url = f"http://{host}/{'sse' if transport == 'sse' else 'mcp'}"
    run_client(mode, folder / f"{transport}-{mode}", url, HTTP_PROXY=toolpulse.proxy_url)
    assert_paged(toolpulse, host, "mcp")


@pytest.mark.parametrize("mode", STDIO_MODES)
def test_a_type_change_over_stdio_pages(toolpulse, folder, mode):
    wrapper = [AGENT_PYTHON.with_name("toolpulse"), "mcp", "--data-dir", toolpulse.data_dir, "--name", mode]
    run_client(
        mode, folder / mode, *wrapper, "--", AGENT_PYTHON, AGENTS / "mcp_server.py", "stdio", folder / mode
    )
    assert_paged(toolpulse, mode, "mcp_stdio")
