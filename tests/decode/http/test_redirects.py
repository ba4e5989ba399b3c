import pytest

from tests.support.exchanges import EVENTS, START, chunk, exchange, new_decoder, stream
from tests.support.mcp_messages import call, post, reply, text

OLD, NEW = "https://api.example/v1/search", "https://eu.example/v2/search"


def moved(location=NEW, url=OLD, at=0, status=301, **meta):
    headers = {"location": location}
    return exchange(
        url, b"", status=status, response_headers=headers, time=START + at, duration_ms=100, **meta
    )


def answer(url=NEW, at=0.1, response=None, **meta):
    return exchange(url, response or {"rank": 1}, time=START + at, duration_ms=200, **meta)


def decoded(*records):
    decoder = new_decoder()
    return decoder.decode(records) + decoder.expire(START + 3600)


def test_a_followed_redirect_is_one_call_with_the_targets_answer():
    (found,) = decoded(moved(f"{NEW}?q=a%20b", f"{OLD}?q=a+b"), answer(f"{NEW}?q=a+b"))
    assert (found.tool, found.request) == ("GET api.example/v1/search", {"q": "a b"})
    assert (found.status, found.response, found.redirect, found.followed) == (200, {"rank": 1}, NEW, True)
    assert found.duration_ms == pytest.approx(300, abs=0.01)


def test_each_relative_hop_starts_from_the_one_before():
    hops = [moved(request={"q": 1}), moved("../v3/find", NEW, at=0.1, status=303)]
    (found,) = decoded(*hops, answer("https://eu.example/v3/find", at=0.2))
    assert (found.tool, found.request, found.status) == ("POST api.example/v1/search", {"q": 1}, 200)
    assert found.redirect == "https://eu.example/v3/find"


def test_calls_side_by_side_each_get_their_own_answer():
    redirects = [moved(f"{NEW}?q={q}", f"{OLD}?q={q}") for q in "ab"]
    calls = decoded(*redirects, *(answer(f"{NEW}?q={q}", response={"for": q}) for q in "ba"))
    assert [(each.request["q"], each.response["for"]) for each in calls] == [("b", "b"), ("a", "a")]


@pytest.mark.parametrize(
    "other",
    [
        answer(at=30, session="s1"),
        answer(session="s2"),
        answer(NEW.replace("https", "http")),
        answer(method="DELETE"),
    ],
    ids=["too late", "another session", "another scheme", "another method"],
)
def test_another_request_is_not_taken_for_the_follow_up(other):
    calls = decoded(moved(session="s1"), other)
    assert [(each.status, each.redirect, each.followed) for each in calls] == [
        (200, None, False),
        (301, NEW, False),
    ]


def test_a_redirect_that_is_written_after_its_follow_up_still_counts_as_followed():
    assert [each.followed for each in decoded(answer(at=0.11), moved())] == [False, True]


def test_a_loop_ends():
    calls = decoded(*(moved(OLD, at=hop / 10) for hop in range(30)))
    assert [(each.status, each.followed) for each in calls] == [(301, False)] * 2


def test_no_redirect_is_lost_in_a_crowd():
    assert len(decoded(*(moved(f"{NEW}/{number}") for number in range(1500)))) == 1500


def test_a_waiting_redirect_survives_a_restart_without_its_body():
    decoder = new_decoder()
    assert decoder.decode([moved(request={"note": "marmalade"}, status=308)]) == []
    state = decoder.dump()
    assert b"marmalade" not in state
    (found,) = new_decoder(state).decode([answer(method="POST")])
    assert (found.tool, found.response) == ("POST api.example/v1/search", {"rank": 1})


def test_a_redirect_to_an_event_stream():
    head = stream(NEW, time=START + 0.1, response_headers=EVENTS)
    (found,) = decoded(moved(), head, chunk(head, 0, b"data: [1]\n\n", last=True))
    assert (found.tool, found.response) == ("GET api.example/v1/search", [[1]])


def test_an_mcp_server_behind_a_redirect_has_one_call():
    direct = post(call(), reply({"content": [text("[1]")]}), time=START + 0.1)
    first = post(call(), b"", status=307, time=START, duration_ms=50)
    first.meta["response_headers"] = {"location": direct.meta["url"] + "/"}
    direct.meta["url"] += "/"
    (found,) = decoded(first, direct)
    assert (found.response, found.failed, found.followed) == ([1], False, True)
