from itertools import product

from toolpulse.calls import Call
from toolpulse.profile.call_pattern import LONE
from toolpulse.profile.replies import MOST_TEMPLATES, Replies


def test_more_error_texts_than_are_kept_make_room():
    texts = [f"refused {'z' * a} {'y' * b}" for a, b in product(range(1, 15), repeat=2)]
    calls = [Call(id="", source="log", time=1.0, tool="t", error=text) for text in texts]
    replies = Replies()
    replies.follow(calls, [LONE] * len(calls), [False] * len(calls))
    assert MOST_TEMPLATES // 2 <= len(replies.known) <= MOST_TEMPLATES
    assert all(known.failed for known in replies.known.values())
