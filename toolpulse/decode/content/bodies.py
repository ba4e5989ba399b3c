"""Turns the bytes of an HTTP body into the value that the agent would parse from them."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any, Final, NamedTuple
from urllib.parse import parse_qsl

from toolpulse.calls import UNKNOWN
from toolpulse.compression import Inflater, UnreadableError
from toolpulse.decode.content.jsontext import parse_json, too_deep
from toolpulse.redact import valid_text

FORM: Final = "application/x-www-form-urlencoded"
MULTIPART_FORM: Final = "multipart/form-data"
SNIFFED_CHARACTERS: Final = 1024
MAX_UNPRINTABLE_SHARE: Final = 0.1

_BINARY_TYPE = re.compile(
    r"(?:image|audio|video|font)/(?!svg)|application/(?:pdf|zip|gzip|wasm|grpc|.*(?:protobuf|msgpack|cbor))"
)
_JSON_LINES_TYPE = re.compile(r"ndjson|jsonl|json-lines")
# Python also has codecs that are not charsets, and some of those are very slow.
_CHARSET = re.compile(
    r"""charset=["']?((?:utf|iso|latin|windows|cp|gb|big5|shift|euc|koi8)[\w-]{0,20})""", re.I
)
_BOUNDARY = re.compile(r'boundary="?([^";]{1,70})', re.IGNORECASE)
_FIELD_NAME = re.compile(rb'(?i);\s*name="?([^"\r\n;]*)')
_FILE_NAME = re.compile(rb"(?i);\s*filename\*?=")
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1a\ufffd]")


class Body(NamedTuple):
    """A JSON value, or UNKNOWN and perhaps the reason."""

    value: Any = UNKNOWN
    skipped: str | None = None


def media_type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def read_body(data: bytes, headers: Mapping[str, str], limit: int) -> Body:
    """JSON as its value, a form as an object, and other text, broken JSON included, as a string."""
    media = media_type(headers)
    if data and _BINARY_TYPE.match(media):
        return Body(skipped="binary")
    try:
        data = Inflater(headers.get("content-encoding", "")).feed(data, limit)
    except UnreadableError as error:
        return Body(skipped=error.reason)
    if media == MULTIPART_FORM:
        return _read_multipart(data, headers["content-type"])
    charset = _CHARSET.search(headers.get("content-type", ""))
    try:
        text = valid_text(data.decode(charset[1] if charset else "utf-8", "replace").removeprefix("\ufeff"))
    except (LookupError, UnicodeError):
        text = data.decode("utf-8-sig", "replace")
    if _JSON_LINES_TYPE.search(media):
        return read_text(text, "[" + ",".join(filter(str.strip, text.split("\n"))) + "]")
    # JSON often comes under the wrong type, but the plain text `42` is not a number.
    if "json" in media or text.lstrip().startswith(("{", "[")):
        body = read_text(text, text)
        if body.value is not text:
            return body
    elif media == FORM:
        return Body(read_parameters(text))
    start = text[:SNIFFED_CHARACTERS]
    if len(_UNPRINTABLE.findall(start)) > max(1, MAX_UNPRINTABLE_SHARE * len(start)) or "\0" in start:
        return Body(skipped="binary")
    return Body(text)


def read_text(text: str, as_json: str | None = None) -> Body:
    """The value of text that may be JSON, or else the text itself.

    Without `as_json`, the JSON to try, only text that starts like an object or array is tried.
    """
    if as_json is None:
        if not text.lstrip().startswith(("{", "[")):
            return Body(text)
        as_json = text
    try:
        value = parse_json(as_json)
    except ValueError:
        return Body(text)
    return Body(skipped="too_deep") if too_deep(value) else Body(value)


def read_parameters(query: str) -> dict[str, str]:
    """A query or form as an object. A repeated name's values are joined, so that its type never varies."""
    values: dict[str, list[str]] = {}
    for name, value in parse_qsl(query, keep_blank_values=True):
        values.setdefault(name, []).append(value)
    return {name: ",".join(repeats) for name, repeats in values.items()}


def _read_multipart(data: bytes, content_type: str) -> Body:
    """The form's fields. A file stands as its checksum, which is enough to tell a retry."""
    boundary = _BOUNDARY.search(content_type)
    parts = (b"\r\n" + data).split(b"\r\n--" + boundary[1].encode(errors="replace"))[1:-1] if boundary else []
    fields = {}
    for part in parts:
        head, _, content = part.partition(b"\r\n\r\n")
        if name := _FIELD_NAME.search(head):
            if _FILE_NAME.search(head):
                content = b"file " + hashlib.sha256(content).hexdigest()[:16].encode()
            fields[name[1].decode(errors="replace")] = content.decode(errors="replace")
    return Body(fields) if fields else Body(skipped="binary")
