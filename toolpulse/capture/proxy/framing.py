"""Mends the head of an answer that clients accept, but that leaves doubt about where its body ends.

RFC 9112, section 6.3, says how to read each of them. Requests are never mended: they are refused.
"""

import re

from mitmproxy import http

_NAME = re.compile(rb"[!#$%&'*+\-.^_`|~0-9a-zA-Z]+")
_LENGTH, _CODING = b"content-length", b"transfer-encoding"
_SWITCHING_PROTOCOLS, _NO_CONTENT, _NOT_MODIFIED = 101, 204, 304


def is_interim(response: http.Response) -> bool:
    return response.status_code < 200 and response.status_code != _SWITCHING_PROTOCOLS


def says_close(response: http.Response) -> bool:
    return "close" in response.headers.get("connection", "").lower()


def normalise(response: http.Response) -> bool:
    """Leaves one way to read the answer, and tells whether it changed. Lengths that differ are left to be
    refused."""
    fields = response.headers.fields
    mended = []
    lengths: list[bytes] = []
    codings: list[bytes] = []
    for name, value in fields:
        name = name.rstrip()
        if _NAME.fullmatch(name):
            mended.append((name, value.replace(b"\r\n", b"")))
            if (lower := name.lower()) == _LENGTH:
                lengths.append(value)
            elif lower == _CODING:
                codings.append(value)
    status = response.status_code
    is_plain = len(lengths) == 1 and not codings and lengths[0].isdigit() and lengths[0][:1] != b"0"
    if (lengths or codings) and not (is_plain and status >= 200 and status != _NO_CONTENT):
        coding = [each for each in _distinct(codings) if each != b"identity"]
        length = _distinct([b"%d" % int(each) if each.isdigit() else each for each in _distinct(lengths)])
        if status < 200 or status == _NO_CONTENT:
            coding, length = [], [each for each in length if each == b"0"]
        elif status == _NOT_MODIFIED:
            coding = []
        elif coding:
            length = []
        mended = _with(_with(mended, _LENGTH, length), _CODING, coding)
        if response.is_http10 and coding:
            response.http_version = "HTTP/1.1"
            mended = _with([*mended, (b"Connection", b"")], b"connection", [b"close"])
    if tuple(mended) == fields:
        return False
    response.headers.fields = tuple(mended)
    return True


def _distinct(values: list[bytes]) -> list[bytes]:
    items = (item.strip().lower() for value in values for item in value.split(b","))
    return list(dict.fromkeys(filter(None, items)))


def _with(fields: list[tuple[bytes, bytes]], name: bytes, items: list[bytes]) -> list[tuple[bytes, bytes]]:
    """The fields with only the first of this name, which then holds the items. Without items it goes too."""
    kept = []
    for field in fields:
        if field[0].lower() != name:
            kept.append(field)
        elif items:
            kept.append((field[0], b", ".join(items)))
            items = []
    return kept
