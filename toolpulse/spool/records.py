"""The records that capture hands to the monitor."""

from typing import Any, NamedTuple, TypedDict


class Record(NamedTuple):
    """`kind` picks the decoder, `meta` is JSON, and the bodies are the bytes as they were sent."""

    kind: str
    meta: dict[str, Any]
    request: bytes = b""
    response: bytes = b""


class Labels(TypedDict, total=False):
    """The meta that records of every kind may carry. `id` and `time` are always there."""

    id: str  # unique to the record
    time: float  # when the request began, in epoch seconds
    tool: str
    agent: str
    session: str
    release: str
    environment: str
    trace_id: str
    span_id: str  # the caller's span
    parent_id: str  # the id of the in-process call that this one was made for
    probe: bool
    duration_ms: float
    error: str  # "timeout", "connection_refused", "tls" and the like


class HttpMeta(Labels, total=False):
    """Kind `http`: one finished or failed exchange.

    An event stream (`text/event-stream`) may never end, so it is written as it arrives: an `http` record
    with `streaming` set and no response body, then `http_chunk` records.
    """

    method: str
    url: str  # absolute, and scrubbed of credentials
    request_headers: dict[str, str]  # allow-listed, in lower case
    status: int
    response_headers: dict[str, str]
    request_skipped: str  # why that body was not kept: "too_large", "incomplete" or "upgraded"
    response_skipped: str
    streaming: bool
    model_api: bool  # the host is one of `proxy.model_hosts`


class ChunkMeta(TypedDict, total=False):
    """Kind `http_chunk`: the next bytes of an event stream, in `Record.response`."""

    id: str
    time: float
    stream: str  # the id of the stream's `http` record
    number: int  # from 0, so that a lost chunk shows
    last: bool
    error: str
