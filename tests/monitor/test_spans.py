import gzip
import threading

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.support.upstream import Upstream, closed_port
from tests.support.waiting import wait_for
from toolpulse.calls import Call
from toolpulse.config import Settings
from toolpulse.decode.otlp.conventions import tool_records
from toolpulse.decode.otlp.wire import PROTOBUF, plain, read_request
from toolpulse.monitor import spans
from toolpulse.monitor.spans import SpanExporter

TRACE, CALLER = "5b8efff798038103d269b633813fc60c", "eee19b7ec3c1b174"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(spans, "IDLE_SECONDS", 0.01)
    monkeypatch.setattr(spans, "RETRY_PAUSES", (0.01, 0.01))


def call(call_id="a", source="sdk", **fields):
    return Call(id=call_id, source=source, time=1780000000, tool="search", duration_ms=250, **fields)


def exporter(url, **otel):
    return SpanExporter(Settings(otel={"export_url": url, **otel}))


def export(calls, **otel):
    """The request that a collector gets, and its spans."""
    with Upstream() as collector:
        sender = exporter(f"{collector.url}/v1/traces", **otel)
        sender.export(calls)
        sender.close()
    [seen] = collector.calls
    assert not sender.take_counts()
    return seen, read_request(gzip.decompress(seen.body), seen.headers["content-type"])


def test_a_span_joins_the_callers_trace_without_bodies():
    failed = call(trace_id=TRACE, span_id=CALLER, error="OSError: gone", request={"q": "private"})
    seen, request = export([failed], export_headers={"X-Api-Key": "key\n"})
    [span] = request.resource_spans[0].scope_spans[0].spans
    assert (span.name, span.trace_id.hex(), span.parent_span_id.hex()) == (
        "execute_tool search",
        TRACE,
        CALLER,
    )
    assert (span.end_time_unix_nano - span.start_time_unix_nano, span.status.code) == (250_000_000, 2)
    assert {pair.key: plain(pair.value) for pair in span.attributes}["error.type"] == "OSError"
    assert seen.headers["x-api-key"] == "key" and "private" not in str(request)
    assert list(tool_records(request, 1024)) == []  # so a collector may send it back


def test_an_untraced_wire_call_hangs_under_its_decorated_call():
    _, request = export([call("b", "proxy", parent_id="a"), call("a"), call("c", "otlp")])
    wire, wrapper = request.resource_spans[0].scope_spans[0].spans
    assert (wire.trace_id, wire.parent_span_id) == (wrapper.trace_id, wrapper.span_id)


def test_untraced_calls_can_be_left_out():
    _, request = export([call("a"), call("b", trace_id=TRACE)], export_untraced=False)
    assert [span.trace_id.hex() for span in request.resource_spans[0].scope_spans[0].spans] == [TRACE]


@pytest.mark.parametrize(("status", "attempts"), [(503, 3), (500, 1)])
def test_only_what_otlp_allows_is_retried(status, attempts):
    with Upstream({"/": lambda post: post.reply(status=status)}) as collector:
        sender = exporter(collector.url)
        sender.export([call()])
        assert wait_for(sender.take_counts) == {("dropped", "span_not_sent"): 1}
        sender.close()
    assert len(collector.calls) == attempts


def test_rejected_and_unreachable_spans_are_counted(caplog):
    partial = ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()
    routes = {"/": lambda post: post.reply(partial, headers={"Content-Type": PROTOBUF})}
    with Upstream(routes) as collector, closed_port() as port:
        for url, reason in (
            (collector.url, "span_rejected"),
            (f"http://127.0.0.1:{port}/hidden", "span_not_sent"),
        ):
            sender = exporter(url)
            sender.export([call()])
            assert wait_for(sender.take_counts) == {("dropped", reason): 1}
            sender.close()
    assert "ConnectError" in caplog.text and "hidden" not in caplog.text


def test_a_stuck_collector_holds_nothing_up(monkeypatch):
    monkeypatch.setattr(spans, "MAX_QUEUED", 5)
    monkeypatch.setattr(spans, "CLOSE_SECONDS", 0.01)
    released = threading.Event()
    with Upstream({"/": lambda post: released.wait(30) and post.reply()}) as collector:
        sender = exporter(collector.url)
        sender.export([call()])
        wait_for(lambda: collector.calls)
        sender.export([call()] * 8)
        sender.close()
        assert sender.take_counts() == {("dropped", "span_queue_full"): 3, ("dropped", "span_not_sent"): 6}
        released.set()
