import errno

import pytest
from mitmproxy import http
from mitmproxy.flow import Error
from mitmproxy.test import tflow

from toolpulse.capture.proxy import exchange, recorder
from toolpulse.config import Settings
from toolpulse.spool.reader import SpoolReader


@pytest.fixture
def addon(tmp_path):
    addon = recorder.Recorder(Settings(data_dir=tmp_path, environment="staging"))
    yield addon
    addon.done()


def spooled(addon, tmp_path):
    addon.done()
    reader = SpoolReader(tmp_path / "spool", {}, Settings().spool)
    return reader.read(2**30), reader.take_losses()


def begin(addon, **headers):
    flow = tflow.tflow()
    flow.request.headers.update(headers)
    addon.requestheaders(flow)
    return flow


def answer(addon, flow, content_type="application/json"):
    flow.response = http.Response.make(200, b"", {"Content-Type": content_type})
    addon.responseheaders(flow)


def test_a_fault_in_capture_costs_only_the_record(addon, tmp_path, monkeypatch, caplog):
    def broken(url):
        raise RuntimeError("password=hunter2")

    monkeypatch.setattr(recorder, "scrub_url", broken)
    flow = begin(addon, **{"X-ToolPulse-Agent": "a"})
    answer(addon, flow)
    addon.response(flow)
    assert "X-ToolPulse-Agent" not in flow.request.headers
    assert flow.response.stream is True
    assert spooled(addon, tmp_path) == ([], {"capture_error": 1})
    assert "hunter2" not in caplog.text


def test_a_stream_past_its_allowance_flows_on_and_leaves_a_gap(addon, tmp_path, monkeypatch):
    monkeypatch.setattr(exchange, "STREAM_BYTES_PER_PERIOD", 10)
    flow = begin(addon)
    answer(addon, flow, "text/event-stream")
    assert [flow.response.stream(b"12345") for _ in range(4)] == [b"12345"] * 4
    addon.response(flow)
    records, losses = spooled(addon, tmp_path)
    assert [record.meta["number"] for record in records[1:]] == [0, 1, 4]
    assert losses == {"stream_too_fast": 2}


def test_another_addons_stream_callback_still_runs(addon, tmp_path):
    flow = begin(addon)
    flow.response = http.Response.make(200)
    flow.response.stream = bytes.upper
    addon.responseheaders(flow)
    assert flow.response.stream(b"ok") == b"OK"
    addon.response(flow)
    (record,), _ = spooled(addon, tmp_path)
    assert (record.response, record.meta["environment"]) == (b"ok", "staging")


@pytest.mark.parametrize(
    "header", ["", "nonsense", f"00-{'0' * 32}-{'1' * 16}-01", f"ff-{'1' * 32}-{'1' * 16}-01"]
)
def test_an_invalid_traceparent_is_ignored(addon, tmp_path, header):
    flow = begin(addon, traceparent=header)
    answer(addon, flow)
    addon.response(flow)
    assert "trace_id" not in spooled(addon, tmp_path)[0][0].meta


@pytest.mark.parametrize(("silent_seconds", "error"), [(0, None), (5, "timeout")])
def test_leaving_in_mid_answer_is_a_timeout_only_after_silence(addon, tmp_path, silent_seconds, error):
    flow = begin(addon)
    answer(addon, flow)
    flow.response.stream(b"[1,")
    flow.response.stream.last_at -= silent_seconds
    flow.error = Error("stream reset by client (CANCEL)")
    addon.error(flow)
    (record,), _ = spooled(addon, tmp_path)
    assert (record.meta.get("error"), record.meta["response_skipped"]) == (error, "incomplete")


def test_a_crowd_of_large_bodies_flows_on_and_only_some_are_copied(addon, tmp_path, monkeypatch):
    large = bytes(2 * exchange.SMALL_COPY_BYTES)
    monkeypatch.setattr(exchange, "ALL_COPIES_BYTES", len(large))
    for bodies in ([large, large, large, b"{}"], [large]):
        flows = [begin(addon) for _ in bodies]
        for flow, body in zip(flows, bodies, strict=True):
            answer(addon, flow)
            assert flow.response.stream(body) == body
        for flow in flows:
            addon.response(flow)
    records, _ = spooled(addon, tmp_path)
    assert [record.meta.get("response_skipped") for record in records] == [
        None,
        None,
        "too_large",
        None,
        None,
    ]


@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
def test_bodies_that_mitmproxy_both_streams_and_stores_are_spooled_once(addon, tmp_path, content_type):
    flow = begin(addon, **{"Content-Length": "999999"})
    flow.request.raw_content = flow.request.stream(b"ask")
    answer(addon, flow, content_type)
    flow.response.raw_content = flow.response.stream(b"answer")
    addon.response(flow)
    records, _ = spooled(addon, tmp_path)
    assert (records[0].request, b"".join(record.response for record in records)) == (b"ask", b"answer")


@pytest.mark.parametrize(
    "message", [Error.KILLED_MESSAGE, f"[Errno {errno.EADDRNOTAVAIL}] Cannot assign requested address"]
)
def test_a_failure_of_the_proxy_is_a_loss_and_no_error(addon, tmp_path, message):
    flow = begin(addon)
    flow.error = Error(message)
    addon.error(flow)
    assert spooled(addon, tmp_path) == ([], {"cut_off": 1})
