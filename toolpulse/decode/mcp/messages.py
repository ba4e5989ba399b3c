"""JSON-RPC messages, and who exchanges them."""

import re
from typing import Any

import msgspec

from toolpulse.decode.content.jsontext import parse_json
from toolpulse.decode.context import Context
from toolpulse.decode.digests import digest
from toolpulse.decode.http.operations import as_batch
from toolpulse.decode.labels import CALLER_LABELS, label
from toolpulse.redact.fingerprints import META_KEY
from toolpulse.shield import outcomes

Message = dict[str, Any]

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-([0-9a-f]{16})")


class Peer(msgspec.Struct, kw_only=True):
    """One client's side of its dealings with one server. Fit to save."""

    server: str  # the start of its tools' names
    place: str = ""  # tells apart servers of one name, such as those of two tenants
    session: str = ""  # the protocol's own, if it has one
    source: str
    labels: dict[str, Any]  # for its calls

    def tool(self, name: str) -> str:
        return label(f"{self.server}/{name}") or name

    def environment(self, context: Context) -> str:
        return str(self.labels.get("environment") or context.settings.environment)


def labels_of(meta: dict[str, Any], session: str) -> dict[str, Any]:
    labels = {key: value for key in CALLER_LABELS if (value := label(meta.get(key)))}
    labels |= {META_KEY: meta[META_KEY]} if META_KEY in meta else {}
    return ({"session": session} if session else {}) | labels | {"probe": meta.get("probe") is True}


def messages_in(value: Any) -> list[Message]:
    return [
        each for each in as_batch(value) if isinstance(each, dict) and ("method" in each or is_reply(each))
    ]


def parse_messages(text: str) -> list[Message]:
    try:
        return messages_in(parse_json(text))
    except ValueError:
        return []


def is_reply(message: Message) -> bool:
    # A gateway's `{"error": ...}` is none.
    return ("result" in message or "error" in message) and ("id" in message or "jsonrpc" in message)


def part(value: Any, *keys: str) -> Message:
    """The object below these keys, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def request_key(channel: str, request_id: Any) -> str:
    """Ids repeat, so each counts only within its channel. Some servers echo 7 as "7"."""
    return digest(channel, str(request_id))


def shield_mark(meta: dict[str, Any], message: Message) -> dict[str, str]:
    """What the shield did with a reply, as a label for its call."""
    marks = meta.get(outcomes.META_KEY)
    outcome = marks.get(str(message.get("id"))) if isinstance(marks, dict) else marks
    return {outcomes.META_KEY: outcome} if isinstance(outcome, str) else {}


def trace_of(params: Message) -> dict[str, str]:
    found = _TRACEPARENT.match(str(part(params, "_meta").get("traceparent")))
    return {"trace_id": found[1], "span_id": found[2]} if found else {}
