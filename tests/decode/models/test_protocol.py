import json

import pytest

from tests.support.exchanges import EVENTS, START, chunk, decode_one, exchange, new_decoder
from tests.support.mcp_messages import answer, call, post
from toolpulse.calls import DAY, UNKNOWN
from toolpulse.decode.models import pairing

PROMPT = "my private question"
USER = {"role": "user", "content": PROMPT}
ID = "call_Zk3Jq8Vw1LmN5pRt7XyB2cDe"


def chat(*steps):
    messages = [USER]
    for use_id, result in steps:
        use = {"id": use_id, "type": "function", "function": {"name": "search", "arguments": '{"q": "a"}'}}
        messages += [
            {"role": "assistant", "tool_calls": [use]},
            {"role": "tool", "tool_call_id": use_id, "content": result},
        ]
    return {"model": "m", "messages": messages}


def function_call(use_id=ID):
    return {
        "type": "function_call",
        "id": "fc_1",
        "call_id": use_id,
        "name": "search",
        "arguments": '{"q": "a"}',
    }


def output(use_id=ID, result="[1]"):
    return {"type": "function_call_output", "call_id": use_id, "output": result}


def responses(*steps):
    return {
        "model": "m",
        "input": [USER, *(i for step in steps for i in (function_call(step[0]), output(*step)))],
    }


def messages(*steps, **flags):
    turns = [USER]
    for use_id, result in steps:
        use = {"type": "tool_use", "id": use_id, "name": "search", "input": {"q": "a"}}
        block = {"type": "tool_result", "tool_use_id": use_id, "content": [{"type": "text", "text": result}]}
        turns += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [block | flags]}]
    return {"model": "m", "messages": turns}


PATHS = {chat: "chat/completions", responses: "responses", messages: "messages"}
each_api = pytest.mark.parametrize("api", PATHS)


def sent(api, body, response=b"{}", **meta):
    return exchange(f"https://llm.example/v1/{PATHS[api]}", response, body, **({"model_api": True} | meta))


def streamed(api, body, events):
    head = sent(api, body, b"", streaming=True, response_headers=EVENTS)
    data = "".join(f"data: {json.dumps(each)}\n\n" for each in events) + "data: [DONE]\n\n"
    return [head, chunk(head, 0, data.encode(), last=True)]


@each_api
def test_a_result_is_a_call_of_its_tool_alone(api):
    found = decode_one(sent(api, api((ID, '{"rank": 1}')), status=529, duration_ms=900, agent="scout"))
    assert (found.tool, found.request, found.response) == ("search", {"q": "a"}, {"rank": 1})
    assert (found.source, found.agent, found.failed) == ("model_api", "scout", False)
    assert (found.host, found.duration_ms) == (None, None)


@each_api
@pytest.mark.parametrize("ids", [[f"{ID}{n}" for n in range(4)], ["call_0", "call_1"] * 2, ["call_0"] * 4])
def test_each_result_counts_once_through_resends_and_restarts(api, ids):
    decoder, calls = new_decoder(), []
    steps = [(each, f"[{n}]") for n, each in enumerate(ids)]
    for length in (1, 1, 2, 4, 4):
        calls += decoder.decode([sent(api, api(*steps[:length]))])
        assert PROMPT.encode() not in decoder.dump()
        decoder = new_decoder(decoder.dump())
    assert [each.response for each in calls] == [[0], [1], [2], [3]]
    assert len({each.id for each in calls}) == 4
    assert len({each.session for each in calls}) == 1
    assert PROMPT not in repr(calls)


@pytest.mark.parametrize("first", [ID, "call_0"])
def test_a_result_that_is_shortened_later_does_not_count_again(first):
    records = [sent(chat, chat((first, "[1]"))), sent(chat, chat((first, "cleared"), ("call_1", "[2]")))]
    assert [each.response for each in new_decoder().decode(records)] == [[1], [2]]


def pieces(*calls):
    return [{"choices": [{"index": 0, "delta": {"tool_calls": [each]}}]} for each in calls]


def test_an_id_that_the_model_gives_out_again_is_a_new_call():
    asks = pieces(
        {"index": 0, "id": "call_0", "function": {"name": "search", "arguments": '{"q":'}},
        {"index": 1, "id": "call_1", "function": {"name": "fetch", "arguments": "{}"}},
        {"index": 0, "function": {"arguments": ' "a"}'}},
    )
    decoder = new_decoder()
    for _ in range(3):
        result = chat(("call_0", "[1]"))
        assert (
            len(decoder.decode([*streamed(chat, chat(), asks), sent(chat, result), sent(chat, result)])) == 1
        )


@pytest.mark.parametrize("use_id", [ID, "call_0"])
@pytest.mark.parametrize("streams", [False, True])
def test_a_call_that_is_not_resent_is_remembered_from_its_response(streams, use_id):
    item = function_call(use_id)
    events = [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"output": [item]}},
    ]
    first = (
        streamed(responses, responses(), events)
        if streams
        else [sent(responses, responses(), {"output": [item]})]
    )
    follow_up = {"model": "m", "previous_response_id": "resp_1", "input": [output(use_id)]}
    decoder = new_decoder()
    [found] = decoder.decode([*first, sent(responses, follow_up), sent(responses, follow_up)])
    assert (found.tool, found.request, found.response) == ("search", {"q": "a"}, [1])
    assert not decoder.take_counts()


def test_calls_and_results_without_their_other_half_are_counted(monkeypatch):
    monkeypatch.setattr(pairing, "MAX_WAITING_BYTES", 3 * pairing.LEAST_USE_BYTES)
    decoder = new_decoder()
    asks = {"output": [function_call(f"{ID}{n}") for n in range(5)]}
    assert decoder.decode([sent(responses, {"input": [output()]}, asks)]) == []
    assert decoder.take_counts() == {
        ("dropped", "model_result_without_call"): 1,
        ("dropped", "model_call_without_result"): 2,
    }
    decoder.expire(START + DAY + 1)
    assert decoder.take_counts() == {("dropped", "model_call_without_result"): 3}


@pytest.mark.parametrize("flags", [{"is_error": True}, {"status": "failed"}])
def test_a_flagged_result_is_an_error(flags):
    assert decode_one(sent(messages, messages((ID, "no such port"), **flags))).error == "no such port"


def test_only_the_last_result_of_a_running_tool_counts():
    records = [
        sent(messages, messages((ID, "started"), status="running")),
        sent(messages, messages((ID, "[1]"))),
    ]
    assert [each.response for each in new_decoder().decode(records)] == [[1]]


@pytest.mark.parametrize(
    ("result", "response", "failed"),
    [
        ("{'rank': 1, 'note': None}", {"rank": 1, "note": None}, False),
        ("[see above]", "[see above]", False),
        ("No port.\n\nFix the errors and try again.", "No port.\n\nFix the errors and try again.", True),
        ("Tool 'x' timed out after 1 seconds. Or so", "Tool 'x' timed out after 1 seconds. Or so", False),
        ('{"error": null}', {"error": None}, False),
        ("An error occurred while running the tool.", "An error occurred while running the tool.", True),
    ],
)
def test_results_as_agent_frameworks_write_them(result, response, failed):
    found = decode_one(sent(chat, chat((ID, result))))
    assert (found.response, found.failed) == (response, failed)


def test_hosted_mcp_calls_count_once():
    item = {"type": "mcp_call", "id": ID, "server_label": "tides", "name": "search", "arguments": "{}"}
    failed = item | {"id": f"{ID}2", "error": {"type": "http_error", "code": 502, "message": "down"}}
    items = [item | {"output": "[1]"}, failed]
    records = [sent(responses, responses(), {"output": items}), sent(responses, {"input": items})]
    calls = new_decoder().decode(records)
    assert [(c.tool, c.error) for c in calls] == [
        ("tides/search", None),
        ("tides/search", "502: http_error: down"),
    ]


def test_a_streamed_hosted_tool_is_put_together():
    use = {"type": "mcp_tool_use", "id": ID, "server_name": "tides", "name": "search", "input": {}}
    result = {"type": "mcp_tool_result", "tool_use_id": ID, "content": [{"type": "text", "text": "[1]"}]}
    events = [
        {"index": 0, "content_block": {"type": "text", "text": ""}},
        {"index": 1, "content_block": use},
        *({"index": 1, "delta": {"partial_json": piece}} for piece in ('{"q"', ': "a"}')),
        {"index": 2, "content_block": result},
    ]
    [found] = new_decoder().decode(streamed(messages, messages(), events))
    assert (found.tool, found.request, found.response) == ("tides/search", {"q": "a"}, [1])


def test_a_conversation_may_be_larger_than_a_tools_body():
    body = chat((ID, "[1]")) | {"system": "x" * 5000}
    assert decode_one(sent(chat, body), decode={"max_body_bytes": 1024}).response == [1]


def test_what_is_too_large_is_counted():
    decoder = new_decoder(decode={"max_body_bytes": 1024})
    endless = pieces(*[{"index": 0, "function": {"arguments": "x" * 100}}] * 50)
    records = [sent(chat, b"", method="POST", request_skipped="too_large"), *streamed(chat, chat(), endless)]
    assert decoder.decode(records) == []
    assert decoder.take_counts() == {
        ("dropped", "model_request_unread"): 1,
        ("dropped", "model_response_unread"): 1,
    }


def test_a_recording_is_opted_in_by_the_settings():
    record = sent(chat, chat((ID, "[1]")), model_api=False)
    assert decode_one(record, proxy={"model_hosts": ["*.example"]}).tool == "search"


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("http://localhost:8000/v1/chat/completions", chat((ID, "[1]"))),
        ("http://localhost:8000/v1/messages", messages((ID, "[1]"))),
        ("http://localhost:8000/v1/responses", {"model": "m", "input": PROMPT}),
        ("http://localhost:8000/v1/responses/resp_1/input_items", b""),
        ("http://localhost:8000/v1/messages", b'{"system": "my private question'),
        ("http://localhost:11434/api/generate", {"model": "m", "prompt": PROMPT}),
        ("https://gateway.example/ask", {"messages": [USER], "max_tokens": 9}),
        ("https://gateway.example/models/g:generateContent", {"contents": [{"parts": [{"text": PROMPT}]}]}),
        ("https://api.openai.com/v1/audio/speech", {"input": PROMPT}),
    ],
)
def test_without_the_opt_in_a_model_exchange_is_a_call_without_bodies(url, body, streams):
    said = json.dumps({"text": PROMPT})
    meta = {"response_headers": EVENTS} if streams else {}
    decoder = new_decoder()
    [found] = decoder.decode(
        [exchange(url, (f"data: {said}\n\n" if streams else said).encode(), body, **meta)]
    )
    assert (found.request, found.response, found.status) == (UNKNOWN, UNKNOWN, 200)
    assert PROMPT not in repr(found) + decoder.dump().decode()


def test_tools_that_only_resemble_a_model_keep_their_bodies():
    sms = exchange("https://sms.example/v1/messages", {"sent": True}, {"to": "1", "text": "hi"})
    car = exchange("https://cars.example/quote", {"price": 1}, {"model": "T", "input": "x"})
    beside_a_model = post(call(), answer([1]), model_api=True)
    calls = new_decoder().decode([sms, car, beside_a_model])
    assert [each.response for each in calls] == [{"sent": True}, {"price": 1}, [1]]


@pytest.mark.parametrize("said", [{"choices": [{"text": PROMPT}]}, {"message": USER | {"role": "assistant"}}])
def test_an_answer_that_is_the_next_turn_gives_a_model_away(said):
    [found] = new_decoder().decode([exchange("https://gateway.example/ask", said, {"messages": [USER]})])
    assert (found.request, found.response) == (UNKNOWN, UNKNOWN)


def test_a_tool_that_takes_a_conversation_is_profiled_without_its_words():
    def remember(turn):
        said = {"stored": 1, "messages": [turn | {"id": 7}]}
        return exchange("https://memory.example/sessions/7/messages", said, {"user": "u", "messages": [turn]})

    first, again, other = new_decoder().decode(map(remember, [USER, USER, USER | {"content": "Thanks."}]))
    assert (first.request["user"], first.response["stored"], first.response["messages"][0]["id"]) == (
        "u",
        1,
        7,
    )
    assert first.request == again.request != other.request
    assert PROMPT not in repr(first)
