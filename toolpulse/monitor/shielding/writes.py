"""Whether a call only reads. An agent repeats a call that failed, so no other call's answer is blocked."""

import re
from typing import Final

from toolpulse.calls import Call
from toolpulse.shield.http import SAFE_METHODS

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W_][^\W_A-Z]*")
_READS: Final = frozenset(
    {"get", "search", "find", "list", "lookup", "read", "fetch", "retrieve", "describe"}
)
_MAY_WRITE: Final = frozenset(
    {"and", "or", "then", "next", "new", "create", "add", "insert", "append", "update", "set", "put", "post"}
    | {"write", "save", "edit", "replace", "delete", "remove", "clear", "send", "mark", "move", "run", "lock"}
)


def function_only_reads(name: str) -> bool:
    """A function declares nothing but its name: `web_search` and `get_user`, but not `get_or_create`."""
    words = [word.lower() for word in _WORD.findall(name)]
    reads = not _READS.isdisjoint(words[:1]) or words[-1:] in (["search"], ["lookup"])
    return reads and _MAY_WRITE.isdisjoint(words)


def may_be_blocked(call: Call) -> bool:
    """What capture is likely to decide. It alone sees whether a GraphQL operation is a query."""
    if call.source.startswith("mcp"):
        return call.read_only
    if call.method is None:
        return function_only_reads(call.tool)
    return call.method in SAFE_METHODS or "graphql" in (call.url or "").lower()
