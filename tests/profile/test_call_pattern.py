from toolpulse.calls import UNKNOWN, Call
from toolpulse.profile.call_pattern import CallPattern


def memberships(*calls):
    """Each call is its time, its request and its session."""
    made = [Call(id="", source="log", time=t, tool="t", request=r, session=s) for t, r, s in calls]
    return CallPattern().follow(made, [call.time for call in made], [False] * len(made))


def test_a_chain_has_one_retry_whatever_the_order_of_the_keys():
    found = memberships((0, {"a": 1, "b": 2}, "s"), (2, {"b": 2, "a": 1}, "s"), (4, {"a": 1, "b": 2}, "s"))
    assert [(membership.head, membership.retry) for membership in found] == [
        (True, False),
        (False, True),
        (False, False),
    ]


def test_another_sessions_or_an_unknown_request_is_no_retry():
    found = memberships((0, 1, "a"), (1, 1, "b"), (2, UNKNOWN, "a"), (3, UNKNOWN, "a"))
    assert all(membership.head and not membership.retry for membership in found)


def test_polling_is_sampled_once_a_minute_and_is_not_retrying():
    found = memberships(*((time, "same", "s") for time in range(0, 3600, 10)))
    assert sum(membership.retry for membership in found) == 1
    assert sum(membership.head for membership in found[-70:]) == 10


def test_bursts_end_at_a_pause_and_at_twenty_calls():
    found = memberships(*((n, n, "s") for n in range(25)), (200, "later", "s"))
    assert [membership.burst for membership in found] == [1] * 20 + [2] * 5 + [3]
