"""Spans without content."""

import pytest

from tests.support.exchanges import START, new_decoder
from tests.support.histories import loud, run
from toolpulse.calls import DAY
from toolpulse.spool.records import Record

FAILED = {"error": "TimeoutError"}


def span(offset, session="s", **meta):
    meta |= {"id": f"at {offset}", "time": START + offset, "duration_ms": 500, "session": session}
    return Record("otlp", {"tool": "search", "method": "execute_tool"} | meta)


@pytest.mark.parametrize(
    ("spans", "firsts"),
    [
        ([span(0, **FAILED), span(1), span(2)], [0, 0, 2]),
        ([span(0), span(1)], [0, 1]),
        ([span(0, **FAILED), span(1, "another")], [0, 1]),
        ([span(0, **FAILED), span(0.1), span(1)], [0, 0.1, 0]),
        ([span(0, **FAILED), span(31)], [0, 31]),
        ([span(second, **FAILED) for second in range(5)], [0, 0, 0, 3, 3]),
    ],
    ids=["after a failure", "no failure", "another caller", "in parallel", "too late", "an outage"],
)
def test_a_call_soon_after_its_callers_failure_is_a_repeat(spans, firsts):
    assert [call.first_attempt for call in new_decoder().decode(spans)] == [f"at {each}" for each in firsts]


def test_failures_that_are_retried_raise_both_rates():
    spans = []
    for offset in range(0, 2 * DAY + 30_000, 300):
        session = f"s{offset}"
        if offset < 2 * DAY:
            spans += [span(offset, session), span(offset + 1, session)]
        else:
            spans += [span(offset, session, **FAILED), span(offset + 1, session)]
    [incident] = run(new_decoder().decode(spans)).incidents("page")
    assert {kind for kind, _, _ in loud(incident)} == {"error_rate", "retry_rate"}
