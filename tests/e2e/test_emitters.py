"""Spans from the real instrumentation of agent frameworks."""

import subprocess

import pytest

from tests.support import npm
from tests.support.histories import settings
from tests.support.paging import clean_environment
from tests.support.programs import AGENT_PYTHON, ROOT, missing, require
from tests.support.spooled import Spooled
from tests.support.web import served
from toolpulse.calls import Call
from toolpulse.monitor.monitor import open_monitor
from toolpulse.store.sqlite import incidents, tools

AGENTS = ROOT / "tests/support/agents"
AI_SDK = (
    "ai@6.0.343",
    "zod@4.6.7",
    "@opentelemetry/api@1.10.0",
    "@opentelemetry/exporter-trace-otlp-http@0.302.0",
    "@opentelemetry/sdk-trace@3.1.2",
)


def openllmetry():
    if not list(AGENT_PYTHON.parents[1].glob("lib/*/site-packages/opentelemetry/instrumentation/langchain")):
        missing("OpenLLMetry among the agent SDKs")
    return {"args": [AGENT_PYTHON, AGENTS / "openllmetry_agent.py"]}


def ai_sdk():
    script = (AGENTS / "ai_sdk_agent.mjs").read_bytes()
    return {"args": [require("node"), "--input-type=module"], "input": script, "cwd": npm.installed(*AI_SDK)}


@pytest.mark.parametrize("agent", [openllmetry, ai_sdk])
def test_a_span_gives_the_tools_own_arguments_and_answer(tmp_path, agent):
    spooled = Spooled(tmp_path)
    with served(spooled.settings) as client:
        address = str(client.base_url.join("/v1/traces"))
        subprocess.run(
            **agent(), env=clean_environment(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=address), check=True
        )
    calls = {call.tool: call for call in spooled.calls() if call.request == {"query": "Brest"}}
    assert calls["search"].response == {"results": [{"title": "Brest", "rank": 1}]}
    assert calls["describe"].response == "High water at Brest"
    assert calls["forecast"].error.endswith("no forecast")
    assert {call.session for call in calls.values()} == {"s-1"}
    assert not spooled.losses()
    assert "private" not in repr(spooled.records())
    direct = [call.response for call in spooled.calls() if call.request == {"query": "Cork"}]
    assert direct == [{"results": [{"title": "Cork", "rank": 1}]}] * (agent is openllmetry)


def test_a_tool_whose_wrapper_was_learned_learns_afresh_without_a_page(tmp_path):
    def watch(numbers, wrapped):
        with open_monitor(settings(data_dir=tmp_path), sends=False) as monitor:
            calls = []
            for n in numbers:
                request, response = {"query": f"q{n}"}, {"rank": n}
                if wrapped:
                    request = {"input_str": str(request), "inputs": request, "kwargs": {}}
                    response = {"output": {"kwargs": {"content": str(response)}}, "kwargs": {"name": "t"}}
                bodies = {"request": request, "response": response}
                calls.append(Call(id=str(n), source="otlp", time=1.78e9 + 600 * n, tool="t", **bodies))
            monitor.ingest(calls)
            monitor.commit()
            return tools.load_all(monitor.store.db)[0], incidents.load_all(monitor.store.db)

    assert watch(range(300), wrapped=True)[0].state == "watching"
    status, found = watch(range(300, 340), wrapped=False)
    assert (status.calls, found) == (340, [])
