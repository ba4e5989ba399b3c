import json

import pytest

from tests.support.mcp_messages import text
from toolpulse.decode.mcp.results import read_result

BOTH = ("structuredContent", "text")
STUB = ("structuredContent", "other text")
HIT = {"rank": 1}
IMAGE = {"type": "image", "mimeType": "image/png", "data": "AAAA"}


@pytest.mark.parametrize(
    ("content", "structured", "body", "carriers"),
    [
        ([text(HIT)], None, HIT, ("text",)),
        ([text("Found one:"), text(HIT), IMAGE], None, HIT, ("text",)),
        ([text(HIT), text(HIT)], None, [HIT, HIT], ("text",)),
        ([text("high"), text("low")], None, "high\nlow", ("text",)),
        ([text("42")], None, "42", ("text",)),
        ([{"type": "resource", "resource": {"uri": "a:b", "text": json.dumps(HIT)}}], None, HIT, ("text",)),
        ([IMAGE], None, [{"type": "image", "mimeType": "image/png"}], ("text",)),
        ([], None, [], ("text",)),
        ([text(HIT)], HIT, HIT, BOTH),
        ([text({"rank": 1.0})], HIT | {"note": None}, HIT | {"note": None}, BOTH),
        ([text([1])], [1], [1], BOTH),
        ([text("See the structured content.")], HIT, HIT, STUB),
        ([text({"rank": "1"})], HIT, HIT | {"(text)": {"rank": "1"}}, STUB),
        ([], HIT, HIT, ("structuredContent",)),
        # What the Python SDK makes of a list, a string, a number, a boolean and None.
        ([text(HIT), text(HIT)], {"result": [HIT, HIT]}, [HIT, HIT], BOTH),
        ([text(HIT)], {"result": [HIT]}, [HIT], BOTH),
        ([], {"result": []}, [], BOTH),
        ([text(HIT)], {"result": json.dumps(HIT)}, HIT, BOTH),
        ([text("7")], {"result": 7}, 7, BOTH),
        ([text("true")], {"result": True}, True, BOTH),
        ([], {"result": None}, None, BOTH),
        ([text({"result": 7})], {"result": 7}, {"result": 7}, BOTH),
    ],
)
def test_the_answer_and_where_it_was_found(content, structured, body, carriers):
    answer = read_result(
        {"content": content} | ({} if structured is None else {"structuredContent": structured})
    )
    assert (answer.body.value, answer.carriers, answer.error) == (body, carriers, None)


def test_a_flagged_error_is_an_error_even_without_text():
    assert read_result({"content": [text("no such port")], "isError": True}).error == "no such port"
    assert read_result({"content": [], "isError": True}).error == "tool error"


def test_a_result_that_is_not_one_is_kept_as_it_came():
    assert read_result("ok").body.value == "ok"
    assert read_result(HIT).body.value == HIT


def test_an_answer_nested_too_deep_is_skipped():
    deep = json.loads("[" * 100 + "]" * 100)
    assert read_result({"content": [], "structuredContent": deep}).body.skipped == "too_deep"
    assert read_result({"content": [text(deep)]}).body.skipped == "too_deep"
