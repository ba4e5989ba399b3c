import gzip
import json
import subprocess

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.support.paging import clean_environment
from tests.support.programs import AGENT_PYTHON, missing
from tests.support.spooled import Spooled
from tests.support.web import served
from toolpulse.calls import UNKNOWN
from toolpulse.config import Settings
from toolpulse.decode.otlp.wire import JSON, PROTOBUF, read_request
from toolpulse.spool import writer
from toolpulse.web import otlp

TRACE = "5b8efff798038103d269b633813fc60c"
GEN_AI = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
RESULT = "gen_ai.tool.call.result"


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def span(attributes, **fields):
    times = {"startTimeUnixNano": "1780000000000000000", "endTimeUnixNano": 1780000000250000000}
    return {
        "traceId": TRACE.upper(),
        "spanId": "eee19b7ec3c1b174",
        "attributes": pairs(attributes),
        **times,
        **fields,
    }


def batch(*spans, resource=None):
    scopes = [{"spans": list(spans), "aFieldOfTheFuture": 1}]
    return {"resourceSpans": [{"resource": {"attributes": pairs(resource or {})}, "scopeSpans": scopes}]}


@pytest.fixture
def spooled(tmp_path):
    return Spooled(tmp_path)


@pytest.fixture
def client(spooled):
    with served(spooled.settings) as client:
        yield client


@pytest.fixture
def call_from(client, spooled):
    def send(*spans, resource=None):
        response = client.post("/v1/traces", json=batch(*spans, resource=resource))
        assert (response.status_code, response.json()) == (200, {})
        return spooled.call()

    return send


def test_a_gen_ai_span_becomes_a_call_and_nothing_else_is_kept(call_from, spooled):
    prompt = {"gen_ai.input.messages": "a private prompt"}
    content = {
        "gen_ai.tool.call.arguments": '{"q": "tides"}',
        RESULT: {"ranks": [1]},
        "gen_ai.conversation.id": "s-1",
    }
    call = call_from(
        span({"gen_ai.operation.name": "chat"} | prompt),
        span(GEN_AI | content | prompt),
        resource={
            "service.name": "researcher",
            "service.version": "v2",
            "deployment.environment.name": "staging",
        },
    )
    assert (call.source, call.tool, call.time, call.duration_ms) == ("otlp", "search", 1780000000, 250)
    assert (call.agent, call.session, call.release, call.environment) == (
        "researcher",
        "s-1",
        "v2",
        "staging",
    )
    assert (call.request, call.response, call.trace_id, call.error) == (
        {"q": "tides"},
        {"ranks": [1]},
        TRACE,
        None,
    )
    assert "private" not in repr(spooled.records())


def test_a_span_without_content_gives_its_error_without_secrets(call_from, spooled):
    failure = {"exception.type": "OSError", "exception.message": "refused password=opensesame"}
    call = call_from(
        span(GEN_AI, status={"code": 2}, events=[{"name": "exception", "attributes": pairs(failure)}])
    )
    assert (call.error, call.response) == ("OSError: refused password=[redacted]", UNKNOWN)
    assert "opensesame" not in repr(spooled.records())


def test_an_mcp_span(call_from, spooled):
    result = json.dumps({"content": [{"type": "text", "text": '{"rank": 1}'}], "isError": False})
    where = {"server.address": "Docs.example", "server.port": 443, "mcp.session.id": "usable-token"}
    call = call_from(
        span({"mcp.method.name": "tools/call", RESULT: result} | where, name="tools/call search", kind=3)
    )
    assert (call.tool, call.host, call.response) == ("docs.example/search", "docs.example", {"rank": 1})
    assert call.session and "usable-token" not in repr(spooled.records())


@pytest.mark.parametrize(
    ("output", "mime", "expected", "skipped"),
    [
        ('{"rank": 1}', "text/plain", {"rank": 1}, None),
        ("42", "text/plain", "42", None),
        ("42", "application/json", 42, None),
        ("[1] is a footnote", "text/plain", "[1] is a footnote", None),
        ("__REDACTED__", "text/plain", UNKNOWN, None),
        ('[{"rank": 1}, {"ra', "application/json", UNKNOWN, "truncated"),
        ('{"type": "tool", "data": {"content": "[1]", "tool_call_id": "c"}}', "application/json", [1], None),
    ],
)
def test_an_open_inference_span(call_from, output, mime, expected, skipped):
    attributes = {"openinference.span.kind": "TOOL", "output.value": output, "output.mime_type": mime}
    call = call_from(span(attributes, name="search"))
    assert (call.tool, call.response, call.skipped) == ("search", expected, skipped)


def test_a_tool_span_of_an_unknown_convention_is_counted(client, spooled):
    chat = {"gen_ai.operation.name": "chat", "gen_ai.tool.name": "search"}
    client.post("/v1/traces", json=batch(span({"acme.tool_name": "search"}), span(chat), span({"db": "x"})))
    assert (spooled.calls(), spooled.losses()) == ([], {"bad_span": 1})


def test_protobuf_is_answered_in_protobuf_and_unusable_spans_are_reported(client, spooled):
    spans = batch(span(GEN_AI), span({"gen_ai.operation.name": "execute_tool"}))
    body = gzip.compress(read_request(json.dumps(spans).encode(), JSON).SerializeToString())
    response = client.post(
        "/v1/traces", content=body, headers={"content-type": PROTOBUF, "content-encoding": "gzip"}
    )
    assert response.headers["content-type"] == PROTOBUF
    assert ExportTraceServiceResponse.FromString(response.content).partial_success.rejected_spans == 1
    assert (spooled.call().tool, spooled.losses()) == ("search", {"bad_span": 1})


@pytest.mark.parametrize(
    ("media", "encoding", "body", "status", "cause"),
    [
        ("text/plain", "", b"{}", 415, b"application/x-protobuf"),
        (JSON, "", b'{"resourceSpans": [', 400, b"not JSON"),
        (JSON, "", b"[]", 400, b"not an OTLP trace request"),
        (JSON, "", b'{"resourceSpans": [7]}', 400, b"not an OTLP trace request"),
        (PROTOBUF, "", b"\xff\xff", 400, b"not an OTLP trace request"),
        (PROTOBUF, "gzip", b"not gzip", 400, b"compression"),
        (PROTOBUF, "gzip", gzip.compress(bytes(2000)), 413, b"smaller batches"),
        (PROTOBUF, "", bytes(2000), 413, b"smaller batches"),
    ],
    ids=range(8),
)
def test_a_bad_request_is_told_its_cause(client, monkeypatch, media, encoding, body, status, cause):
    monkeypatch.setattr(otlp, "MAX_REQUEST_BYTES", 1000)
    response = client.post(
        "/v1/traces", content=body, headers={"content-type": media, "content-encoding": encoding}
    )
    assert response.status_code == status and cause in response.content


def test_a_full_queue_asks_for_a_retry(client, monkeypatch):
    monkeypatch.setattr(writer, "MAX_QUEUED_BYTES", 0)
    response = client.post("/v1/traces", json=batch(span(GEN_AI)))
    assert (response.status_code, response.headers["retry-after"]) == (503, "2")


def test_only_the_ingest_token_may_send(tmp_path):
    tokens = {"ingest": "i" * 20, "write": "w" * 20}
    with served(Settings(data_dir=tmp_path, web={"tokens": tokens})) as client:
        sent = [
            client.post("/v1/traces", json={}, headers={"authorization": f"Bearer {t}"})
            for t in tokens.values()
        ]
    assert [response.status_code for response in sent] == [200, 401]


def test_a_resent_batch_counts_once(client, spooled):
    for _ in range(2):
        client.post("/v1/traces", json=batch(span(GEN_AI)))
    assert (len(spooled.records()), len(spooled.calls())) == (2, 1)


MCP_AGENT = """
import asyncio
from mcp import Client
from mcp.server import MCPServer
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
server = MCPServer("docs")

@server.tool()
def divide(by: int) -> float:
    return 1 / by

async def main():
    async with Client(server, mode="legacy") as client:
        for by in (1, 0):
            await client.call_tool("divide", {"by": by})

asyncio.run(main())
"""


def test_the_official_mcp_sdks_client_and_server_spans_count_once(client, spooled):
    if not AGENT_PYTHON.exists():
        missing("the agent SDKs")
    environment = clean_environment(
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=str(client.base_url.join("/v1/traces"))
    )
    subprocess.run([AGENT_PYTHON, "-c", MCP_AGENT], env=environment, check=True)
    assert (
        sorted(record.meta["method"] for record in spooled.records())
        == ["mcp_client"] * 2 + ["mcp_server"] * 2
    )
    calls = [(call.tool, call.method, call.error) for call in spooled.calls()]
    assert calls == [("divide", "mcp_client", None), ("divide", "mcp_client", "tool_error")]
