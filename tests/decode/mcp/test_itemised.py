from tests.support.mcp_messages import Pipe, call, reply, text
from toolpulse.decode.mcp.itemised import DECIDING_ANSWERS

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
