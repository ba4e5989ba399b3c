"""Makes ordinary calls of a transcript's results: as records of kind `transcript`, and for `replay`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import Any, Final

import msgspec

from toolpulse.calls import Call
from toolpulse.decode.content.bodies import Body, read_text
from toolpulse.decode.content.jsontext import parse_json, too_deep
from toolpulse.decode.context import Context
from toolpulse.decode.files.entries import EntryError, parse_entry
from toolpulse.decode.files.interfaces import FileFormat
from toolpulse.decode.files.source import DAMAGE, DamagedError, Source
from toolpulse.decode.interfaces import RecordDecoder
from toolpulse.decode.labels import error_text
from toolpulse.decode.mcp.results import TOOL_ERROR, read_result
from toolpulse.decode.models.steps import read_arguments
from toolpulse.decode.transcripts.containers import Transcript, is_database, transcripts_in
from toolpulse.decode.transcripts.dialect import SHELL_TOOLS
from toolpulse.decode.transcripts.events import Answered
from toolpulse.decode.transcripts.reader import HalfWrittenError, Reader
from toolpulse.spool.records import Record

KIND: Final = "transcript"
# More than the follower sends between two of its commits, which is the most that a crash can repeat.
REMEMBERED_IDS: Final = 1024
REMEMBERED_IN_REPLAY: Final = 100_000
# These return whatever the agent asks to see, so a new shape is no change in the tool.
FREE_FORM_TOOLS: Final = SHELL_TOOLS.union(
    {"read", "read_file", "grep", "glob", "ls", "write_stdin", "wait", "process", "bashoutput", "taskoutput"}
)


def record_of(answered: Answered, reader: Reader, max_body_bytes: int) -> Record | None:
    """None if the transcript doesn't hold the tool's answer, or the time."""
    call, failure = answered.call, answered.failure
    if answered.result is None or not call.time:
        return None
    meta: dict[str, Any] = {
        "id": f"{KIND}-{call.mark}",
        "time": call.time,
        "tool": call.tool,
        "agent": reader.agent,
        "session": reader.state.session or reader.state.name,
        # The gap between a call and its result includes any wait for a person's approval.
        "duration_ms": answered.duration_ms,
        "error": (error_text(failure.text) or TOOL_ERROR) if failure else None,
    }
    sides, bodies = {"request": call.arguments}, []
    if call.tool.lower() not in FREE_FORM_TOOLS:
        sides["response"] = answered.result
    for side, value in sides.items():
        body = b"" if too_deep(value) else msgspec.json.encode(value)
        if not 0 < len(body) <= max_body_bytes:
            meta[f"{side}_skipped"], body = "too_large" if body else "too_deep", b""
        bodies.append(body)
    return Record(KIND, meta, *bodies)


def call_of(record: Record, context: Context) -> Call:
    meta = record.meta
    request, response = Body(skipped=meta.get("request_skipped")), Body(skipped=meta.get("response_skipped"))
    if record.request:
        arguments = parse_json(record.request.decode())
        request = read_text(arguments) if isinstance(arguments, str) else read_arguments(arguments)
    if record.response:
        response = read_result(parse_json(record.response.decode())).body
    return context.call(meta, source=KIND, request=request, response=response)


class _Latest:
    def __init__(self, limit: int, ids: Any = ()) -> None:
        self.ids: dict[str, None] = dict.fromkeys(ids)
        self._limit = limit

    def is_new(self, call_id: str) -> bool:
        if call_id in self.ids:
            return False
        if len(self.ids) >= 2 * self._limit:
            self.ids = dict.fromkeys(islice(self.ids, self._limit, None))
        self.ids[call_id] = None
        return True


class TranscriptDecoder(RecordDecoder):
    def __init__(self, context: Context, saved: Any) -> None:
        self._context = context
        self._latest = _Latest(REMEMBERED_IDS, saved or ())

    def decode(self, record: Record) -> Iterator[Call]:
        if self._latest.is_new(record.meta["id"]):
            yield call_of(record, self._context)
        else:
            self._context.count("dropped", "duplicate_call")

    def dump(self) -> Any:
        return list(self._latest.ids) or None


class Transcripts(FileFormat):
    description = "agents' transcripts"

    def recognises(self, source: Source) -> bool:
        with suppress(DamagedError, OSError, sqlite3.Error, *DAMAGE), transcripts_in(source) as transcripts:
            return bool(transcripts) and (is_database(source) or _has_dialect(transcripts[0]))
        return False

    def read(self, source: Source, context: Context) -> Iterator[Call]:
        latest = _Latest(REMEMBERED_IN_REPLAY)
        try:
            with transcripts_in(source) as transcripts:
                for transcript in transcripts:
                    for record in _records(transcript, source, context):
                        if latest.is_new(record.meta["id"]):
                            yield call_of(record, context)
        except sqlite3.Error as error:
            raise DamagedError(str(error)) from error


def _has_dialect(transcript: Transcript) -> bool:
    """A call log's entries may have any further keys, so one that comes first decides."""
    reader = Reader(transcript.state())
    with closing(transcript.lines(0)) as lines:
        for line in lines:
            with suppress(EntryError):
                if "time" in (entry := parse_entry(line.text)) and entry.keys() & {"tool", "url"}:
                    return False
            with suppress(EntryError):
                reader.read(line)
            if reader.state.dialect or reader.has_given_up:
                break
    return reader.state.dialect is not None


def _records(transcript: Transcript, source: Source, context: Context) -> Iterator[Record]:
    reader, limit = Reader(transcript.state()), context.settings.decode.max_body_bytes
    for number, line in enumerate(transcript.lines(0), 1):
        try:
            events = reader.read(line)
        except HalfWrittenError:
            return
        except EntryError as error:
            source.problem(f"{transcript.part} entry {number}".strip(), str(error))
            continue
        for event in events:
            if isinstance(event, Answered) and (record := record_of(event, reader, limit)):
                yield record
