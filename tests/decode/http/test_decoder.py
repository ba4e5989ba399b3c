"""Event streams, from chunk to chunk."""

import zlib

from tests.support.exchanges import EVENTS, START, chunk, decode_one, exchange, new_decoder, stream
from toolpulse.calls import DAY, UNKNOWN
from toolpulse.decode.http import decoder as http
from toolpulse.decode.http import rest


def test_a_stream_is_one_call():
    head = stream(request={"q": 1})
    chunks = [
        chunk(head, 0, b'data: {"n"'),
        chunk(head, 1, b":1}\n\ndata: hi\n\ndata: [DONE]\n\n", last=True),
    ]
    (call,) = new_decoder().decode([head, *chunks])
    assert (call.request, call.response, call.duration_ms) == ({"q": 1}, [{"n": 1}, "hi"], 2000)


def test_a_recorded_stream_gives_the_same_answer():
    assert decode_one(exchange(response=b'data: {"n":1}\n\n', response_headers=EVENTS)).response == [{"n": 1}]


def test_a_compressed_stream():
    head = stream(response_headers=EVENTS | {"content-encoding": "gzip"})
    data = zlib.compress(b"data: [1]\n\n", wbits=31)
    (call,) = new_decoder().decode([head, chunk(head, 0, data[:12]), chunk(head, 1, data[12:], last=True)])
    assert call.response == [[1]]


def test_a_broken_stream_is_an_error():
    head = stream()
    (call,) = new_decoder().decode([head, chunk(head, 0, b"", last=True, error="timeout")])
    assert (call.error, call.response) == ("timeout", UNKNOWN)


def test_lost_and_orphaned_chunks_are_counted():
    decoder, head = new_decoder(), stream()
    (call,) = decoder.decode([head, chunk(head, 1, b"data: 1\n\n", last=True), chunk(stream(), 0, b"")])
    assert (call.response, call.skipped) == (UNKNOWN, "interrupted")
    counts = decoder.take_counts()
    assert counts["dropped", "lost_chunk"] == counts["dropped", "orphan_chunk"] == 1


def test_a_stream_open_at_a_restart_is_still_one_call_and_no_body_is_saved():
    decoder, head = new_decoder(), stream(request={"q": "private"}, agent="a")
    assert not decoder.decode([head, chunk(head, 0, b"data: private\n\ndata: private")])
    state = decoder.dump()
    assert b"private" not in state
    (call,) = new_decoder(state).decode([chunk(head, 1, b"\n\n", last=True)])
    assert (call.id, call.agent, call.skipped) == (head.meta["id"], "a", "interrupted")


def test_an_endless_stream_is_reported_once_from_its_beginning():
    decoder, head = new_decoder(), stream()
    decoder.decode([head, chunk(head, 0, b"data: a\n\n")])
    assert not decoder.expire(START + 10)
    (call,) = decoder.expire(START + rest.MAX_STREAM_SECONDS + 1)
    assert (call.response, call.duration_ms) == (["a"], None)
    decoder = new_decoder(decoder.dump())
    assert not decoder.decode([chunk(head, 1, b"data: b\n\n")])
    assert not decoder.expire(START + 2 * DAY)
    assert decoder.take_counts() == {("dropped", "stream_abandoned"): 1}


def test_a_busy_stream_is_cut_at_the_event_limit():
    head = stream()
    (call,) = new_decoder().decode([head, chunk(head, 0, b"data: a\n\n" * 3000, last=True)])
    assert len(call.response) == rest.MAX_EVENTS


def test_streams_are_bounded_in_number_and_bytes(monkeypatch):
    monkeypatch.setattr(http, "MAX_STREAMS", 3)
    monkeypatch.setattr(http, "MAX_HELD_BYTES", 1000)
    decoder, heads = new_decoder(), [stream() for _ in range(4)]
    (oldest,) = decoder.decode(heads)
    assert (oldest.id, oldest.skipped) == (heads[0].meta["id"], "too_many_streams")
    (largest,) = decoder.decode([chunk(heads[1], 0, b"data: " + b"x" * 900), chunk(heads[2], 0, b"x" * 200)])
    assert (largest.id, largest.skipped) == (heads[1].meta["id"], "too_large")


def test_the_callers_span_stays_with_a_call_even_over_a_restart():
    caller = {"trace_id": "ab" * 16, "span_id": "cd" * 8}
    decoder, head = new_decoder(), stream(**caller)
    decoder.decode([head])
    (resumed,) = new_decoder(decoder.dump()).decode([chunk(head, 0, b"data: 1\n\n", last=True)])
    assert resumed.span_id == decode_one(exchange(**caller)).span_id == caller["span_id"]
