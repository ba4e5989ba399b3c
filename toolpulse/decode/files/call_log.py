"""Call logs: one JSON object per call, as JSON Lines, an array, or pretty-printed one after another."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Final

import msgspec

from toolpulse import paths
from toolpulse.calls import UNKNOWN, Call, Side
from toolpulse.decode.content.bodies import Body, read_parameters
from toolpulse.decode.content.jsontext import too_deep
from toolpulse.decode.context import MASKED_KEY, MAX_STATUS, NO_BODY, Context
from toolpulse.decode.files.entries import EntryError, content_id, parse_entry, parse_time, quoted
from toolpulse.decode.files.interfaces import FileFormat
from toolpulse.decode.files.objects import split_objects
from toolpulse.decode.files.source import DAMAGE, DamagedError, Source
from toolpulse.decode.http.exchange import http_method
from toolpulse.decode.labels import label
from toolpulse.decode.naming.namer import parse_address
from toolpulse.redact.echoes import secrets_in
from toolpulse.redact.fingerprints import META_KEY, fingerprints
from toolpulse.redact.urls import secrets_in_url
from toolpulse.spool.records import Record

SOURCE: Final = "log"

_JSON_START = re.compile(r'(?:^|[\r\n])[ \t\x1e]*(?:\{\s*["}]|\[\s*[{\]])')
_DOCUMENT = re.compile(r"\[\s*[{\]]|\{[ \t]*[\r\n]")
_SCALARS: Final = (
    *("id", "time", "agent", "session", "release", "environment", "trace_id", "parent_id", "probe"),
    *("url", "method", "status", "duration_ms"),
)
_REMARKS: Final = ("#", "//", "```")
_NO_NUMBER: Final = frozenset({"", "-", "n/a", "na", "none", "null"})


class _Stamp(msgspec.Struct):
    time: Any = None


_decode_stamp = msgspec.json.Decoder(_Stamp).decode


class CallLog(FileFormat):
    description = "call logs (JSON Lines)"

    def recognises(self, source: Source) -> bool:
        return source.head_text.startswith("{") or bool(_JSON_START.search(source.head_text))

    def count_if_ordered(self, source: Source) -> int | None:
        count, latest = 0, 0.0
        with suppress(DamagedError, OSError, *DAMAGE):  # `read` reports these
            for _, text in entries(source):
                count += 1
                try:
                    time = parse_time(_time_in(text), source.note)
                except EntryError:
                    continue
                if time < latest:
                    return None
                latest = time
            return count
        return None

    def read(self, source: Source, context: Context) -> Iterator[Call | Record]:
        for number, text in entries(source):
            try:
                yield _read_entry(text, source, context)
            except EntryError as error:
                source.problem(f"line {number}", str(error))


def entries(source: Source) -> Iterator[tuple[int, str | None]]:
    if _DOCUMENT.match(source.head_text):
        with source.text() as text:
            yield from split_objects(text)
    else:
        for number, line in source.lines():
            if line is None or not line.startswith(_REMARKS):
                yield number, line and line.removesuffix(",")


def _time_in(text: str | None) -> Any:
    try:
        return _decode_stamp(text or "").time
    except (ValueError, RecursionError):
        return parse_entry(text).get("time")


def _read_entry(text: str | None, source: Source, context: Context) -> Call | Record:
    meta = parse_entry(text)
    assert text is not None
    try:
        content = text.encode()
    except UnicodeEncodeError:
        raise EntryError("it is not UTF-8. Save the file as UTF-8.") from None
    if meta.get("time") is None:
        raise EntryError('it has no "time".')
    meta["id"], meta["time"] = content_id(content), parse_time(meta["time"], source.note)
    _check_numbers(meta)
    request = Body(meta["request"]) if "request" in meta else NO_BODY
    response = Body(meta["response"]) if "response" in meta else NO_BODY
    limit = context.settings.decode.max_body_bytes
    if len(content) > limit or too_deep(meta):
        request, response = (_within_limits(body, limit, len(content)) for body in (request, response))
    if meta.get("method"):
        meta["method"] = http_method(meta["method"])
    meta[META_KEY] = _fingerprints(meta)
    if "masked" in meta:
        meta[MASKED_KEY] = _masked_fields(meta["masked"])
    named = label(meta.get("tool"))
    if url := meta.get("url"):
        try:
            address = parse_address(url)
        except (ValueError, AttributeError):
            raise EntryError('its "url" is not a URL.') from None
        meta["url"], meta["host"] = address.url, address.host or meta.get("host")
        if not named:
            return _to_be_named(meta, request, response)
        if request.value is UNKNOWN and not request.skipped and address.query:
            request = Body(read_parameters(address.query))
    elif not named:
        raise EntryError('it has neither a "tool" nor a "url".')
    call = context.call(meta, source=SOURCE, request=request, response=response)
    call.size = len(content)
    return context.plain_http(call, address.path, response) if url else call


def _fingerprints(entry: dict[str, Any]) -> list[str]:
    """Of the secrets in what is not kept: the URL as it was, and any headers that the log has."""
    url, secrets = entry.get("url"), set()
    for key in ("headers", "request_headers"):
        if key in entry:
            secrets |= secrets_in(entry[key])
    if isinstance(url, str) and ("?" in url or "@" in url):
        secrets.update(secrets_in_url(url))
    return fingerprints(secrets) if secrets else []


def _masked_fields(masked: Any) -> tuple[tuple[str, str | None], ...]:
    """Where `--record` has put stand-ins. Another program's key of that name is ignored."""
    with suppress(ValueError):
        fields = msgspec.convert(masked, dict[Side, list[str]])
        return tuple((side, paths.render(paths.parse(each))) for side in fields for each in fields[side])
    return ()


def _to_be_named(entry: dict[str, Any], request: Body, response: Body) -> Record:
    """The protocols name it, as if it had come through the proxy."""
    meta: dict[str, Any] = {
        key: entry[key] for key in _SCALARS if not isinstance(entry.get(key, {}), dict | list)
    }
    meta["error"], meta[META_KEY] = entry.get("error") or None, entry[META_KEY]
    meta[MASKED_KEY] = entry.get(MASKED_KEY)
    return Record("http", meta | {"source": SOURCE, "request_body": request, "response_body": response})


def _check_numbers(meta: dict[str, Any]) -> None:
    status, duration = meta.get("status"), meta.get("duration_ms")
    if status is not None and type(status) is not int:
        number = _number("status", status)
        meta["status"] = int(number) if number and 0 < number <= MAX_STATUS else None
    if duration is not None and type(duration) not in (int, float):
        meta["duration_ms"] = _number("duration_ms", duration)


def _number(key: str, value: Any) -> float | None:
    if isinstance(value, str | float):
        with suppress(ValueError):
            return None if str(value).strip().lower() in _NO_NUMBER else float(value)
    raise EntryError(f'its "{key}" is {quoted(value)}, not a number.')


def _within_limits(body: Body, limit: int, entry_size: int) -> Body:
    if too_deep(body.value):
        return Body(skipped="too_deep")
    if entry_size > limit and len(msgspec.json.encode(body.value)) > limit:
        return Body(skipped="too_large")
    return body
