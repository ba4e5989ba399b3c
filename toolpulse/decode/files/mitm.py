"""The flow files that `mitmdump -w` writes."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Final

from toolpulse.capture.proxy.hosts import Treatments
from toolpulse.decode.context import Context
from toolpulse.decode.files.entries import content_id
from toolpulse.decode.files.interfaces import FileFormat
from toolpulse.decode.files.recorded import NOT_RECORDED, as_the_proxy_would, header_meta
from toolpulse.decode.files.source import DamagedError, Source
from toolpulse.decode.labels import clean_url, error_text
from toolpulse.spool.records import Record

if TYPE_CHECKING:
    from mitmproxy.http import HTTPFlow

SOURCE: Final = "mitmproxy"

_TNETSTRING = re.compile(rb"\d{1,12}:\d{1,3}:[a-z_]{2,30}[;,]")


class MitmproxyDump(FileFormat):
    description = "mitmproxy dumps"

    def recognises(self, source: Source) -> bool:
        return bool(_TNETSTRING.match(source.head))

    def read(self, source: Source, context: Context) -> Iterator[Record]:
        # mitmproxy is slow to import, and call logs don't need it.
        from mitmproxy import exceptions, http, io

        treatments = Treatments(context.settings.proxy)
        with source.binary() as binary:
            stream: Any = binary
            try:
                for flow in io.FlowReader(stream).stream():
                    if not isinstance(flow, http.HTTPFlow):
                        context.count("dropped", "not_http")
                    elif flow.request.method != "CONNECT":
                        yield as_the_proxy_would(_record(flow), treatments)
            except exceptions.FlowReadException as error:
                raise DamagedError(error_text(str(error))) from error
            except (AssertionError, LookupError, TypeError, ValueError, MemoryError, RecursionError) as error:
                raise DamagedError("mitmproxy can't read the next flow") from error


def _record(flow: "HTTPFlow") -> Record:
    from toolpulse.capture.proxy.failures import name_failure

    request, response = flow.request, flow.response
    answered = [*response.headers.fields, *getattr(response.trailers, "fields", ())] if response else []
    meta = header_meta(request.pretty_url, request.headers.fields, answered) | {
        # A flow that is replayed in mitmproxy keeps its id.
        "id": content_id(f"{flow.id} {request.timestamp_start}".encode()),
        "time": float(request.timestamp_start),
        "source": SOURCE,
        "method": request.method,
        "url": clean_url(request.pretty_url),
    }
    ended = response.timestamp_end if response else None
    if response:
        meta["status"] = response.status_code
    if flow.error:
        meta["error"], ended = name_failure(flow.error.msg), flow.error.timestamp
    elif not response:
        meta["error"] = "no_response"
    if ended:
        meta["duration_ms"] = (ended - request.timestamp_start) * 1000
    for side, message in (("request", request), ("response", response)):
        if message and message.raw_content is None:  # it was streamed
            meta[f"{side}_skipped"] = NOT_RECORDED
    return Record("http", meta, request.raw_content or b"", (response and response.raw_content) or b"")
