import pytest

from toolpulse.probes.checks.patterns import compiled, is_found


@pytest.mark.parametrize(
    ("pattern", "text", "found"),
    [
        (r"(?i)\barr\b.*\$\d", "The ARR is $5", True),
        (r"^\d+$", "42\r\n", True),
        (r"\w+ é", "\ud800 Zoë é", True),
        (r"^(\w+\s?)+$", "word " * 10_000 + "!", False),
    ],
    ids=["flags", "line end", "lone surrogate", "would backtrack"],
)
def test_a_pattern_is_searched_for(pattern, text, found):
    assert is_found(pattern, text) == found


@pytest.mark.parametrize(("pattern", "reason"), [("(a", "unclosed group"), ("(?!a)", "look-around")])
def test_a_pattern_that_cannot_run_says_why(pattern, reason):
    with pytest.raises(ValueError, match=reason):
        compiled(pattern)
