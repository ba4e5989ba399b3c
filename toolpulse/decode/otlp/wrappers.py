"""Takes a tool's own arguments and answer out of what LangChain and OpenLLMetry wrap them in."""

from collections.abc import Set
from typing import Any, Final

from toolpulse.decode.content.bodies import Body, read_text
from toolpulse.decode.mcp.messages import part
from toolpulse.decode.mcp.results import Answer, content_error, read_content, texts_in

# OpenLLMetry records all that LangChain passes to its callbacks.
_START_KEYS: Final = frozenset({"input_str", "inputs", "kwargs"})
_END_KEYS: Final = frozenset({"output", "kwargs"})


def are_callback_fields(request: Set[str], response: Set[str]) -> bool:
    return request >= _START_KEYS and response == _END_KEYS


def own_arguments(body: Body) -> Body:
    value = body.value
    if not isinstance(value, dict) or not value.keys() >= _START_KEYS:
        return body
    return Body(value["input_str"] if value["inputs"] is None else value["inputs"])


def own_answer(body: Body) -> Answer:
    value = body.value
    if not isinstance(value, dict):
        return Answer(body)
    if value.keys() == _END_KEYS and isinstance(value["kwargs"], dict):
        return _callback_output(value["output"])
    message = value.get("data", value) if value.get("type") == "tool" else None
    if isinstance(message, dict) and {"content", "tool_call_id"} <= message.keys():
        return _message(message, reads_parts=False)
    return Answer(body)


def _callback_output(output: Any) -> Answer:
    """A tool message if a model made the call, perhaps within a LangGraph command, or else the result."""
    in_command = part(output, "update").get("messages") if "goto" in part(output) else None
    for each in in_command if isinstance(in_command, list) else [output]:
        if "lc" in part(each) and "tool_call_id" in part(each, "kwargs"):
            return _message(each["kwargs"], reads_parts=True)
    return Answer(read_text(output) if isinstance(output, str) else Body(output))


def _message(message: dict[str, Any], reads_parts: bool) -> Answer:
    content = message.get("content", "")
    error = content_error(content) if message.get("status") == "error" else None
    is_text = isinstance(content, str) or (reads_parts and texts_in(content))
    return Answer(read_content(content) if is_text else Body(content), error)
