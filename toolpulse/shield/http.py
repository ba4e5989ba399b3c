"""Finds the rule for an HTTP request, and shields its answer.

It reads bodies as the monitor does, or not at all.
"""

import json
import re
from functools import cached_property
from typing import Any, Final, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from toolpulse.shield import exact, outcomes
from toolpulse.shield.book import Book
from toolpulse.shield.rules import Kind, Rule

HEADER: Final = "X-ToolPulse-Shield"
SAFE_METHODS: Final = ("GET", "HEAD", "OPTIONS", "QUERY")
PROBLEM_TYPE: Final = "application/problem+json"
BLOCKED_STATUS: Final = 502

_DEFAULT_PORTS: Final = {"http": ":80", "https": ":443"}
_READABLE = re.compile(r"|text/.*|application/(?:.*\+)?(?:json|xml|yaml|x-yaml|csv|javascript)")
_CHARSET = re.compile(
    r"""charset=["']?((?:utf|iso|latin|windows|cp|gb|big5|shift|euc|koi8)[\w-]{0,20})""", re.I
)
_GRAPHQL = re.compile(r"\s*(?:\{|(?:query|mutation|subscription|fragment)\b)")
_OPERATION = re.compile(r"\s*(?:query|mutation|subscription)\s+(\w+)")
_CHANGES = re.compile(r"\b(?:mutation|subscription)\b")
_GRAPHQL_MEMBERS: Final = frozenset({"query", "operationName", "variables", "extensions", "id", "documentId"})


class Judged(NamedTuple):
    outcome: str
    body: bytes = b""  # in place of the original, if the outcome is that it was altered


class _Operation(NamedTuple):
    name: str | None
    answer_key: str
    error_key: str
    is_read: bool


class Request:
    def __init__(self, method: str, url: str, named: str | None, environment: str | None, book: Book) -> None:
        """`named` is the name that the request carries for its tool."""
        parts = urlsplit(url)
        host = parts.netloc.lower().removesuffix(_DEFAULT_PORTS.get(parts.scheme, ""))
        address = f"{method} {host}{parts.path.rstrip('/')}"
        self.body = b""
        self._method, self._named, self._path, self._query = method, named, parts.path, parts.query
        self._candidates = [
            (rule, kinds)
            for rule in book.rules(environment)
            if (kinds := _kinds_named(rule, named) if named else rule.kinds_at(address, self.query))
        ]

    @property
    def may_be_covered(self) -> bool:
        return bool(self._candidates)

    @cached_property
    def content(self) -> Any:
        return exact.read(self.body.decode("utf-8-sig", "replace"))

    @property
    def is_mcp(self) -> bool:
        messages = self.content if type(self.content) is list else [self.content]
        return any(type(each) is dict and each.get("method") == "tools/call" for each in messages)

    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self._query, keep_blank_values=True))

    def mcp_rule(self, name: str) -> Rule | None:
        rules = (rule for rule, kinds in self._candidates if "mcp" in kinds)
        return next((rule for rule in rules if rule.tool.rpartition("/")[2] == name), None)

    @cached_property
    def rule(self) -> Rule | None:
        """For any request but MCP's."""
        operation = self._operation
        if type(self.content) is list and any(map(self._operation_in, self.content)):
            return None  # a batch holds the calls of several tools
        for rule, kinds in self._candidates:
            if operation is None:
                is_its_call = "rest" in kinds
            elif self._named:
                is_its_call = rule.tool == self._named
            else:
                is_its_call = "operation" in kinds and rule.tool.rpartition(" ")[2] == operation.name
            if is_its_call:
                return rule
        return None

    def judge(self, content: bytes, content_type: str) -> Judged | None:
        """None for an answer that does not show the break. `content` is not compressed."""
        rule, operation = self.rule, self._operation
        assert rule
        charset = found[1] if (found := _CHARSET.search(content_type)) else "utf-8"
        try:
            text = content.decode(charset).removeprefix("\ufeff")
            whole = exact.read(text, "json" in content_type.partition(";")[0].lower())
        except (LookupError, UnicodeError, RecursionError, exact.AmbiguousError):
            return Judged(outcomes.UNREADABLE)
        key = None
        if operation and type(whole) is dict:
            if whole.get(operation.error_key) or operation.answer_key not in whole:
                return None
            key = operation.answer_key
        is_read = self._method in SAFE_METHODS or bool(operation and operation.is_read)
        may_block = is_read or rule.may_block("operation" if operation else "rest")
        verdict = rule.judge(whole[key] if key else whole, self._arguments, may_block)
        if verdict is None or verdict.outcome not in outcomes.ALTERED:
            return verdict and Judged(verdict.outcome)
        if verdict.outcome == outcomes.BLOCKED:
            return Judged(verdict.outcome, _problem(rule.tool))
        repaired = whole | {key: verdict.answer} if key else verdict.answer
        return Judged(verdict.outcome, exact.dumps(repaired, text).encode(charset))

    def _arguments(self) -> Any:
        if self._operation:
            return self.content.get("params") or self.content.get("variables") if self.body else {}
        if type(self.content) is str:
            return self.query() | dict(parse_qsl(self.content))
        return self.query() | self.content if type(self.content) is dict else self.content

    @cached_property
    def _operation(self) -> _Operation | None:
        return self._operation_in(self.content if self.body else self.query())

    def _operation_in(self, request: Any) -> _Operation | None:
        if type(request) is not dict:
            return None
        is_rpc = "jsonrpc" in request or request.keys() == {"method", "params", "id"}
        if is_rpc and type(request.get("method")) is str:
            return _Operation(request["method"], "result", "error", is_read=False)
        document, chosen = request.get("query"), request.get("operationName")
        at_graphql = "graphql" in self._path.lower()
        if (
            type(document) is str
            and _GRAPHQL.match(document)
            and (at_graphql or request.keys() <= _GRAPHQL_MEMBERS)
        ):
            name = chosen or (found[1] if (found := _OPERATION.match(document)) else None)
            return _Operation(name, "data", "errors", is_read=not _CHANGES.search(document))
        is_persisted = "persistedQuery" in str(request.get("extensions"))
        return _Operation(chosen, "data", "errors", False) if at_graphql or is_persisted else None


def is_readable(content_type: str) -> bool:
    return _READABLE.fullmatch(content_type.partition(";")[0].strip().lower()) is not None


def _kinds_named(rule: Rule, named: str) -> set[Kind]:
    if rule.tool == named:
        return {"rest", "operation"}
    return {"mcp"} if rule.tool.rpartition("/")[0] == named else set()


def _problem(tool: str) -> bytes:
    """As RFC 9457 has it."""
    problem = {
        "title": "Bad Gateway",
        "status": BLOCKED_STATUS,
        "detail": outcomes.refusal(tool),
        "tool": tool,
    }
    return json.dumps({"type": "about:blank", **problem}).encode()
