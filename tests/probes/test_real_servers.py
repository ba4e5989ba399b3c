"""Probes of `openai`, `mcp` and `judge`, against llama.cpp's server and one on the official MCP SDK."""

import asyncio
import json
import subprocess
import time
from contextlib import closing

import pytest

from tests.support.llama import CONTEXT_TOKENS, KEY, llama_server
from tests.support.markup import page_of, table, text
from tests.support.probing import QUESTION, filed, run_probe, settings_in, write
from tests.support.programs import AGENT_PYTHON, ROOT, missing
from tests.support.web import served
from toolpulse.calls import HOUR
from toolpulse.probes.scheduler import Scheduler
from toolpulse.store.state import connect

GUESS, LOOKED_UP = "It is $1,296,000.", "It is $1,200,000."
RULES = {
    "customer 4421": GUESS,
    "Finds a customer": '<call>{"name": "crm_lookup", "arguments": {"id": "4421"}}</call>',
    "1200000": LOOKED_UP,
    '"expectation":': json.dumps({"reason": "The rank is in quotes.", "verdict": "fail"}),
    r"\"rank\": 1": json.dumps({"reason": "The rank is a number.", "verdict": "pass"}),
}
TOOLS = {
    "crm_lookup": {"description": "Finds a customer.", "parameters": {"id": "string"}, "returns": 1200000}
}
ARR = {"number": {"about": "1.2M", "within": "5%"}}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama"), RULES) as url:
        yield url


def model_file(url, key=KEY, **probe):
    target = {"url": url, "model": "scripted", "api_key": key}
    return {
        "agent": "model",
        "openai": target,
        "probes": [{"name": "arr", "ask": QUESTION, "expect": ARR} | probe],
    }


def test_a_model_is_asked_and_its_tool_calls_are_played(tmp_path, llama):
    alone = run_probe(tmp_path, model_file(llama))
    assert (alone.outcome, alone.answer) == ("failed", GUESS)
    expect = ARR | {"called_with": {"crm_lookup": {"id": "4421"}}}
    helped = run_probe(tmp_path, model_file(llama, tools=TOOLS, expect=expect))
    assert (helped.attempts, helped.tools, helped.answer) == (["passed"], ["crm_lookup"], LOOKED_UP)


def test_the_servers_refusals_are_told_apart(tmp_path, llama):
    locked_out = run_probe(tmp_path, model_file(llama, key="expired-0123456789"))
    assert (locked_out.outcome, locked_out.summary[:8]) == ("error", "HTTP 401")
    too_long = run_probe(tmp_path, model_file(llama, ask="?" * CONTEXT_TOKENS))
    assert (too_long.outcome, too_long.summary[:8]) == ("failed", "HTTP 400")


def test_a_judge_that_is_refused_gives_no_verdict(tmp_path, llama):
    settings = settings_in(tmp_path, judge={"url": llama, "model": "scripted"})
    run = run_probe(tmp_path, model_file(llama, expect={"judge": "It names a sum"}), settings)
    assert run.outcome == "unknown"
    assert "no verdict: HTTP 401" in run.summary


@pytest.fixture(scope="module")
def tides(tmp_path_factory):
    """Its address, and the file that breaks it."""
    if not AGENT_PYTHON.exists():
        missing("the agent SDKs")
    broken = tmp_path_factory.mktemp("tides") / "broken"
    command = [AGENT_PYTHON, ROOT / "tests/support/agents/mcp_server.py", "stream", broken]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/mcp", broken
        finally:
            server.kill()


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_judged_mcp_tool_goes_from_the_schedule_to_an_incident_and_the_dashboard(
    tmp_path, llama, tides, api
):
    (url, broken), judge = tides, {"api": api, "url": llama, "model": "scripted", "api_key": KEY}
    probe = {"name": "ranks", "arguments": {"query": "Brest"}, "expect": {"judge": "Each rank is a number"}}
    write(tmp_path, {"tool": "tides/search", "mcp": {"url": url}, "probes": [probe]})
    settings = settings_in(tmp_path, judge=judge)

    async def run_before_and_after_a_break():
        scheduler = Scheduler(settings, db)
        scheduler.tick(time.time())
        for hours, change in enumerate((lambda: broken.unlink(missing_ok=True), broken.touch), start=1):
            change()
            scheduler.tick(time.time() + hours * HOUR)
            await asyncio.gather(*scheduler.running.values())

    with closing(connect(settings.data_dir)) as db:
        asyncio.run(run_before_and_after_a_break())
    [incident] = filed(settings)
    assert incident.severity == "warning"
    with served(settings) as client:
        runs = client.get("/api/v1/probes/runs", params={"name": incident.tool}).json()["items"]
        assert [run["attempts"] for run in runs] == [["failed", "failed"], ["passed"]]
        assert all(run["judge_input_tokens"] and run["judge_output_tokens"] for run in runs)
        assert table(page_of(client, "/probes"))[0][1] == "failed"
        assert "it says: The rank is in quotes" in text(page_of(client, f"/incidents/{incident.id}"))
