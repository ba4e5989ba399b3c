"""A published rule, in the real proxy, in MCP's streams and in the decorator."""

import gzip
import json
import random
from functools import cache

import pytest

import toolpulse
from tests.support.service import ProxyOnly
from tests.support.shielding import book_of, broken, order, quoted_prices
from tests.support.upstream import Upstream
from toolpulse.capture.sdk import recording
from toolpulse.shield import book, outcomes
from toolpulse.shield.mcp import Conversation
from toolpulse.shield.streams import Events, Lines

HEALTHY = order(random.Random(1))
QUOTED = quoted_prices(HEALTHY)
HOPELESS = HEALTHY | {"lines": [{"sku": "pine", "price": "n/a"}]}
JSON = {"Content-Type": "application/json"}


@cache
def bench():
    return broken(quoted_prices)


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shielded")
    (folder / "data").mkdir()
    book.write(folder / "data", book_of(bench()))
    with (
        ProxyOnly(folder) as proxy,
        Upstream() as tool,
        proxy.client(headers={"X-ToolPulse-Tool": "orders"}) as client,
    ):

        def ask(path, route, method="GET"):
            tool.routes[path] = route
            answer = client.request(method, tool.url + path)
            [record] = proxy.recorded(tool.url + path)
            return answer, record

        yield ask


def test_a_repaired_answer_has_true_headers_and_the_monitor_gets_the_original(proxied):
    packed = gzip.compress(json.dumps(QUOTED).encode())
    headers = JSON | {"Content-Encoding": "gzip", "ETag": '"v2"', "Cache-Control": "max-age=600"}
    answer, record = proxied("/packed", lambda call: call.reply(packed, headers=headers))
    assert (answer.json(), answer.headers["x-toolpulse-shield"]) == (HEALTHY, "repaired")
    assert int(answer.headers["content-length"]) == len(answer.content)
    assert ("etag" in answer.headers, answer.headers["cache-control"]) == (False, "no-store")
    assert (record.response, record.meta["shield"]) == (packed, "repaired")


def test_a_healthy_answer_stays_byte_for_byte(proxied):
    body = json.dumps(HEALTHY, indent=3).encode() + b"\r\n"
    answer, record = proxied("/healthy", lambda call: call.reply(body, headers=JSON | {"ETag": '"v1"'}))
    assert (answer.content, answer.headers["etag"]) == (body, '"v1"')
    assert "x-toolpulse-shield" not in answer.headers and "shield" not in record.meta


def test_a_read_is_blocked_with_a_problem_document_and_a_write_is_not(proxied):
    answer, record = proxied("/read", lambda call: call.reply(HOPELESS))
    assert (answer.status_code, answer.headers["content-type"]) == (502, "application/problem+json")
    assert (record.meta["status"], record.meta["shield"]) == (200, "blocked")
    answer, record = proxied("/write", lambda call: call.reply(HOPELESS), "POST")
    assert (answer.json(), record.meta["shield"]) == (HOPELESS, "may_have_written")


def test_an_oversized_answer_in_chunks_goes_through_whole_and_is_counted(proxied):
    body = json.dumps(QUOTED | {"note": "x" * outcomes.MAX_ANSWER_BYTES}).encode()

    def route(call):
        call.start_stream("application/json")
        for start in range(0, len(body) + 2**16, 2**16):
            call.chunk(body[start : start + 2**16])

    answer, record = proxied("/large", route)
    assert (answer.content == body, record.meta["shield"]) == (True, "too_large")


def test_an_answer_that_stalls_is_let_go(tmp_path):
    (tmp_path / "data").mkdir()
    book.write(tmp_path / "data", book_of(bench()))

    def route(call):
        call.start_stream("application/json")
        call.chunk(b'{"lines": [')

    with ProxyOnly(tmp_path) as proxy, Upstream() as tool, proxy.client() as client:
        tool.routes["/"] = route
        with client.stream("GET", tool.url, headers={"X-ToolPulse-Tool": "orders"}) as answer:
            assert next(answer.iter_raw()) == b'{"lines": ['


def reply(body):
    result = {"content": [{"type": "text", "text": json.dumps(body)}], "structuredContent": body}
    return json.dumps({"jsonrpc": "2.0", "id": 7, "result": result})


def through(kind, data, size=11, **more):
    rule, conversation = book.Book(book_of(bench(), **more)).rule("orders", None), Conversation()
    conversation.sent({"id": 7, "method": "tools/call", "params": {"name": "orders"}}, lambda _: rule, False)
    stream, pieces = kind(conversation), (data[at : at + size] for at in range(0, len(data) + size, size))
    return b"".join(map(stream.feed, pieces))


@pytest.mark.parametrize(
    ("kind", "frame"), [(Lines, "{}\n"), (Events, ": hi\r\n\r\nid: 4\r\ndata: {}\r\n\r\n")]
)
def test_mcp_keeps_text_and_structured_content_in_step(kind, frame):
    opening, ending = frame.split("{}")
    healthy = frame.format(reply(HEALTHY)).encode()
    assert through(kind, healthy) == healthy
    passed = through(kind, frame.format(reply(QUOTED)).encode()).decode()
    assert passed.startswith(opening) and passed.endswith(ending)
    result = json.loads(passed.removeprefix(opening))["result"]
    assert result["structuredContent"] == json.loads(result["content"][0]["text"]) == HEALTHY
    assert result["_meta"] == {"toolpulse/shield": "repaired"}


def test_mcp_blocks_only_a_tool_that_declares_that_it_reads():
    hopeless = f"{reply(HOPELESS)}\n".encode()
    assert through(Lines, hopeless) == hopeless
    result = json.loads(through(Lines, hopeless, blockable=["mcp"]))["result"]
    assert (result["isError"], "structuredContent" in result) == (True, False)


@pytest.fixture
def decorated(tmp_path, monkeypatch):
    def with_book(content):
        book.write(tmp_path, content)
        monkeypatch.setenv("TOOLPULSE_DATA_DIR", str(tmp_path))
        toolpulse.configure()
        return toolpulse.tool(name="orders")(lambda answer: answer)

    yield with_book
    monkeypatch.undo()
    recording.configure()


def test_the_decorator_repairs_a_copy_and_raises_for_the_rest(decorated):
    tool = decorated(book_of(bench(), blockable=["function"]))
    assert tool(HEALTHY) is HEALTHY
    assert (tool(QUOTED), QUOTED) == (HEALTHY, quoted_prices(HEALTHY))
    with pytest.raises(toolpulse.Blocked, match="Do not guess"):
        tool(HOPELESS)


@pytest.mark.parametrize(
    "content", [lambda: book_of(bench(), age=book.LIFETIME + 60), lambda: b'{"format": 1, "ru']
)
def test_an_expired_or_damaged_rule_lets_the_original_through(decorated, content):
    assert decorated(content())(QUOTED) is QUOTED
