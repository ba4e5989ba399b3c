"""A second vendor: an MCP server over stdio whose one tool answers in text, and can change its layout.

The demo runs it as `toolpulse mcp -- python -m toolpulse.demo.notes [--broken]`.
"""

import json
import random
import sys
from typing import Any, Final

SERVER: Final = "demo_notes"
NAME: Final = "search_notes"
TOOL: Final = f"{SERVER}/{NAME}"

_AUTHORS: Final = ("energy team", "policy team", "field office", "archive")
_REMARKS: Final = ("The figures need a second source", "Costs fell again this year", "The pilot was extended")


def search_notes(query: str, *, broken: bool = False) -> str:
    dice, label = random.Random(query), "Author" if broken else "From"
    return "\n\n".join(
        f"Note: {query}, part {number}\n{label}: {dice.choice(_AUTHORS)}\n"
        f"Text: {'. '.join(dice.choices(_REMARKS, k=dice.randint(1, 4)))}."
        for number in range(1, dice.randint(3, 6))
    )


def conversation(queries: list[str]) -> str:
    """What a client sends in one session."""
    client = {"name": "researcher", "version": "1"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    requests: list[tuple[str, object]] = [("initialize", hello), ("tools/list", {})]
    requests += [("tools/call", {"name": NAME, "arguments": {"query": query}}) for query in queries]
    messages = [
        {"id": number, "method": method, "params": params} for number, (method, params) in enumerate(requests)
    ]
    messages.insert(1, {"method": "notifications/initialized"})
    return "".join(json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in messages)


def _result(method: str, params: dict[str, Any], broken: bool) -> dict[str, Any]:
    if method == "initialize":
        about = {"serverInfo": {"name": SERVER, "version": "1.0"}, "capabilities": {"tools": {}}}
        return {"protocolVersion": params["protocolVersion"], **about}
    if method == "tools/list":
        schema = {"type": "object", "properties": {"query": {"type": "string"}}}
        return {"tools": [{"name": NAME, "inputSchema": schema, "annotations": {"readOnlyHint": True}}]}
    text = search_notes(params["arguments"]["query"], broken=broken)
    return {"content": [{"type": "text", "text": text}]}


def main(broken: bool) -> None:
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            result = _result(message["method"], message["params"], broken)
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)


if __name__ == "__main__":
    main("--broken" in sys.argv)
