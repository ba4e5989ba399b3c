"""gRPC answers every call with HTTP 200, and says in a trailer whether it failed."""

import base64
import binascii
import re
from collections.abc import Mapping
from typing import Final
from urllib.parse import unquote

from toolpulse.decode.content.bodies import media_type

_CODES: Final = (
    *("OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS"),
    *("PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE"),
    *("UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED"),
)
_NAMES: Final = {str(number): name for number, name in enumerate(_CODES)}
_TRAILER_BYTES: Final = 8192
_TRAILER_FRAME = re.compile(rb"\x80\0\0..((?:[\w-]+:[^\r\n]*(?:\r\n|\Z))+)\Z", re.DOTALL)
_BASE64_PIECE = re.compile(rb"[^=]+=*")


def grpc_error(headers: Mapping[str, str], body: bytes) -> str | None:
    """Capture keeps the trailers with the headers. gRPC-Web has them at the end of the body."""
    if "grpc-status" not in headers:
        if "grpc-web" not in headers.get("content-type", ""):
            return None
        headers = _web_trailers(body[-_TRAILER_BYTES:], "grpc-web-text" in media_type(headers))
    code, message = headers.get("grpc-status", "0").strip(), unquote(headers.get("grpc-message", "")).strip()
    if code == "0":
        return None
    return f"gRPC {_NAMES.get(code, 'UNKNOWN')}" + (f": {message}" if message else "")


def _web_trailers(tail: bytes, is_base64: bool) -> dict[str, str]:
    try:
        tail = b"".join(map(base64.b64decode, _BASE64_PIECE.findall(tail))) if is_base64 else tail
    except binascii.Error:
        return {}
    frame = _TRAILER_FRAME.search(tail)
    lines = frame[1].decode(errors="replace").splitlines() if frame else []
    return {name.lower(): value for name, _, value in (line.partition(":") for line in lines)}
