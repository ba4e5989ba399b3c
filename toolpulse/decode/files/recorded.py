"""Gives a recorded exchange the meta that the proxy would have given it."""

from collections.abc import Iterable
from typing import Any, Final
from urllib.parse import urlsplit

from toolpulse.capture.proxy.hosts import Treatment, Treatments
from toolpulse.redact.fingerprints import request_meta
from toolpulse.spool.records import Record

NOT_RECORDED: Final = "not_recorded"
PASSED_THROUGH: Final = "passed_through"

Fields = Iterable[tuple[bytes, bytes]]


def header_meta(url: str, request_fields: Fields, response_fields: Fields) -> dict[str, Any]:
    """The labels, the allow-listed headers, and the fingerprints of the request's secrets."""
    # mitmproxy is slow to import, and call logs don't need it.
    from mitmproxy import http

    from toolpulse.capture.proxy import headers

    request = http.Request("", 0, b"", b"", b"", b"", b"", http.Headers(request_fields), None, None, 0, None)
    return headers.labels(headers.strip_own(request), request) | {
        **request_meta(url, request.headers.fields),
        "request_headers": headers.kept(request.headers),
        "response_headers": headers.kept(http.Headers(response_fields)),
    }


def as_the_proxy_would(record: Record, treatments: Treatments) -> Record:
    """Leaves out the bodies of hosts that the proxy would not have opened, such as a model's prompts."""
    try:
        parts = urlsplit(record.meta["url"])
        treatment = treatments.of(
            parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        )
    except ValueError:
        return record  # the decoder counts it, or names it as it stands
    if treatment is not Treatment.PASS_THROUGH:
        return record
    return Record(
        "http", record.meta | {"request_skipped": PASSED_THROUGH, "response_skipped": PASSED_THROUGH}
    )
