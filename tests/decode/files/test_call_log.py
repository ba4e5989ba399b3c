import gzip
import json
import math

import pytest
import zstandard

from tests.support.exchanges import new_decoder, replay
from toolpulse.calls import UNKNOWN, Call

TIME = 1779765420.0
ENTRIES = [
    {"time": "2026-05-26T03:17:00+00:00", "tool": "search", "agent": "Zoë", "response": {"hits": ['}]"\\']}},
    {"time": "2026-05-26T03:18:00+00:00", "tool": "search", "status": 500, "error": "boom"},
]
LINES = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in ENTRIES)


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        if isinstance(content, dict):
            content = json.dumps({"time": TIME, "tool": "t"} | content)
        path = tmp_path / "calls"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return replay(path, **options)

    return load


def test_a_full_line(load):
    same = {"agent": "a", "session": "s", "status": 200, "duration_ms": 182.4, "request": {"query": "tides"}}
    (call,), problems = load(
        same | {"method": "get", "url": "https://h.example/s?token_x=1&pw=2", "response": None}
    )
    assert not problems
    assert call == Call(
        is_plain_http=True,
        **same,
        id=call.id,
        size=call.size,
        source="log",
        time=TIME,
        tool="t",
        host="h.example",
        method="GET",
        url="https://h.example/s?token_x=1&pw=REDACTED",
        response=None,
    )


def test_an_absent_response_is_unknown_and_a_string_stays_a_string(load):
    assert load({})[0][0].response is UNKNOWN
    assert load({"response": '{"a": 1}'})[0][0].response == '{"a": 1}'


def test_a_line_without_a_tool_is_named_by_the_protocols(load):
    (call,), _ = load({"tool": None, "url": "https://h.example/users/17?full=1", "response": []})
    assert (call.tool, call.request, call.response) == ("GET h.example/users/{id}", {"full": "1"}, [])
    rpc = {"request": {"jsonrpc": "2.0", "id": 1, "method": "ping_all"}, "response": {"id": 1, "result": 5}}
    (call,), _ = load({"tool": None, "url": "https://h.example/rpc", "method": "POST"} | rpc)
    assert (call.tool, call.source, call.response) == ("h.example/rpc ping_all", "log", 5)


@pytest.mark.parametrize(
    "content",
    [
        LINES.replace("\n", "\r\n").encode("utf-8-sig"),
        LINES.replace("\n", "\r"),
        LINES.encode("utf-16"),
        LINES.replace("\n", " \n\n\ufeff").strip(),
        LINES.replace("\n", ",\n"),
        f"# exported today\n```json\n{LINES}```\n",
        json.dumps(ENTRIES, ensure_ascii=False),
        gzip.compress(LINES.encode()),
        zstandard.compress(LINES.encode()),
    ],
    ids=range(9),
)
def test_a_file_saved_another_way_gives_the_same_calls_and_ids(load, content):
    assert load(content) == (load(LINES)[0], [])


@pytest.mark.parametrize(
    "content", [json.dumps(ENTRIES, indent=2), "\n".join(json.dumps(entry, indent=1) for entry in ENTRIES)]
)
def test_indented_json(load, content):
    calls, problems = load(content)
    assert not problems
    assert [(call.response, call.error) for call in calls] == [
        (ENTRIES[0]["response"], None),
        (UNKNOWN, "boom"),
    ]


@pytest.mark.parametrize(
    "time",
    [
        *(1779765420, 1779765420000, 1779765420000000, 1779765420000000000, "1779765420.0"),
        *("2026-05-26T03:17:00Z", "2026-05-26t03:17:00z", "2026-05-26 05:17:00.000000000+0200"),
        *("2026/05/26 03:17:00 UTC", "Tue, 26 May 2026 03:17:00 GMT", "20260526T031700Z"),
    ],
)
def test_times(load, time):
    (call,), problems = load({"time": time})
    assert (call.time, problems) == (TIME, [])


def test_times_without_an_offset_are_utc_and_that_is_said_once(load):
    calls, (problem,) = load(LINES.replace("+00:00", ""))
    assert calls[0].time == TIME
    assert problem.endswith("times without an offset are read as UTC.")


def test_numbers_as_text(load):
    (call,), _ = load({"status": "503", "duration_ms": "n/a", "session": 7})
    assert (call.status, call.duration_ms, call.session) == (503, None, "7")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"time": 1, "tool"', "not valid JSON"),
        (b"[1]", "not a JSON object"),
        (b'{"tool": "t"}', 'no "time"'),
        (b'{"time": 1}', 'neither a "tool" nor a "url"'),
        (b'{"time": "01/02/2026", "tool": "t"}', '"01/02/2026" is ambiguous'),
        (b'{"time": NaN, "tool": "t"}', "NaN is ambiguous or out of range"),
        (b'{"time": 1, "tool": "t", "status": "ok"}', '"status" is "ok", not a number'),
        (b'{"time": 1, "url": "http://[x"}', "not a URL"),
        (b'{"time": 1, "tool": "caf\xe9"}', "not UTF-8"),
    ],
)
def test_a_bad_line_is_reported_with_its_number_and_the_rest_loads(load, line, cause):
    first, second = LINES.encode().splitlines()
    decoder = new_decoder()
    calls, (problem,) = load(b"\n".join([first, b"", line, second]), decoder=decoder)
    assert len(calls) == 2
    assert "calls, line 3: " in problem
    assert cause in problem
    assert decoder.take_counts() == {("dropped", "bad_line"): 1}


def test_what_python_writes_loads(load):
    (call,), _ = load({"response": [math.inf, "\ud800"]})
    assert call.response == [math.inf, "\ufffd"]


@pytest.mark.parametrize("depth", [65, 500, 50_000])
@pytest.mark.parametrize("name", ['"tool": "t"', '"url": "https://h/"'])
def test_a_call_with_too_deep_a_body_loads_without_it(load, depth, name):
    deep = "[" * depth + "]" * depth
    text = f'{{"time": 2, {name}, "response": {deep}, "agent": {deep}, "request": 1}}\n{{"time": 1, {name}}}'
    (_, call), _ = load(text)
    assert (call.request, call.response, call.skipped) == (1, UNKNOWN, "too_deep")


def test_a_call_with_too_large_a_body_loads_without_it(load):
    (call,), _ = load({"response": "x" * 2000}, decoder=new_decoder(decode={"max_body_bytes": 1024}))
    assert (call.response, call.skipped) == (UNKNOWN, "too_large")
