"""The addresses at which capture finds a tool, worked out from its name as the decoders gave it.

A route must not take in another tool's calls, since a healthy answer of that tool might look broken.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Final
from urllib.parse import urlsplit

from toolpulse.calls import Call
from toolpulse.config.decode import ToolRule
from toolpulse.decode.naming.namer import path_pattern
from toolpulse.shield.rules import Kind, Route

_REST = re.compile(r"([A-Z-]+) ([^/ ]+)(/\S*)")
_ENDPOINT = re.compile(r"[^/ ]+(?:/\S*)?")
_VARIABLE = re.compile(r"\{\w+\}")
_TRANSPORT: Final = "(?:/(?:mcp|sse|messages?))*"
_ANY: Final = "[^/]+"
_NUMBERED: Final = "(?=[^/]*[0-9])[^/]+"


def routes_of(
    tool: str, naming: Sequence[ToolRule], others: Iterable[str], has_numbered_ids: bool
) -> list[Route]:
    """`others` are the names of all tools. Where all ids have had a digit, a word is not taken for one."""
    server, endpoint = tool.rpartition("/")[0], tool.rpartition(" ")[0]
    names: dict[Kind, str] = {"rest": tool, "mcp": server, "operation": endpoint}
    routes = []
    for position, rule in enumerate(naming):
        for kind, name in names.items():
            if pattern := _by_rule(rule, name):
                routes.append(_route(kind, pattern, rule.query, _rivals(naming[:position], rule.query)))
    if routes:
        return routes
    rivals = _rivals(naming, {})
    if _REST.fullmatch(tool):
        pattern = _template(tool, _NUMBERED if has_numbered_ids else _ANY)
        broad = re.compile(_template(tool, _ANY))
        narrower = (name for name in others if name != tool and broad.fullmatch(name.rstrip("/")))
        return [_route("rest", pattern, {}, rivals + [_template(name, _ANY) for name in sorted(narrower)])]
    if _ENDPOINT.fullmatch(endpoint):
        return [_route("operation", f"[A-Z]+ {_template(endpoint, _ANY)}", {}, rivals)]
    if _ENDPOINT.fullmatch(server):
        return [_route("mcp", f"[A-Z]+ {_template(server, _ANY)}{_TRANSPORT}", {}, rivals)]
    return []


def has_only_numbered_ids(call: Call) -> bool:
    named = _REST.fullmatch(call.tool)
    if not named or not call.url:
        return True
    pairs = zip(named[3].split("/"), urlsplit(call.url).path.split("/"), strict=False)
    return all(re.search("[0-9]", segment) for name, segment in pairs if _VARIABLE.search(name))


def _route(kind: Kind, pattern: str, query: dict[str, str], rivals: list[str]) -> Route:
    return {"kind": kind, "address": "".join(f"(?!{each}\\Z)" for each in rivals) + pattern, "query": query}


def _template(name: str, variable: str) -> str:
    return variable.join(map(re.escape, _VARIABLE.split(name.rstrip("/"))))


def _by_rule(rule: ToolRule, name: str) -> str | None:
    """The pattern of the requests that this rule gives that name."""
    if rule.name:
        return _pattern(rule) if rule.name == name else None
    query = "&".join(f"{key}={value}" for key, value in rule.query.items())
    start = name.removesuffix(f"{rule.path}{'?' if query else ''}{query}")
    is_its_name = start != name and re.fullmatch(r"[A-Z-]+ [^/ ]+", start)
    return f"(?={re.escape(start)}(?:/|\\Z)){_pattern(rule)}" if is_its_name else None


def _pattern(rule: ToolRule) -> str:
    host = re.escape(rule.host.lower()).replace(r"\*", "[^/]*").replace(r"\?", "[^/]")
    method = re.escape(rule.method.upper()) if rule.method else "[A-Z-]+"
    return f"{method} {host}(?::[0-9]+)?{path_pattern(rule.path).pattern}"


def _rivals(earlier: Sequence[ToolRule], query: dict[str, str]) -> list[str]:
    """The patterns of the rules that could take such a request first."""
    return [_pattern(rule) for rule in earlier if all(query.get(k, v) == v for k, v in rule.query.items())]
