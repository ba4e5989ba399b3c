"""What must hold for any bytes at all, in each parser. `make fuzz` searches for exceptions."""

import contextlib
import json
import tempfile
from pathlib import Path

from tests.support import transcripts
from tests.support.exchanges import new_decoder
from toolpulse import paths
from toolpulse.calls import Call
from toolpulse.decode.content.sse import EventParser
from toolpulse.decode.files.reader import read_files
from toolpulse.errors import ToolPulseError
from toolpulse.monitor.rows import Rows
from toolpulse.spool import frames
from toolpulse.spool.records import Record

SEGMENT = "segment"
RECORD = Record("http", {"id": "1"}, b"ask", b"answer")
EVENT_LIMIT = 64


@contextlib.contextmanager
def saved(data, name):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_bytes(data)
        yield path


def framed(record):
    payload = frames.encode_payload(record)
    return frames.encode_header(SEGMENT, 1.0, payload) + payload


def spool(data):
    """Damage costs only the records that it touches, and invents none."""
    whole = framed(RECORD) + data + framed(RECORD)
    with saved(whole, SEGMENT) as path:
        found = list(frames.read_frames(path, 0, len(whole), sealed=True))
    assert (found[0].record, found[-1].end) == (RECORD, len(whole))
    assert all(frame.record == RECORD or frame.losses for frame in found)


def sse(data):
    """The events are the same wherever the stream is cut, and memory stays within the limit."""
    parser, step, events = EventParser(EVENT_LIMIT), 1 + len(data) % 7, []
    for start in range(0, len(data), step):
        events += parser.feed(data[start : start + step], 0)
        assert parser.held <= EVENT_LIMIT
    assert events == list(EventParser(EVENT_LIMIT).feed(data, 0))


def field_paths(data):
    text = data.decode(errors="replace")
    keys = tuple(text.split("|"))
    assert paths.parse(paths.render(keys)) == keys
    try:
        path = paths.parse(text)
    except ValueError:
        return
    assert paths.parse(paths.render(path) or paths.WHOLE_BODY) == path


def recording(data):
    """It gives calls that can be stored, or a clear error. No decoder fails on it."""
    decoder, rows = new_decoder(), Rows()
    with saved(data, "recording") as path, contextlib.suppress(ToolPulseError):
        items = list(read_files([path], decoder, lambda problem: None, lambda done, total: None))
        rows.add_calls([item for item in items if isinstance(item, Call)], None, keep_urls=True)
    rows.frames()
    assert not decoder.take_counts()["dropped", "bad_record"]


def transcript(data):
    recording(data)
    with saved(data, "session.jsonl") as path, contextlib.suppress(ToolPulseError):
        assert all(0 <= (agent.tool_success or 0) <= 1 for agent in transcripts.report_of(path).agents)


def _har():
    headers = [
        {"name": "Content-Type", "value": "application/json"},
        {"name": "X-ToolPulse-Agent", "value": "a"},
    ]
    asked = {"mimeType": "application/json", "text": '{"jsonrpc": "2.0", "id": 1, "method": "find"}'}
    content = {"mimeType": "application/json", "size": 8, "text": "eyJhIjogMX0=", "encoding": "base64"}
    request = {"method": "POST", "url": "https://api.example:8/items/7?q=a", "headers": headers}
    entry = {"startedDateTime": "2026-05-26T05:17:00.000+02:00", "time": 12.5}
    entry["response"] = {"status": 200, "headers": headers, "content": content}
    entries = [entry | {"request": request}, entry | {"request": request | {"postData": asked}}]
    return json.dumps({"log": {"version": "1.2", "entries": entries}}).encode()


def _transcripts():
    for dialect in (transcripts.OpenClaw, transcripts.Claude, transcripts.Codex):
        session = (
            dialect().call("read", {"path": "a.md"}, error=transcripts.MISSING).call("exec", {}).say("Done.")
        )
        yield transcripts.lines_of(session.entries).encode()


# Each target, and the inputs that a search starts from.
TARGETS = {
    "spool": (spool, [framed(RECORD), framed(RECORD)[:-3], frames.MAGIC]),
    "sse": (
        sse,
        [b"\xef\xbb\xbfevent: a\r\nid: 1\rdata: {}\ndata\n\n: note\n\ndata: " + b"x" * 70 + b"\n\n"],
    ),
    "paths": (field_paths, [b'results[*].prices.*["a.b"]', b"$", b"a|*|"]),
    "har": (recording, [_har()]),
    "transcripts": (transcript, list(_transcripts())),
}
