"""What a target gives back."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class ToolCall(NamedTuple):
    tool: str
    arguments: Any = None


class Reply(NamedTuple):
    answer: Any
    calls: list[ToolCall] | None = None  # where the probe itself played the tools


def with_headers(own: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """The file's headers win, whatever their case."""
    return {name.lower(): value for headers in (own, given) for name, value in headers.items()}
