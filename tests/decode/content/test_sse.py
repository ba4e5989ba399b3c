from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from toolpulse.decode.content.sse import Event, EventParser

STREAM = (
    "\ufeffdata: é\r\ndata:two\r\n\r\n: ping\n\nevent: tick\rid: 7\rdata\r\rretry: 5\n\ndata: cut".encode()
)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, len(STREAM))))
def test_events_are_the_same_wherever_chunks_are_cut(cuts):
    parser = EventParser(1024)
    bounds = pairwise([0, *sorted(cuts), len(STREAM)])
    events = [event for start, end in bounds for event in parser.feed(STREAM[start:end], 0.0)]
    assert events == [Event("é\ntwo"), Event("", "tick", "7")]


def test_an_oversized_event_is_not_held_and_the_next_is_read():
    parser = EventParser(100)
    for _ in range(50):
        assert not list(parser.feed(b"data: " + b"x" * 60, 0.0))
        assert parser.held <= 100
    assert list(parser.feed(b"\n\ndata: ok\n\n", 0.0)) == [Event("", skipped="too_large"), Event("ok")]
