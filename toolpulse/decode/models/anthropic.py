"""Anthropic Messages."""

from collections.abc import Iterator
from typing import Any

from toolpulse.decode.mcp.messages import Message, part
from toolpulse.decode.models.steps import Api, Result, Step, Turn, Use, objects, qualified, text


class Messages(Api):
    def history(self, request: Message) -> Iterator[Step]:
        for message in objects(request.get("messages")):
            if message.get("role") == "assistant":
                yield Turn()
            yield from self.output(message)

    def output(self, response: Message) -> Iterator[Step]:
        for block in objects(response.get("content")):
            kind = text(block.get("type"))
            if kind.endswith("tool_use"):
                group = block.get("server_name") or block.get("toolset_name")
                yield Use(text(block.get("id")), qualified(group, block.get("name")), block.get("input"))
            elif kind.endswith("tool_result") and block.get("status") != "running":
                yield Result(text(block.get("tool_use_id")), block.get("content"), _error(block))

    def gather(self, parts: dict[str, Message], event: Message) -> bool:
        key, block, delta = str(event.get("index")), part(event, "content_block"), part(event, "delta")
        if text(block.get("type")).endswith(("tool_use", "tool_result")):
            parts[key] = {"block": block, "pieces": []}
            return True
        if key in parts and "partial_json" in delta:
            parts[key]["pieces"].append(text(delta["partial_json"]))
            return True
        return False

    def assemble(self, parts: dict[str, Message]) -> Message:
        blocks = [
            each["block"] | {"input": "".join(each["pieces"]) or each["block"].get("input")}
            for each in parts.values()
        ]
        return {"content": blocks}


def _error(block: Message) -> Any:
    hosted = part(block, "content")
    if text(hosted.get("type")).endswith("_error"):
        return hosted.get("error_code") or "error"
    return block.get("is_error") is True or block.get("status") == "failed" or None
