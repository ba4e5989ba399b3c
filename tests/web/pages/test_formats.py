import pytest

from toolpulse.web.pages import formats


def test_only_backticks_are_markup():
    assert formats.prose("a `<b>` & a ` <i>") == "A <code>&lt;b&gt;</code> &amp; a ` &lt;i&gt;"


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-3, "0 s"), (59.6, "1 min"), (3600, "1 h"), (9000, "2 h 30 min"), (90_000, "1 d 1 h")],
)
def test_durations(seconds, text):
    assert formats.duration(seconds) == text


def test_a_share_never_rounds_to_never_or_always():
    shown = [formats.percent(share) for share in (0, 0.0001, 0.025, 0.5, 0.9999, 1)]
    assert shown == ["0%", "<0.1%", "2.5%", "50%", ">99.9%", "100%"]
