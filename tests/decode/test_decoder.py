import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.exchanges import START, decode_one, exchange, new_decoder
from toolpulse.calls import UNKNOWN, Call, Condition
from toolpulse.errors import ToolPulseError
from toolpulse.spool.records import Record


def test_an_exchange_becomes_a_call():
    labels = {"id": "r1", "agent": "researcher", "session": "s-41", "release": "1.2", "duration_ms": 12.5}
    record = exchange("https://me:pw@api.example/v1/search?q=tides&api_key=hunter2", {"hits": [1]}, **labels)
    assert decode_one(record, environment="staging") == Call(
        **labels,
        source="proxy",
        time=START,
        tool="GET api.example/v1/search",
        environment="staging",
        host="api.example",
        method="GET",
        url="https://api.example/v1/search?q=tides&api_key=REDACTED",
        status=200,
        request={"q": "tides", "api_key": "REDACTED"},
        response={"hits": [1]},
        media_type="application/json",
        is_plain_http=True,
    )


@pytest.mark.parametrize(
    ("query", "body", "arguments"),
    [("", b"", UNKNOWN), ("?a=1&b=2", {"b": 3}, {"a": "1", "b": 3}), ("?a=1", [1], [1])],
)
def test_arguments(query, body, arguments):
    assert decode_one(exchange(f"https://a.example/{query}", request=body)).request == arguments


@pytest.mark.parametrize(
    "meta",
    [
        {"method": "HEAD"},
        {"status": 204},
        {"status": 304},
        {"status": 302},
        {"status": None, "error": "timeout"},
    ],
)
def test_an_exchange_without_an_answer_is_not_an_empty_one(meta):
    call = decode_one(exchange(response=b"", **meta))
    assert (call.response, call.skipped) == (UNKNOWN, None)


def test_skipped_bodies_and_bad_records_are_counted_and_the_rest_decodes():
    decoder = new_decoder()
    records = [
        Record("http", {}),
        Record("from_the_future", {}),
        exchange(time=float("nan")),
        exchange(response=b"", response_skipped="too_large"),
        exchange(response=b"[" * 70 + b"]" * 70),
    ]
    assert [call.skipped for call in decoder.decode(records)] == ["too_large", "too_deep"]
    assert decoder.take_counts() == {
        ("dropped", "bad_record"): 2,
        ("dropped", "unknown_kind"): 1,
        ("bodies_skipped", "too_large"): 1,
        ("bodies_skipped", "too_deep"): 1,
    }
    assert not decoder.take_counts()


def test_labels_are_short_single_lines_without_secrets():
    call = decode_one(
        exchange(tool="a\x1b[2J\nb\ud800", agent="x " * 9000, error="bad password=hunter2\n" * 99)
    )
    assert call.tool.startswith("a [2J b\ufffd~")
    assert len(call.agent) <= 200
    assert len(call.error) <= 300
    assert "hunter2" not in call.error


def test_scrubbed_sessions_stay_apart_and_random_ones_stay_whole():
    sessions = ["ann@example.com", "bob@example.com", "q7Zk2LmX9vTb4RwN8sYd3HfJ"]
    ann, bob, random = (decode_one(exchange(session=session)).session for session in sessions)
    assert ann != bob
    assert "ann" not in ann
    assert random == sessions[2]


def test_a_condition_record():
    meta = {
        "id": "c",
        "time": START,
        "tool": "t",
        "kind": "probe",
        "summary": "got token=abc",
        "agents": ["a"],
    }
    assert decode_one(Record("condition", meta), environment="staging") == Condition(
        time=START,
        tool="t",
        kind="probe",
        environment="staging",
        summary="got token=[redacted]",
        agents=("a",),
    )


@pytest.mark.parametrize(("state", "cause"), [(b'{"version": 99}', "newer ToolPulse"), (b"{", "damaged")])
def test_state_that_cannot_be_used_is_refused(state, cause):
    with pytest.raises(ToolPulseError, match=cause):
        new_decoder(state)


_keys = ["id", "time", "url", "method", "status", "tool", "error", "streaming", "response_headers", "agent"]
_values = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()) | st.just([{}])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.dictionaries(st.sampled_from(_keys), _values, max_size=3), st.binary(max_size=20))
def test_any_record_is_decoded_or_counted_and_the_state_survives(meta, body):
    decoder = new_decoder()
    calls = decoder.decode([Record("http", exchange().meta | meta, body, body)])
    assert calls or decoder.take_counts() or meta.get("streaming")
    for call in calls:
        assert f"{call.id}{call.tool}{call.agent}{call.error}{call.url}".encode()
    new_decoder(decoder.dump()).expire(float("inf"))
