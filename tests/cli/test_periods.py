import time

import pytest

from tests.support.stored import START
from toolpulse.cli.periods import parse_range
from toolpulse.errors import ToolPulseError


@pytest.mark.parametrize("text", ["2026-05-20", " 2026-05-20 00:00:00Z", "2026-05-20T02:00+02:00"])
def test_a_time_is_in_utc_unless_it_says_otherwise(text):
    assert parse_range(text, None) == (START, None)


def test_a_span_counts_back_from_now():
    assert parse_range(None, "1.5h")[1] == pytest.approx(time.time() - 5400, abs=60)


@pytest.mark.parametrize(
    ("since", "until", "message"),
    [("yesterday", None, "--since cannot be 'yesterday'"), ("1h", "2h", "must be earlier than --until")],
)
def test_a_bad_range_names_its_flag(since, until, message):
    with pytest.raises(ToolPulseError, match=message):
        parse_range(since, until)
