"""What is sent, what comes back, and what has changed. A snapshot file holds the first two."""

from typing import Any, Final, Literal, NamedTuple

import msgspec
from msgspec import UNSET

from toolpulse.calls import Severity, Side
from toolpulse.decode.mcp.messages import Message
from toolpulse.redact import excerpt

SAFE_METHODS: Final = ("GET", "HEAD", "OPTIONS")
LONGEST_QUOTE: Final = 100
BREAK: Final = "page"  # the monitor's word for it, so that the user's rules for tools apply here too


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """One call, for either side. It has a `method` if it is plain HTTP."""

    tool: str
    arguments: Any = None  # of an MCP tool, or an HTTP body
    method: str | None = None
    path: str = ""  # with its query, below the side's own address
    headers: dict[str, str] = {}

    def __str__(self) -> str:
        sent = "" if self.arguments is None else msgspec.json.encode(self.arguments).decode()
        return f"{self.method} {self.path} {sent}".strip() if self.method else f"{self.tool} {sent}"


class Answer(msgspec.Struct, frozen=True, omit_defaults=True):
    body: Any = UNSET  # of HTTP, or what an MCP result's text holds
    structured: Any = UNSET  # its structuredContent
    parts: tuple[str, ...] = ()  # the types of its content that is no text
    status: int | None = None
    media_type: str | None = None
    redirect: str | None = None
    error: str | None = None
    unanswered: bool = False  # the error is the transport's
    unread: str | None = None  # why the body could not be read

    @property
    def failed(self) -> bool:
        return self.error is not None or (self.status or 0) >= 400


class Asked(msgspec.Struct, omit_defaults=True):
    request: Request
    answers: list[Answer]
    redacted: bool = False  # the request that was sent had secrets, so this one would not do in its place


class Snapshot(msgspec.Struct, omit_defaults=True):
    toolpulse_snapshot: Literal[1]
    name: str  # the server's part of each tool's name, or the host
    version: str | None = None
    base_path: str = ""
    tools: list[Message] | None = None  # None for plain HTTP
    calls: list[Asked] = []


class Change(NamedTuple):
    kind: str
    severity: Severity
    summary: str
    field: str | None = None
    before: str = ""
    after: str = ""
    side: Side = "response"


def quoted(value: Any, longest: int = LONGEST_QUOTE) -> str:
    """A value for a summary, in which backticks mark what the server said."""
    text = value if type(value) is str else msgspec.json.encode(value).decode()
    return "`{}`".format(" ".join(excerpt(text, longest).replace("`", "'").split()) or '""')
