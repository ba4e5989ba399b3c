import pytest

from tests.support.mcp_messages import Pipe, call, reply, text
from toolpulse.decode.mcp.result_forms import DECIDING_ANSWERS

HIT = {"rank": 1}


def answers(*block_counts):
    pipe, found = Pipe(), []
    for count in block_counts:
        pipe.client(call())
        found += pipe.server(reply({"content": [text(HIT)] * count}))
        pipe.restart()
    return [each.response for each in found]


def test_a_list_of_one_is_still_a_list():
    assert answers(2, 1, 0) == [[HIT, HIT], [HIT], []]


def test_one_odd_answer_does_not_change_how_later_ones_are_read():
    assert answers(*[1] * DECIDING_ANSWERS, 2, 1)[-2:] == [[HIT, HIT], HIT]


def after_upgrade(content, structured, earlier=DECIDING_ANSWERS, then=None):
    """The answer before a server gained structuredContent, and the calls of one after."""
    pipe = Pipe()
    for _ in range(earlier):
        pipe.client(call())
        [before] = pipe.server(reply({"content": content}))
    pipe.restart()
    pipe.client(call())
    content = content if then is None else then
    return before.response, pipe.server(reply({"content": content, "structuredContent": structured}))


@pytest.mark.parametrize(
    ("said", "structured", "is_a_copy"),
    [
        ("High tide is at six.", {"hour": 6}, False),
        ([HIT], {"items": [HIT]}, False),
        (HIT, {"data": HIT}, False),
        (HIT | {"url": "u"}, HIT, True),
        ("7", {"result": 7}, True),
    ],
)
def test_structured_content_beside_unchanged_text_leaves_the_answer_as_it_was(said, structured, is_a_copy):
    before, [found, *added] = after_upgrade([text(said)], structured)
    assert (found.response, found.carriers) == (before, ("structuredContent", "text"))
    expected = [] if is_a_copy else [("tides/search (structuredContent)", structured)]
    assert [(each.tool, each.response) for each in added] == expected


def test_text_that_gives_way_to_structured_content_is_still_a_change():
    _, [stubbed, _] = after_upgrade([text(HIT)], HIT, then=[text("Done.")])
    _, [moved] = after_upgrade([text(HIT)], HIT, then=[])
    assert (stubbed.response, moved.carriers) == ("Done.", ("structuredContent",))


def test_structured_content_that_comes_early_is_the_answer():
    _, [found] = after_upgrade([text("High tide is at six.")], {"hour": 6}, earlier=DECIDING_ANSWERS - 1)
    assert found.response == {"hour": 6}
