import pytest

from tests.support.exchanges import EVENTS, JSON, START, chunk, decode_one, exchange, new_decoder, stream
from tests.support.mcp_messages import URL, answer, call, event, notification, post, reply, request
from toolpulse.calls import DAY, UNKNOWN

SSE = "https://tides.example/sse"
MESSAGES = "https://tides.example/messages/?session_id=0f3a9c1e5b7d4e2f8a6c0b1d3e5f7a9c"
ENDPOINT = b"event: endpoint\ndata: /messages/?session_id=0f3a9c1e5b7d4e2f8a6c0b1d3e5f7a9c\n\n"


def streamed(message, **meta):
    return post(message, streaming=True, response_headers=EVENTS, **meta)


def test_a_json_reply_is_a_call():
    found = decode_one(post(call(q="a"), answer({"rank": 1}), agent="scout"))
    assert (found.tool, found.request, found.response) == ("tides.example/search", {"q": "a"}, {"rank": 1})
    assert (found.source, found.agent, found.host, found.status) == ("mcp", "scout", "tides.example", 200)
    assert found.duration_ms == pytest.approx(20, abs=0.01)


@pytest.mark.parametrize(
    ("meta", "tool"),
    [
        ({"url": "https://hub.example/github/mcp/"}, "hub.example/github/search"),
        ({"url": "https://hub.example/jira/mcp?team=7"}, "hub.example/jira/search"),
        ({"url": "https://hub.example"}, "hub.example/search"),
        ({"tool": "tides"}, "tides/search"),
        ({"url": "https://ruled.example/mcp"}, "ruled/search"),
    ],
)
def test_names_tell_servers_apart(meta, tool):
    rules = {"tools": [{"name": "ruled", "host": "ruled.example"}]}
    assert decode_one(post(call(), answer([]), **meta), decode=rules).tool == tool


def test_a_batch_is_one_call_each():
    batch = [call(1), notification("notifications/initialized"), call(2, "fetch"), call(3, "lost")]
    calls = new_decoder().decode([post(batch, [answer([2], 2), answer([1], 1)])])
    assert {each.tool.rpartition("/")[2]: (each.response, each.error) for each in calls} == {
        "search": ([1], None),
        "fetch": ([2], None),
        "lost": (UNKNOWN, "no reply"),
    }
    assert len({each.id for each in calls}) == 3


def test_the_rest_of_the_protocol_makes_no_calls():
    records = [
        post(request("initialize", protocolVersion="2025-03-26", clientInfo={"name": "c"}), reply({})),
        post(notification("notifications/initialized"), status=202),
        post(request("ping"), reply({})),
        post(reply({}), status=202),
        post(request("resources/read", uri="a:b"), reply({"contents": []})),
        exchange(URL, b"", status=405),
        exchange(URL, b"", method="DELETE"),
    ]
    decoder = new_decoder()
    assert decoder.decode(records) + decoder.expire(START + DAY) == []
    assert not decoder.take_counts()


def test_other_json_rpc_is_left_alone():
    assert decode_one(post(request("tasks/get", id="t"), reply({}))).tool == "tides.example/mcp tasks/get"


@pytest.mark.parametrize(
    ("response", "meta", "failed", "body"),
    [
        (b"<h1>Bad gateway</h1>", {"status": 502}, True, "<h1>Bad gateway</h1>"),
        (b"<h1>Sign in</h1>", {}, False, "<h1>Sign in</h1>"),
        ({"error": "invalid_token"}, {"status": 401}, True, {"error": "invalid_token"}),
        ({"jsonrpc": "2.0", "id": None, "error": {"code": 1}}, {"status": 404}, True, {"error": {"code": 1}}),
        (b"", {"status": None, "error": "connection_refused"}, True, UNKNOWN),
        (b"", {"response_skipped": "too_large"}, False, UNKNOWN),
    ],
)
def test_what_comes_in_place_of_a_reply(response, meta, failed, body):
    found = decode_one(post(call(), response, **meta))
    assert (found.tool, found.failed, found.response) == ("tides.example/search", failed, body)


def test_an_oversized_request_is_named_by_its_headers():
    headers = {"mcp-method": "tools/call", "mcp-name": "upload"}
    found = decode_one(exchange(URL, method="POST", request_headers=headers, request_skipped="too_large"))
    assert (found.tool, found.error, found.skipped) == ("tides.example/upload", None, "too_large")


def test_a_streamed_reply_counts_when_it_arrives_however_it_is_cut():
    head = streamed(call())
    data = b": ping\n\n" + event(notification("notifications/progress")) + event(answer({"rank": 1}))
    pieces = [chunk(head, n, data[n : n + 1], time=START + 2) for n in range(len(data))]
    decoder = new_decoder()
    [found] = decoder.decode([head, *pieces])
    assert (found.response, found.duration_ms, found.status) == ({"rank": 1}, 2000, 200)
    assert decoder.decode([chunk(head, len(data), b"", last=True)]) == []


@pytest.mark.parametrize("session", [None, "s"])
def test_requests_in_flight_may_share_an_id(session):
    one, two = streamed(call(q=1), mcp_session=session), streamed(call(q=2), mcp_session=session)
    records = [one, two, chunk(two, 0, event(answer([2]))), chunk(one, 0, event(answer([1])))]
    assert [(c.request["q"], c.response) for c in new_decoder().decode(records)] == [(2, [2]), (1, [1])]


@pytest.mark.parametrize("session", [None, "s"])
def test_a_reply_may_come_on_a_resumed_stream_even_after_a_restart(session):
    head, decoder = streamed(call(), mcp_session=session), new_decoder()
    assert decoder.decode([head, chunk(head, 0, event(None, "e1"), last=True)]) == []
    resumed = stream(URL, request_headers=head.meta["request_headers"] | {"last-event-id": "e1"})
    [found] = new_decoder(decoder.dump()).decode([resumed, chunk(resumed, 0, event(answer([1]), "e2"))])
    assert (found.response, found.error) == ([1], None)


def test_a_stream_that_ends_without_its_reply_is_an_error():
    head = streamed(call())
    assert [c.error for c in new_decoder().decode([head, chunk(head, 0, b"", last=True)])] == [
        "stream closed"
    ]


def test_an_oversized_event_is_no_error():
    head = streamed(call())
    records = [head, chunk(head, 0, event(answer("x" * 5000)), last=True)]
    [found] = new_decoder(decode={"max_body_bytes": 1024}).decode(records)
    assert (found.skipped, found.error) == ("too_large", None)


def test_an_endless_stream_of_notifications_holds_nothing():
    head, decoder = stream(URL, request_headers=JSON | {"mcp-session-id": "s"}), new_decoder()
    decoder.decode([head])
    before = len(decoder.dump())
    assert (
        decoder.decode(chunk(head, n, event(notification("notifications/message"), n)) for n in range(500))
        == []
    )
    assert len(decoder.dump()) < before + 100


@pytest.mark.parametrize("reply_first", [False, True])
def test_http_and_sse_pairs_across_connections_in_either_order(reply_first):
    head = stream(SSE, agent="scout")
    pair = [post(call(q="a"), b"Accepted", MESSAGES, status=202), chunk(head, 1, event(answer([1])))]
    [found] = new_decoder().decode([head, chunk(head, 0, ENDPOINT), *(pair[::-1] if reply_first else pair)])
    assert (found.tool, found.request, found.response) == ("tides.example/search", {"q": "a"}, [1])
    assert (found.agent, found.duration_ms) == ("scout", 2000)
    assert "0f3a9c1e" not in repr(found)


def test_http_and_sse_keeps_sessions_apart():
    one, two = stream(SSE), stream(SSE)
    records = [
        *(one, chunk(one, 0, ENDPOINT), two, chunk(two, 0, ENDPOINT.replace(b"0f3a", b"77aa"))),
        post(call(q=1), b"", MESSAGES, status=202),
        post(call(q=2), b"", MESSAGES.replace("0f3a", "77aa"), status=202),
        *(chunk(two, 1, event(answer([2]))), chunk(one, 1, event(answer([1])))),
    ]
    assert [(c.request["q"], c.response) for c in new_decoder().decode(records)] == [(2, [2]), (1, [1])]


def test_http_and_sse_in_a_recording_has_no_latency():
    whole = exchange(SSE, ENDPOINT + event(answer([1])), response_headers=EVENTS, duration_ms=90_000)
    [found] = new_decoder().decode([whole, post(call(), b"", MESSAGES, status=202, time=START + 5)])
    assert (found.response, found.duration_ms) == ([1], None)


def test_http_and_sse_goes_on_after_a_restart_and_invents_no_error():
    head, decoder = stream(SSE), new_decoder()
    decoder.decode([head, chunk(head, 0, ENDPOINT), chunk(head, 1, event(answer(["private"], 1)))])
    assert b"private" not in decoder.dump()
    records = [post(call(n), b"", MESSAGES, status=202) for n in (1, 2)] + [
        chunk(head, 2, event(answer([2], 2)))
    ]
    calls = new_decoder(decoder.dump()).decode(records)
    assert [(c.response, c.error) for c in calls] == [(UNKNOWN, None), ([2], None)]


def test_a_post_whose_stream_was_never_seen_is_no_error():
    decoder = new_decoder()
    decoder.decode([post(call(), b"", MESSAGES, status=202)])
    assert [(c.tool, c.error) for c in decoder.expire(START + DAY)] == [("tides.example/search", None)]


def test_any_other_stream_is_plain_http():
    head = stream(SSE)
    [found] = new_decoder().decode([head, chunk(head, 0, b'data: {"n": 1}\n\n' + ENDPOINT, last=True)])
    assert (found.tool, found.response[0]) == ("GET tides.example/sse", {"n": 1})
