"""OpenAI Responses."""

from collections.abc import Iterator
from typing import Any, Final

from toolpulse.decode.mcp.messages import Message, part
from toolpulse.decode.mcp.results import content_error
from toolpulse.decode.models.steps import Api, Result, Step, Turn, Use, objects, qualified, text

_CALLS: Final = ("function_call", "custom_tool_call")
_OUTPUTS: Final = ("function_call_output", "custom_tool_call_output")
_HOSTED: Final = "mcp_call"


class Responses(Api):
    def history(self, request: Message) -> Iterator[Step]:
        return _steps(request.get("input"))

    def output(self, response: Message) -> Iterator[Step]:
        return _steps(response.get("output"))

    def gather(self, parts: dict[str, Message], event: Message) -> bool:
        """Each item is sent whole once it is done, so its deltas add nothing."""
        done = event.get("type") == "response.output_item.done"
        items = [part(event, "item")] if done else objects(part(event, "response").get("output"))
        calls = [item for item in items if item.get("type") in (*_CALLS, _HOSTED)]
        parts.update((str(call.get("call_id") or call.get("id")), call) for call in calls)
        return bool(calls)

    def assemble(self, parts: dict[str, Message]) -> Message:
        return {"output": list(parts.values())}


def _steps(items: Any) -> Iterator[Step]:
    for item in objects(items):
        kind, tool = item.get("type"), qualified(item.get("namespace"), item.get("name"))
        if kind in _CALLS:
            yield Turn()
            yield Use(text(item.get("call_id")), tool, item.get("arguments", item.get("input")))
        elif kind in _OUTPUTS:
            yield Result(text(item.get("call_id")), item.get("output"), tool=tool or None)
        elif kind == _HOSTED:
            yield from _hosted(item)
        elif item.get("role") == "assistant":
            yield Turn()


def _hosted(item: Message) -> Iterator[Step]:
    error: Any = item.get("error") or (item.get("status") == "failed" or None)
    if "content" in part(error):
        error = content_error(error["content"])
    if error or item.get("output") is not None:
        yield Use(
            text(item.get("id")), qualified(item.get("server_label"), item.get("name")), item.get("arguments")
        )
        yield Result(text(item.get("id")), item.get("output"), error)
