"""The HTTP headers in which MCP, from 2026-07-28, repeats parts of a call for gateways to route by."""

import base64
import re
from collections.abc import Iterator
from typing import Any, Final

from toolpulse.decode.mcp.messages import part

ANNOTATION: Final = "x-mcp-header"

_TOKEN: Final = re.compile(r"[!#$%&'*+.^`|~\w-]+", re.ASCII)
_ENCODED: Final = re.compile(r"=\?base64\?.*\?=")


def header_value(text: str) -> str:
    is_plain = text.isascii() and text.isprintable() and text == text.strip() and not _ENCODED.fullmatch(text)
    return text if is_plain else f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def argument_headers(schema: Any, arguments: Any) -> Iterator[tuple[str, str]]:
    """An `Mcp-Param-*` header for each argument that the tool's `inputSchema` marks."""
    for name, value in part(arguments).items():
        rule = part(schema, "properties", name)
        if isinstance(value, dict):
            yield from argument_headers(rule, value)
        elif isinstance(value, str | int | float) and _TOKEN.fullmatch(str(rule.get(ANNOTATION, ""))):
            text = str(value).lower() if isinstance(value, bool) else str(value)
            yield f"mcp-param-{rule[ANNOTATION]}".lower(), header_value(text)
