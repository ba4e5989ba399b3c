import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.exchanges import START
from tests.support.mcp_messages import Pipe, answer, call, notification, reply, request, text
from toolpulse.calls import DAY, UNKNOWN
from toolpulse.decode.mcp import pairing

DONE = {"content": [text({"rank": 1})]}


def test_replies_pair_by_id_whatever_else_is_said():
    pipe = Pipe()
    pipe.client(call(1, q="a"))
    pipe.client(call(2, "fetch"))
    assert pipe.server(request("sampling/createMessage", 1)) == []
    assert pipe.client(reply({"content": text("a model's words")}, 1)) == []
    assert pipe.server(notification("notifications/progress", progress=1)) == []
    [second] = pipe.server(answer({"n": 2}, 2))
    [first] = pipe.server(answer({"n": 1}, 1))
    assert (first.tool, first.request, first.response) == ("tides/search", {"q": "a"}, {"n": 1})
    assert (first.time, first.duration_ms, first.source, first.session) == (START, 6000, "mcp_stdio", "c1")
    assert (second.tool, second.response) == ("tides/fetch", {"n": 2})


def test_two_processes_may_use_the_same_id():
    one = Pipe()
    two = Pipe(one.decoder, "c2")
    one.client(call(q="one"))
    two.client(call(q="two"))
    assert one.server(answer([]))[0].request == {"q": "one"}
    assert two.server(answer([]))[0].request == {"q": "two"}


def test_a_protocol_error_is_an_error():
    pipe = Pipe()
    pipe.client(call())
    [found] = pipe.server({"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "Unknown tool"}})
    assert found.error == "-32602: Unknown tool"


def test_a_call_joins_the_trace_in_its_meta():
    pipe = Pipe()
    pipe.client(request("tools/call", name="search", _meta={"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}))
    [found] = pipe.server(answer([]))
    assert (found.trace_id, found.span_id) == ("ab" * 16, "cd" * 8)


@pytest.mark.parametrize(
    "interim",
    [
        reply({"resultType": "input_required", "requestState": "k9"}),
        {"jsonrpc": "2.0", "id": 1, "error": {"code": -32042, "message": "Open the URL"}},
    ],
)
def test_an_interim_reply_and_its_follow_up_are_one_call(interim):
    pipe = Pipe()
    pipe.client(call(q="a"))
    assert pipe.server(interim) == []
    pipe.client(request("tools/call", 2, name="search", arguments={"q": "a"}, requestState="k9"))
    [found] = pipe.server(reply(DONE, 2))
    assert (found.request, found.response) == ({"q": "a"}, {"rank": 1})
    assert pipe.decoder.expire(START + 2 * DAY) == []


def test_a_task_of_2025_ends_with_its_result():
    pipe = Pipe()
    pipe.client(call(q="a"))
    assert pipe.server(reply({"task": {"taskId": "t", "status": "working"}})) == []
    pipe.client(request("tasks/get", 2, taskId="t"))
    assert pipe.server(reply({"taskId": "t", "status": "completed"}, 2)) == []
    pipe.client(request("tasks/result", 3, taskId="t"))
    [found] = pipe.server(reply(DONE, 3))
    assert (found.tool, found.request, found.response) == ("tides/search", {"q": "a"}, {"rank": 1})


@pytest.mark.parametrize("polled", [True, False])
@pytest.mark.parametrize(
    ("ending", "response", "error"),
    [
        ({"status": "completed", "result": DONE}, {"rank": 1}, None),
        ({"status": "completed", "result": {"content": [text("no")], "isError": True}}, "no", "no"),
        ({"status": "failed", "error": {"code": 1}}, {"error": {"code": 1}}, "1"),
        ({"status": "failed"}, UNKNOWN, "task failed"),
        ({"status": "cancelled"}, UNKNOWN, None),
    ],
)
def test_a_task_of_2026_ends_once(polled, ending, response, error):
    pipe, calls = Pipe(), []
    pipe.client(call())
    calls += pipe.server(reply({"resultType": "task", "taskId": "t", "status": "working"}))
    for number, state in enumerate([{"status": "input_required"}, ending, ending], 2):
        if polled:
            pipe.client(request("tasks/get", number, taskId="t"))
            calls += pipe.server(reply({"taskId": "t"} | state, number))
        else:
            calls += pipe.server(notification("notifications/tasks", taskId="t", **state))
    assert [(each.response, each.error) for each in calls] == [(response, error)]


def test_a_task_that_nobody_collects_is_no_error():
    pipe = Pipe()
    pipe.client(call())
    pipe.server(reply({"resultType": "task", "taskId": "t"}))
    assert pipe.decoder.expire(START + 3600) == []
    [found] = pipe.decoder.expire(START + DAY + 1)
    assert (found.error, found.response) == (None, UNKNOWN)


def test_a_request_without_a_reply_ends_as_an_error_and_is_counted():
    pipe = Pipe()
    pipe.client(call())
    assert pipe.decoder.expire(START + 599) == []
    assert [each.error for each in pipe.decoder.expire(START + 601)] == ["no reply"]
    assert pipe.decoder.take_counts() == {("dropped", "mcp_unanswered"): 1}


@pytest.mark.parametrize(("waited", "error"), [(0.2, None), (30, "timeout")])
def test_a_cancelled_call_is_an_error_only_after_a_wait(waited, error):
    pipe = Pipe()
    pipe.client(call())
    [found] = pipe.client(notification("notifications/cancelled", requestId=1), time=START + waited)
    assert (found.error, found.response) == (error, UNKNOWN)
    assert pipe.server(answer([])) == []


def test_a_server_that_exits_fails_the_calls_in_flight():
    pipe = Pipe()
    pipe.client(call())
    assert [each.error for each in pipe.record(closed="server")] == ["server exited"]


def test_a_reply_that_may_have_been_lost_is_no_error():
    pipe = Pipe()
    pipe.client(call())
    pipe.number += 1
    assert [each.error for each in pipe.record(closed="server")] == [None]


def test_waiting_requests_stay_within_their_budget(monkeypatch):
    monkeypatch.setattr(pairing, "MAX_WAITING_BYTES", 100_000)
    pipe = Pipe()
    calls = [each for n in range(10) for each in pipe.client(call(n, q="x" * 30_000))]
    assert [each.error for each in calls] == [None] * 7
    assert pipe.decoder.take_counts() == {("dropped", "mcp_unanswered"): 7}


def test_a_restart_keeps_the_pairing_but_never_the_arguments():
    pipe = Pipe()
    pipe.client(call(q="confidential"))
    assert b"confidential" not in pipe.decoder.dump()
    pipe.restart()
    [found] = pipe.server(reply(DONE))
    assert (found.request, found.response, found.error) == (UNKNOWN, {"rank": 1}, None)


@pytest.mark.parametrize("order", [("jsonrpc", "id", "result"), ("result", "jsonrpc", "id")])
def test_an_oversized_reply_still_ends_its_call(order):
    pipe = Pipe()
    pipe.client(call(7))
    message = reply({"id": 3, "content": [text("x" * 5000)]}, 7)
    line = json.dumps({key: message[key] for key in order}).encode()
    [found] = pipe.server(line[:512] + line[-512:], skipped="too_large")
    assert (found.skipped, found.error) == ("too_large", None)


def test_an_oversized_request_keeps_its_answer():
    pipe = Pipe()
    line = json.dumps(call(7, q="x" * 5000)).encode()
    pipe.client(line[:512] + line[-512:], skipped="too_large")
    [found] = pipe.server(reply(DONE, 7))
    assert (found.tool, found.request, found.response) == ("tides/search", UNKNOWN, {"rank": 1})


def test_a_log_line_among_the_messages_is_counted():
    pipe = Pipe()
    assert pipe.server(b"Listening on stdio \xff") == []
    assert pipe.decoder.take_counts() == {("dropped", "mcp_not_a_message"): 1}


WORDS = st.sampled_from(
    [
        *("name", "arguments", "content", "text", "structuredContent", "isError", "result", "task", "taskId"),
        *("tools", "inputSchema", "outputSchema", "properties", "required", "type", "$ref", "anyOf", "#"),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(VALUES, VALUES, VALUES)
def test_no_schema_or_result_costs_a_call(old, new, result):
    pipe = Pipe()
    for schema in (old, new):
        pipe.client(request("tools/list"))
        pipe.server(reply({"tools": [{"name": "search", "inputSchema": schema, "outputSchema": schema}]}))
    pipe.client(call())
    calls = pipe.server(reply({"content": result, "structuredContent": result}))
    pipe.restart()
    assert len(calls) == 1
