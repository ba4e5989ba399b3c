from tests.support.exchanges import decode_one, exchange, new_decoder
from toolpulse.calls import UNKNOWN

URL = "https://node.example/rpc"


def ask(method, number=None, **more):
    return {"jsonrpc": "2.0", "method": method, **({} if number is None else {"id": number}), **more}


def test_a_method_is_a_tool_and_its_result_the_answer():
    call = decode_one(exchange(URL, {"jsonrpc": "2.0", "id": "1", "result": []}, ask("logs", 1, params=[5])))
    assert (call.tool, call.request, call.response, call.error) == ("node.example/rpc logs", [5], [], None)


def test_a_batch_is_paired_by_id():
    replies = [{"id": "1", "error": {"code": -32602, "message": "bad"}}, {"id": 1, "result": None}]
    calls = new_decoder().decode(
        [exchange(URL, replies, [ask("a", 1), ask("b", "1"), ask("c", 2), ask("d")])]
    )
    assert [(call.tool[-1], call.error) for call in calls] == [
        ("a", None),
        ("b", "-32602: bad"),
        ("c", "no reply in the batch"),
        ("d", None),
    ]
    assert (calls[0].response, calls[3].response) == (None, UNKNOWN)
    assert len({call.id for call in calls}) == 4


def test_a_refused_batch_fails_every_call():
    refusal = {"id": None, "error": {"code": -32600, "message": "too many"}}
    calls = new_decoder().decode([exchange(URL, refusal, [ask("a", 1), ask("b", 2)], tool="chain")])
    assert [(call.tool, call.error) for call in calls] == [(f"chain {m}", "-32600: too many") for m in "ab"]


def test_a_page_in_place_of_a_reply_stays_with_the_method():
    call = decode_one(exchange(URL, b"<html>", ask("a", 1)))
    assert (call.tool, call.response) == ("node.example/rpc a", "<html>")


def test_a_rest_body_with_a_method_field_is_not_claimed():
    assert decode_one(exchange(URL, {}, {"method": "card", "id": 1})).tool == "POST node.example/rpc"
