"""OpenAI Chat Completions."""

from collections.abc import Iterator

from toolpulse.decode.mcp.messages import Message, part
from toolpulse.decode.models.steps import Api, Result, Step, Turn, Use, objects, text


class ChatCompletions(Api):
    def history(self, request: Message) -> Iterator[Step]:
        for message in objects(request.get("messages")):
            role, name = message.get("role"), text(message.get("name"))
            if role == "assistant":
                yield Turn()
                yield from _uses(message)
            elif role in ("tool", "function"):  # the latter is the older form, which has no ids
                yield Result(text(message.get("tool_call_id")), message.get("content"), tool=name or None)

    def output(self, response: Message) -> Iterator[Step]:
        for choice in objects(response.get("choices")):
            yield from _uses(part(choice, "message"))

    def gather(self, parts: dict[str, Message], event: Message) -> bool:
        found = False
        for choice in objects(event.get("choices")):
            for piece in objects(part(choice, "delta").get("tool_calls")):
                found = True
                # Some compatible servers send whole calls, without an index.
                key = f"{choice.get('index')}/{piece.get('index', piece.get('id'))}"
                call = parts.setdefault(key, {"id": "", "name": "", "pieces": []})
                body = part(piece, "function") or part(piece, "custom")
                call["id"] = call["id"] or text(piece.get("id"))
                call["name"] = call["name"] or text(body.get("name"))
                call["pieces"].append(text(body.get("arguments", body.get("input"))))
        return found

    def assemble(self, parts: dict[str, Message]) -> Message:
        calls = [
            {"id": call["id"], "function": {"name": call["name"], "arguments": "".join(call["pieces"])}}
            for call in parts.values()
        ]
        return {"choices": [{"message": {"tool_calls": calls}}]}


def _uses(message: Message) -> Iterator[Use]:
    for call in objects(message.get("tool_calls")) or [{"function": message.get("function_call")}]:
        if body := part(call, "function") or part(call, "custom"):
            yield Use(text(call.get("id")), text(body.get("name")), body.get("arguments", body.get("input")))
