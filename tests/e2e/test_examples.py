"""The examples, with the real frameworks."""

import json
import subprocess

import pytest

from tests.support.paging import clean_environment
from tests.support.programs import AGENT_PYTHON, ROOT, missing
from tests.support.spooled import Spooled
from tests.support.upstream import Upstream


@pytest.fixture
def run_example(tmp_path):
    if not AGENT_PYTHON.exists():
        missing("the agent SDKs")

    def run(name, **variables):
        environment = clean_environment(TOOLPULSE_DATA_DIR=str(tmp_path), **variables)
        command = [AGENT_PYTHON, ROOT / "examples" / name, "tides"]
        return subprocess.check_output(command, env=environment, text=True), Spooled(tmp_path).calls()

    return run


def test_langchain(run_example):
    printed, [call] = run_example("langchain_agent.py", LANGSMITH_TRACING="false")
    assert 'tool: [{"title": "All about: tides", "rank": 1}]' in printed
    assert (call.tool, call.agent, call.request, call.breaches) == (
        "search",
        "researcher",
        {"query": "tides"},
        (),
    )
    assert call.response == [{"title": "All about: tides", "rank": 1}]


def test_openai_agents(run_example):
    script = [
        ("find_order", {"order_id": 17}),
        ("refund", {"order_id": 17, "amount": 80}),
        ("refund", {"order_id": 17, "amount": 50}),
        ("refund", {"order_id": 17, "amount": 30}),
    ]

    def respond(call):
        turn = len(model.calls)
        name, arguments = script[turn - 1]
        item = {
            "type": "function_call",
            "call_id": f"call_{turn}",
            "name": name,
            "arguments": json.dumps(arguments),
        }
        call.reply({"id": f"resp_{turn}", "object": "response", "status": "completed", "output": [item]})

    with Upstream({"/v1/responses": respond}) as model:
        printed, calls = run_example(
            "openai_agents_agent.py",
            OPENAI_BASE_URL=f"{model.url}/v1",
            OPENAI_API_KEY="unused",
            OPENAI_AGENTS_DISABLE_TRACING="1",
        )
    assert printed == "Stopped: too many tool calls\n"
    offered = json.loads(model.calls[0].body)["tools"][0]
    assert (offered["description"], [*offered["parameters"]["properties"]]) == (
        "Look up an order.",
        ["order_id"],
    )
    assert [(call.tool, call.agent, call.request, call.response) for call in calls] == [
        ("find_order", "support", {"order_id": 17}, {"id": 17, "total": 80.0}),
        ("refund", "support", {"order_id": 17, "amount": 50.0}, "Refunded 50.00 of order 17."),
    ]
