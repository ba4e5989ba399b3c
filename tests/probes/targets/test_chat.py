"""An OpenAI-compatible target, and the smoke set."""

import asyncio
import json

import pytest

from tests.support.probing import completion, in_turn, run_probe, settings_in
from toolpulse.probes.definitions.files import SMOKE_SET
from toolpulse.probes.definitions.loading import load
from toolpulse.probes.runner import Runner

PLANS = {
    "door": ("read_file", {"path": "office.txt"}),
    "paper": ("write_file", {"path": "./todo.txt", "text": "Order more paper"}),
    "A17": ("count_stock", {"item": "A17"}),
}


def model(habit):
    """Like the real API, it refuses a call that has no result."""

    def route(call):
        messages = json.loads(call.body)["messages"]
        wanted = [each["id"] for message in messages for each in message.get("tool_calls", [])]
        if wanted != [message["tool_call_id"] for message in messages if message["role"] == "tool"]:
            return call.reply({"error": "a tool call has no result"}, 400)
        if habit == "guesses":
            return call.reply(completion("Done: 7391, and 582 units."))
        last = messages[-1]["content"]
        if wanted and habit != "loops" and (habit == "gives up" or "error" not in last):
            return call.reply(completion(f"I got {last}"))
        name, arguments = next(plan for word, plan in PLANS.items() if word in messages[1]["content"])
        function = {"name": name, "arguments": json.dumps(arguments)[: -1 if habit == "garbles" else None]}
        return call.reply(completion(tool_calls=[{"id": f"c{len(wanted)}", "function": function}]))

    return route


@pytest.mark.parametrize(
    ("habit", "passed"),
    [
        ("is able", ["read", "write", "recover"]),
        ("gives up", ["read", "write"]),
        ("guesses", []),
        ("garbles", []),
        ("loops", []),
    ],
)
def test_the_smoke_set_tells_what_a_model_can_do(tmp_path, server, habit, passed):
    server.routes["/v1/chat/completions"], settings = model(habit), settings_in(tmp_path)
    probes = load([SMOKE_SET], settings, {"SMOKE_URL": f"{server.url}/v1/", "SMOKE_MODEL": "m"}).checked()

    async def together():
        return await asyncio.gather(*map(Runner(settings).run, probes))

    outcomes = {run.probe.removeprefix("probe:smoke/"): run.outcome for run in asyncio.run(together())}
    assert outcomes == {
        name: "passed" if name in passed else "failed" for name in ("read", "write", "recover")
    }


def test_a_question_goes_with_its_key_prompt_and_options(tmp_path, server):
    target = {"url": server.url + "/v1/chat/completions?v=2", "model": "m", "api_key": "${KEY}"}
    target |= {"system": "Be brief.", "options": {"temperature": 0}}
    content = {
        "agent": "a",
        "openai": target,
        "probes": [{"name": "p", "ask": "Hi", "expect": {"contains": "ok"}}],
    }
    assert run_probe(tmp_path, content, KEY="plum").outcome == "error"  # not a chat completion
    server.default = in_turn(completion([{"type": "text", "text": "ok"}]))
    assert run_probe(tmp_path, content, KEY="plum").outcome == "passed"
    call = server.calls[-1]
    assert (call.path, call.headers["authorization"]) == ("/v1/chat/completions?v=2", "Bearer plum")
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    assert json.loads(call.body) == {"model": "m", "messages": messages, "temperature": 0, "stream": False}
