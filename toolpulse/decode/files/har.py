"""HTTP Archives, as browsers, proxies and test tools write them."""

import base64
import re
from collections.abc import Iterator
from typing import Any, Final
from urllib.parse import urlencode

import msgspec

from toolpulse.capture.proxy.hosts import Treatments
from toolpulse.decode.content.bodies import FORM
from toolpulse.decode.context import Context
from toolpulse.decode.files.entries import EntryError, content_id, parse_entry, parse_time
from toolpulse.decode.files.interfaces import FileFormat
from toolpulse.decode.files.objects import split_objects
from toolpulse.decode.files.recorded import NOT_RECORDED, as_the_proxy_would, header_meta
from toolpulse.decode.files.source import Source
from toolpulse.decode.labels import clean_url, error_text
from toolpulse.decode.naming.namer import parse_address
from toolpulse.spool.records import Record

SOURCE: Final = "har"
INLINE_SCHEMES: Final = ("data:", "blob:")

# Lines of remarks or a Markdown fence may come first.
_START = re.compile(r'(?:(?:#|//|```).*+\s*+)*+\{\s*(?:"[^"]*"\s*:\s*"[^"]*"\s*,\s*)*"log"\s*:\s*\{')
_LOG_MEMBER = re.compile(r'"(?:entries|creator|pages)"\s*:')
_CHARSET = re.compile(r";\s*charset=[^;]*", re.IGNORECASE)
_UNDECODED = re.compile("[\udc80-\udcff]")
_ENTRIES = re.compile(r'"entries"\s*:\s*\[')


class _Content(msgspec.Struct, rename="camel"):
    text: str | None = None
    encoding: str | None = None
    mime_type: str | None = None
    size: Any = None
    params: list[dict[str, Any]] | None = None


class _Request(msgspec.Struct, rename="camel"):
    url: str
    method: str | None = None
    headers: list[Any] | None = None
    post_data: _Content | None = None
    body_size: Any = None


class _Response(msgspec.Struct):
    status: int | None = None
    headers: list[Any] | None = None
    content: _Content | None = None
    error: Any = msgspec.field(default=None, name="_error")
    failure: Any = msgspec.field(default=None, name="_failureText")
    redirect_url: Any = msgspec.field(default=None, name="redirectURL")


class _Entry(msgspec.Struct, rename="camel"):
    started_date_time: Any
    request: _Request
    response: _Response | None = None
    time: float | None = None
    error: Any = msgspec.field(default=None, name="_error")


class Har(FileFormat):
    description = "HAR"

    def recognises(self, source: Source) -> bool:
        return bool(_START.match(source.head_text) and _LOG_MEMBER.search(source.head_text))

    def read(self, source: Source, context: Context) -> Iterator[Record]:
        treatments = Treatments(context.settings.proxy)
        with source.text() as text:
            for number, (line, entry) in enumerate(split_objects(text, _ENTRIES), 1):
                if not entry.isascii() and _UNDECODED.search(entry):
                    source.note("it is not UTF-8, so some characters are replaced. Save it as UTF-8.")
                try:
                    yield as_the_proxy_would(_record(parse_entry(entry), source), treatments)
                except EntryError as error:
                    source.problem(f"entry {number} (line {line})", str(error))


def _record(raw: dict[str, Any], source: Source) -> Record:
    try:
        entry = msgspec.convert(raw, _Entry, strict=False)
    except msgspec.ValidationError as error:
        raise EntryError(f"it is not a HAR entry ({error}).") from error
    request, response = entry.request, entry.response or _Response()
    meta = header_meta(request.url, _fields(request.headers), _fields(response.headers))
    meta |= {
        "time": parse_time(entry.started_date_time, source.note),
        "source": SOURCE,
        "method": request.method,
        "url": _url(request.url),
        "duration_ms": entry.time,
    }
    # An answer can break off after its status line.
    meta["error"] = error_text(response.error or response.failure or entry.error)
    if response.status and response.status > 0:
        meta["status"] = response.status
    else:
        meta["error"] = meta["error"] or "no_response"
    if response.redirect_url and isinstance(response.redirect_url, str):
        meta["response_headers"].setdefault("location", clean_url(response.redirect_url))
    sent = b""
    if request.post_data:
        sent = _body(request.post_data, "request", meta, request.body_size)
    elif _positive(request.body_size):
        meta["request_skipped"] = NOT_RECORDED
    content = response.content or _Content()
    answer = _body(content, "response", meta, content.size)
    # Not from the entry's text, which changes when the file is indented or its keys are sorted.
    facts = [meta["time"], entry.time, request.method, request.url, response.status]
    meta["id"] = content_id(b"\0".join([msgspec.json.encode(facts), sent, answer]))
    return Record("http", meta, sent, answer)


def _url(url: str) -> str:
    if url.startswith(INLINE_SCHEMES):  # the rest is content, not an address
        scheme = url.partition(":")[0]
        return f"{scheme}://{scheme}"
    try:
        return parse_address(url).url
    except ValueError:
        raise EntryError('its "url" is not a URL.') from None


def _fields(headers: list[Any] | None) -> Iterator[tuple[bytes, bytes]]:
    for header in headers or ():
        pair = [header.get("name"), header.get("value")] if isinstance(header, dict) else header
        if isinstance(pair, list) and len(pair) == 2 and pair[1] is not None:
            yield str(pair[0]).encode(), str(pair[1]).encode()


def _positive(size: Any) -> bool:
    return isinstance(size, int | float) and size > 0


def _body(content: _Content, side: str, meta: dict[str, Any], size: Any) -> bytes:
    """The body's bytes, with the side's headers in `meta` made true of them."""
    headers = meta[f"{side}_headers"]
    headers.pop("content-encoding", None)  # HAR holds bodies decompressed
    content_type = headers["content-type"] = headers.get("content-type") or content.mime_type or ""
    if content.text and content.encoding == "base64":
        try:
            return base64.b64decode(content.text + "==", altchars=b"-_")
        except ValueError:
            meta[f"{side}_skipped"] = "undecodable"
            return b""
    headers["content-type"] = _CHARSET.sub("", content_type)  # and text as UTF-8, whatever it was sent as
    if content.text:
        return content.text.encode()
    if content.params:
        headers["content-type"] = FORM
        return urlencode(
            [(str(param.get("name")), param.get("value") or "") for param in content.params]
        ).encode()
    if _positive(size) or (content.text is None and side == "response"):
        meta[f"{side}_skipped"] = NOT_RECORDED
    return b""
