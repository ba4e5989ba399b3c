"""An OpenAI-compatible endpoint. If the probe offers tools, it plays them until the model answers."""

from typing import Any, Final

import httpx

from toolpulse.decode.content.bodies import read_text
from toolpulse.decode.mcp.results import texts_in
from toolpulse.probes.definitions.model import PretendTool
from toolpulse.probes.definitions.probe import Probe
from toolpulse.probes.targets.client import HttpClient, NoAnswerError
from toolpulse.probes.targets.reply import Reply, ToolCall, with_headers
from toolpulse.probes.values import as_text, value_at

MAX_TURNS: Final = 8
PATH: Final = "/chat/completions"


def endpoint(base: str, path: str) -> str:
    """People give the API's base or the whole address, and Azure's has a query."""
    url = httpx.URL(base)
    return str(url.copy_with(path=url.path.rstrip("/").removesuffix(path) + path))


def text_of(content: Any) -> str:
    return content if isinstance(content, str) else "".join(texts_in(content))


async def ask(probe: Probe, client: HttpClient, traceparent: str) -> Reply:
    spec, target = probe.definition, probe.definition.openai
    assert target
    key = {"authorization": f"Bearer {target.api_key}"} if target.api_key else {}
    headers = with_headers({"traceparent": traceparent} | key, target.headers)
    messages: list[Any] = [{"role": "system", "content": target.system}] if target.system else []
    messages.append({"role": "user", "content": spec.ask})
    request = target.options | {"model": target.model, "messages": messages, "stream": False}
    if spec.tools:
        request["tools"] = [_declared(name, tool) for name, tool in spec.tools.items()]
    calls: list[ToolCall] = []
    for _ in range(MAX_TURNS):
        received = await client.send("POST", endpoint(target.url, PATH), headers, request)
        message = value_at(received.body, "choices[0].message")
        if not isinstance(message, dict):
            raise NoAnswerError("error", f"the response is no chat completion: {as_text(received.body)}")
        wanted = message.get("tool_calls")
        if not spec.tools or not wanted or not isinstance(wanted, list):
            return Reply(text_of(message.get("content")), calls if spec.tools else None)
        messages.append(message)
        for each in wanted:
            call = _read_call(each)
            result = _play(call, spec.tools.get(call.tool), calls)
            messages.append({"role": "tool", "tool_call_id": each.get("id"), "content": as_text(result)})
            calls.append(call)
    raise NoAnswerError("failed", f"it was still calling tools after {MAX_TURNS} turns")


def _declared(name: str, tool: PretendTool) -> dict[str, Any]:
    properties = {parameter: {"type": kind} for parameter, kind in tool.parameters.items()}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def _read_call(call: Any) -> ToolCall:
    name, arguments = value_at(call, "function.name"), value_at(call, "function.arguments")
    if not isinstance(name, str):
        raise NoAnswerError("failed", "it made a tool call without a name")
    arguments = read_text(arguments or "{}").value if isinstance(arguments, str) else arguments
    if not isinstance(arguments, dict):
        raise NoAnswerError("failed", f"it called `{name}` with arguments that are no JSON object")
    return ToolCall(name, arguments)


def _play(call: ToolCall, tool: PretendTool | None, earlier: list[ToolCall]) -> Any:
    if tool is None:
        return {"error": f"There is no tool named {call.tool}."}
    if missing := [name for name in tool.parameters if name not in call.arguments]:
        return {"error": f"Missing arguments: {', '.join(missing)}."}
    if tool.fails_first and all(other.tool != call.tool for other in earlier):
        return {"error": tool.fails_first}
    return tool.returns
