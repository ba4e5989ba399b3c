"""Reads the calls to send from a call log: in the file's order, unredacted, and with no need of a time."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, Final, NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit

from toolpulse.compare.records import SAFE_METHODS, Request
from toolpulse.decode.content.jsontext import too_deep
from toolpulse.decode.context import Context
from toolpulse.decode.files.call_log import entries
from toolpulse.decode.files.entries import EntryError, parse_entry
from toolpulse.decode.files.source import DAMAGE, DamagedError, Source
from toolpulse.decode.http.exchange import OTHER_METHOD, http_method
from toolpulse.decode.labels import label
from toolpulse.decode.naming.namer import parse_address
from toolpulse.errors import ToolPulseError

MOST_CALLS: Final = 100_000
MCP_PATHS: Final = ("/mcp", "/sse")

_OF_THE_CONNECTION: Final = {"host", "content-length", "connection", "transfer-encoding", "content-encoding"}


class Candidate(NamedTuple):
    """A call that may be meant for the server in hand."""

    request: Request
    host: str = ""
    redacted: bool = False
    may_be_mcp: bool = True


def read_calls(file: Path, context: Context) -> list[Candidate]:
    """A bad line is an error, since a gate must not pass on half of its calls."""
    found: list[Candidate] = []
    with ExitStack() as cleanup:
        source = Source(file, context, lambda _: None, cleanup)
        try:
            for number, text in entries(source):
                try:
                    found.append(candidate(parse_entry(text), context))
                except EntryError as error:
                    raise ToolPulseError(f"{source.name}, line {number}: {error}") from None
                if len(found) > MOST_CALLS:
                    raise ToolPulseError(
                        f"{source.name} has over {MOST_CALLS:,} calls. Keep those that matter."
                    )
        except (DamagedError, OSError, *DAMAGE) as error:
            raise ToolPulseError(f"{source.name} is cut short or damaged: {error}") from None
    if not found:
        raise ToolPulseError(f"{source.name} has no calls. To compare only listings, leave out --calls.")
    return found


def candidate(entry: dict[str, Any], context: Context) -> Candidate:
    tool, url, arguments = entry.get("tool"), entry.get("url"), entry.get("request")
    if "arguments" in entry and "request" not in entry:
        raise EntryError('it has "arguments", which a call log calls "request".')
    if too_deep(arguments):
        raise EntryError('its "request" is nested too deeply.')
    if not isinstance(tool, str | None) or not isinstance(url, str | None) or not (tool or url):
        raise EntryError('it needs a "tool" or a "url", as text. --calls takes only call logs.')
    masked = entry.get("masked")
    redacted = isinstance(masked, dict) and bool(masked.get("request"))
    if not url:
        return Candidate(Request(tool or "", arguments), redacted=redacted)
    method = http_method(entry.get("method") or "GET")
    if method == OTHER_METHOD:
        raise EntryError('its "method" is not an HTTP method.')
    try:
        address = parse_address(url)
        parts = urlsplit(url.strip() if url.startswith("/") or "://" in url.partition("?")[0] else f"//{url}")
    except ValueError:
        raise EntryError('its "url" is not a URL.') from None
    query, body = _query_and_body(method, parts.query, arguments)
    name = label(tool) or context.namer.would_be(method, address)[0]
    request = Request(name, body, method, (parts.path or "/") + (query and f"?{query}"), _headers(entry))
    return Candidate(request, address.host, redacted, may_be_mcp=bool(tool))


def _query_and_body(method: str, query: str, arguments: Any) -> tuple[str, Any]:
    """A call's arguments are its query's parameters and its body's fields together."""
    if not isinstance(arguments, dict):
        return query, arguments
    given = {name: ",".join(values) for name, values in parse_qs(query, keep_blank_values=True).items()}
    if method not in SAFE_METHODS:
        body = {name: value for name, value in arguments.items() if name not in given or given[name] != value}
        return query, body if body or not arguments else None
    rest = {
        name: _parameter(value)
        for name, value in arguments.items()
        if name not in given and value is not None
    }
    return "&".join(filter(None, [query, urlencode(rest, doseq=True)])), None


def _parameter(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _headers(entry: dict[str, Any]) -> dict[str, str]:
    given = entry.get("headers") or entry.get("request_headers") or {}
    if not isinstance(given, dict):
        raise EntryError('its "headers" are not an object.')
    return {
        name.lower(): str(value) for name, value in given.items() if name.lower() not in _OF_THE_CONNECTION
    }
