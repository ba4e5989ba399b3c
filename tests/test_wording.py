import pytest

from toolpulse import wording


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-3, "0 s"), (59.6, "1 min"), (3600, "1 h"), (9000, "2 h 30 min"), (90_000, "1 d 1 h"), (None, "-")],
)
def test_durations(seconds, text):
    assert wording.duration(seconds) == text


def test_a_share_is_never_rounded_to_never_or_always():
    shown = [wording.percent(share) for share in (0, 0.00001, 0.024, 0.5, 0.996, 0.99999, 1)]
    assert shown == ["0%", "<0.1%", "2.4%", "50%", "99.6%", ">99.9%", "100%"]


def test_a_noun_agrees_with_the_number_as_shown():
    assert [wording.count(n, "call") for n in (0, 1.2, 1200)] == ["0 calls", "1 call", "1,200 calls"]
