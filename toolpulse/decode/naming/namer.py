"""Names the tool behind an HTTP request: by a rule, or by its method, host and path template."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Final, NamedTuple
from urllib.parse import unquote, urlsplit

from toolpulse.config.decode import ToolRule
from toolpulse.decode.content.bodies import read_parameters
from toolpulse.decode.labels import MAX_LABEL, clean_url, shorten
from toolpulse.decode.naming.templates import VARIABLE, Templates, tool_name
from toolpulse.decode.openapi.operations import Apis
from toolpulse.redact import URL_REDACTED

MAX_SEGMENTS: Final = 12
MAX_FIXED_SEGMENT: Final = 64
MAX_HOST: Final = 100
MORE_SEGMENTS: Final = "{more}"

_DEFAULT_PORTS: Final = {"http": ":80", "https": ":443"}
_SUFFIX = re.compile(r"(.+?)(\.(?:json|xml|csv|html?|txt|pdf|png|jpe?g|geojson|ya?ml)|:[a-z][A-Za-z]{2,30})")
_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d(?:[T ][\d:.+Z-]+)?)?")
_ID = re.compile(
    rf"""[-+\d.,:;_]*\d[-+\d.,:;_]*      # numbers, coordinates and version strings
    |(?=[a-f-]*\d)[0-9a-f-]{{7,}}        # UUIDs and hashes
    |.*\d{{4}}.*|.+[-_]\d{{2,}}|(?-i:[A-Z]{{2,}})-\d+    # ORD12345, item-17, PROJ-7
    |(?:.*?\d[a-z]){{3}}.*               # letters and digits shuffled
    |(?-i:[a-z]{{2,8}}_(?=.*[A-Z])(?=.*\d)[A-Za-z0-9]{{8,}})    # cus_NffrFeUfNV2Hib
    |.*(?:[\s@/,=(]|{URL_REDACTED}-).*   # text that no API would route on""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_VERSION = re.compile(r"v\d[\w.-]{0,12}|\d\.\d")
_KEYED = re.compile(r"([A-Za-z.]+)\(.+\)")  # OData's Users('alice')
_RULE_PART = re.compile(r"(/\*\*|\*|\{[^/{}]*\})")


class Address(NamedTuple):
    url: str  # scrubbed
    host: str  # in lower case, with its port unless that is the default
    path: str
    query: str


def parse_address(url: str) -> Address:
    """Raises ValueError."""
    url = clean_url(url)
    parts = urlsplit(url if url.startswith("/") or "://" in url.partition("?")[0] else f"//{url}")
    host = parts.netloc.lower().removesuffix(_DEFAULT_PORTS.get(parts.scheme, ""))
    return Address(url, shorten(host, MAX_HOST), parts.path, parts.query)


def shown_address(address: Address) -> str:
    """As much of it as a tool's name would show, and the scheme."""
    scheme = urlsplit(address.url).scheme
    return shorten(f"{scheme}://{address.host}/{'/'.join(_segments(address.path))}", MAX_LABEL)


class Namer:
    def __init__(self, rules: Sequence[ToolRule], templates: Templates, apis: Apis | None = None) -> None:
        self.apis = apis or Apis(())
        self._rules = [(rule, path_pattern(rule.path)) for rule in rules]
        self._templates = templates

    def tool(self, method: str, address: Address, succeeded: bool, answer: Any) -> str:
        """The name of a REST call, such as `GET api.example/users/{id}`. Its answer teaches the templates."""
        if name := self._declared(method, address):
            return name
        template = self._templates.learn(method, address.host, _segments(address.path), succeeded, answer)
        return shorten(tool_name(method, address.host, template), MAX_LABEL)

    def would_be(self, method: str, address: Address) -> tuple[str, bool]:
        """The name that `tool` would give as things stand, and whether it has given it before."""
        if name := self._declared(method, address):
            return name, True
        template, is_known = self._templates.look_up(method, address.host, _segments(address.path))
        return shorten(tool_name(method, address.host, template), MAX_LABEL), is_known

    def endpoint(self, method: str, address: Address) -> str:
        """The name of an address that serves many tools, such as `api.example/graphql`. It never changes."""
        return self.by_rule(method, address) or "/".join([address.host, *_segments(address.path)])

    def by_rule(self, method: str, address: Address) -> str | None:
        for rule, path in self._rules:
            hosts = (address.host, re.sub(r":\d+$", "", address.host))
            if (
                (rule.method is None or rule.method.upper() == method)
                and any(host == rule.host or fnmatchcase(host, rule.host.lower()) for host in hosts)
                and path.fullmatch(address.path.rstrip("/"))
                and (not rule.query or rule.query.items() <= read_parameters(address.query).items())
            ):
                query = "&".join(f"{name}={value}" for name, value in rule.query.items())
                return rule.name or f"{method} {address.host}{rule.path}{'?' if query else ''}{query}"
        return None

    def _declared(self, method: str, address: Address) -> str | None:
        if (name := self.by_rule(method, address)) or not self.apis.all:
            return name
        operation = self.apis.find(method, address.host, address.path)
        return operation.name if operation else None


def path_pattern(path: str) -> re.Pattern[str]:
    parts = _RULE_PART.split(path.rstrip("/"))
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = [{"/**": "(?:/.*)?", "*": "[^/]*"}.get(wildcard, "[^/]+") for wildcard in parts[1::2]]
    return re.compile("".join(parts))


def _segments(path: str) -> list[str]:
    segments = [segment for segment in path.split("/") if segment]
    # One character past the limit is enough to know that a segment is a value.
    folded = [_fold_obvious(segment[: MAX_FIXED_SEGMENT + 1]) for segment in segments[:MAX_SEGMENTS]]
    return [*folded, MORE_SEGMENTS] if len(segments) > MAX_SEGMENTS else folded


@lru_cache(maxsize=8192)
def _fold_obvious(segment: str) -> str:
    if len(segment) > MAX_FIXED_SEGMENT:
        return VARIABLE
    segment = segment.partition(";")[0] or segment
    stem, suffix = found.groups() if (found := _SUFFIX.fullmatch(segment)) else (segment, "")
    stem = unquote(stem)
    if _VERSION.fullmatch(stem) or stem == "@me":
        return segment
    if keyed := _KEYED.fullmatch(stem):
        return f"{keyed[1]}({VARIABLE})"
    if _DATE.fullmatch(stem):
        return "{date}" + suffix
    return VARIABLE + suffix if _ID.fullmatch(stem) or not stem.isascii() else segment
