"""Against a server on the official SDK."""

import json
import subprocess
import sys

import pytest

from tests.support.probing import run_probe
from tests.support.processes import is_running
from tests.support.programs import AGENT_PYTHON, ROOT, missing
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for
from toolpulse.probes.targets import mcp

RANKS = {
    "properties": {"results": {"items": {"properties": {"rank": {"type": "number"}}}}},
    "required": ["results"],
}


def server_command(transport, flag):
    if not AGENT_PYTHON.exists():
        missing("the agent SDKs")
    return [str(AGENT_PYTHON), str(ROOT / "tests/support/agents/mcp_server.py"), transport, str(flag)]


def call(folder, target, tool="tides/search", query="Brest", **shared):
    probe = {"name": "p", "arguments": {"query": query}, "expect": {"schema": RANKS}}
    return run_probe(folder, {"tool": tool, "mcp": target, "probes": [probe]} | shared)


@pytest.mark.parametrize("transport", ["stream", "json"])
def test_over_http(tmp_path, transport, monkeypatch):
    with subprocess.Popen(server_command(transport, tmp_path / "broken"), stdout=subprocess.PIPE) as server:
        try:
            target = {"url": f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"}
            assert call(tmp_path, target).attempts == ["passed"]
            assert call(tmp_path, target, "forecast").summary.startswith("the tool gave an error")
            assert call(tmp_path, target, "gone").outcome == "failed"
            (tmp_path / "broken").touch()
            changed = "`results[*].rank` is not of the type number"
            assert changed in call(tmp_path, target).summary

            send = mcp.HttpClient.send

            async def refuse_handshakes(client, method, url, headers, body=None, *more):
                if body["method"] == "initialize":
                    raise mcp.NoAnswerError("failed", "HTTP 400", status=400)
                return await send(client, method, url, headers, body, *more)

            monkeypatch.setattr(mcp.HttpClient, "send", refuse_handshakes)
            for query in ("Brest", " Tromsø", "=?base64?QQ==?="):  # the server wants it in a header too
                assert changed in call(tmp_path, target, query=query).summary
        finally:
            server.kill()


def test_over_stdio(tmp_path):
    run = call(tmp_path, {"command": server_command("stdio", tmp_path / "broken")}, timeout="2m")
    assert (run.attempts, json.loads(run.answer)) == (["passed"], {"results": [{"rank": 1}]})


def test_what_is_no_mcp_server_is_an_error(tmp_path):
    with Upstream() as server:
        assert call(tmp_path, {"url": server.url}).summary == "the server gave no MCP reply to initialize"
    assert call(tmp_path, {"command": ["./gone"]}).summary == "cannot start ./gone: No such file or directory"
    assert call(tmp_path, {"command": [sys.executable, "-Sc", "input()"]}).outcome == "error"


def test_a_silent_server_is_ended_and_gets_none_of_our_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("OURS", "plum")
    script = 'echo "$$ $OURS$GIVEN" >> seen; exec sleep 60'
    assert (
        call(tmp_path, {"command": ["sh", "-c", script], "env": {"GIVEN": "pear"}}, timeout="200ms").outcome
        == "timeout"
    )
    for pid, variables in map(str.split, (tmp_path / "probes/seen").read_text().splitlines()):
        assert variables == "pear"
        wait_for(lambda pid=pid: not is_running(pid))
