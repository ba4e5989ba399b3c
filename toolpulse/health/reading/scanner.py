"""Reads what is new in the files, and counts each event in it once."""

import copy
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Final, Protocol

from toolpulse.config import Settings
from toolpulse.decode.content.bodies import read_text
from toolpulse.decode.content.jsontext import too_deep
from toolpulse.decode.decoder import Decoder
from toolpulse.decode.digests import digest
from toolpulse.decode.files.entries import EntryError
from toolpulse.decode.files.source import DAMAGE, DamagedError, Source
from toolpulse.decode.transcripts.containers import Transcript, is_database, transcripts_in
from toolpulse.decode.transcripts.events import Answered, Called, Crashed, Event, Said
from toolpulse.decode.transcripts.reader import HalfWrittenError, Reader
from toolpulse.errors import ToolPulseError
from toolpulse.health.reading import silent_failures
from toolpulse.health.reading.discovery import Found, explain, find
from toolpulse.health.reading.error_classes import Classification, classify, classify_crash
from toolpulse.health.reading.tables import AgentRun, Cursor, FileState, HealthTables, ModelCounts, number_of
from toolpulse.incidents.policy import Policy
from toolpulse.redact import valid_text

BATCH: Final = 1000  # marks and files between two writes; see REMEMBERED_IDS
WITHHELD: Final = "not kept"
NOT_A_TRANSCRIPT: Final = "it is no transcript of OpenClaw, pi, Claude Code or Codex"


class Sink(Protocol):
    def send(self, answered: Answered, reader: Reader, path: str) -> None: ...

    def flush(self) -> None:
        """Makes safe what was sent, before the tables note it as read."""


class Scanner:
    def __init__(
        self,
        settings: Settings,
        tables: HealthTables,
        sink: Sink | None = None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self._data_dir, self._tables, self._sink, self._should_stop = (
            settings.data_dir,
            tables,
            sink,
            should_stop,
        )
        self._context = Decoder(settings).context
        self._policy = Policy(settings)

    def refresh(self, roots: Sequence[Path]) -> bool:
        """Whether anything had changed."""
        files, known = find(roots, self._data_dir), self._tables.files
        changed = [
            found for path, found in files.items() if path not in known or known[path].stamp != found.stamp
        ]
        # Oldest first, so that history which a later file repeats counts for the run that made it.
        for found in sorted(changed, key=lambda found: (found.modified, found.path)):
            state = self._read_file(found)
            if self._should_stop():
                break
            self._tables.set_file(found.path, state)
            self._write_if_due()
        if changed:
            self._write()
        if gone := known.keys() - files.keys():
            self._tables.forget_files(gone)
        return bool(changed or gone)

    def _read_file(self, found: Found) -> FileState:
        stamp, problem, is_transcript = found.stamp, found.problem, False
        try:
            if problem is None:
                is_transcript, problem = self._read_transcripts(found)
        except _OwnError as error:
            raise error.args[0] from None
        except (ToolPulseError, DamagedError, OSError, sqlite3.Error, *DAMAGE) as error:
            cause = error.__cause__ if isinstance(error, ToolPulseError) else error
            if isinstance(cause, OSError) and cause.errno:
                problem = explain(found.path, cause)
            elif isinstance(cause, sqlite3.OperationalError):
                problem, stamp = f"the database can't be read ({cause})", ""  # it may only be busy
            else:
                problem = f"it is cut short or damaged ({cause})"
            if not found.is_expected or (isinstance(cause, FileNotFoundError) and not found.is_named):
                problem = None
        modified = min(found.modified or time.time(), time.time())
        return FileState(stamp, modified, problem and valid_text(problem), is_transcript)

    def _read_transcripts(self, found: Found) -> tuple[bool, str | None]:
        """Whether the file holds any, and its problem."""
        cursors = self._tables.cursors(found.path)
        with ExitStack() as cleanup:
            source = Source(Path(found.path), self._context, lambda _: None, cleanup)
            transcripts = cleanup.enter_context(transcripts_in(source))
            readers = [self._read(found, each, cursors.get(each.part)) for each in transcripts]
        states = [reader.state for reader in readers]
        if any(state.dialect for state in states):
            return True, None
        if found.is_expected and not source.head and Path(found.path).stat().st_size:
            return False, "it is cut short or damaged (nothing in it can be decompressed)"
        # A new transcript is empty or holds half a line, and OpenClaw's older databases hold none.
        is_young = len(source.head_text.splitlines()) <= 1 and source.head_text[:1] in ("", "{")
        is_young &= not any(state.entries or state.bad_lines for state in states)
        if is_young or (is_database(source) and (found.has_usual_name or not found.is_named)):
            return False, None
        is_other_json = any(state.entries for state in states)
        return False, NOT_A_TRANSCRIPT if found.is_named or (
            found.is_expected and not is_other_json
        ) else None

    def _read(self, found: Found, transcript: Transcript, cursor: Cursor | None) -> Reader:
        if cursor and cursor.position and cursor.guard != transcript.guard(cursor.position):
            cursor = None  # it was rewritten; the marks keep what is still in it from counting again
        if cursor and cursor.extent and cursor.extent == transcript.extent:
            return Reader(cursor.state)
        position, state = (
            (cursor.position, cursor.state) if cursor and cursor.position else (0, transcript.state())
        )
        state.name = valid_text(state.name)
        reader, extent = Reader(copy.copy(state)), transcript.extent
        with closing(transcript.lines(position)) as lines:
            for line in lines:
                try:
                    events = reader.read(line)
                except HalfWrittenError:
                    break
                except EntryError:
                    events = []  # the reader has counted it
                if events:
                    self._count_all(events, reader, found)
                # A waiting call's arguments are never stored, so the next reading starts before that call.
                if reader.is_settled:
                    position, state = line.position, copy.copy(reader.state)
                if reader.has_given_up or self._should_stop():
                    extent = ""
                    break
        if reader.state.dialect:
            state.dialect = reader.state.dialect
            cursor = Cursor(position, transcript.guard(position) if position else 0, extent, state)
            self._tables.set_cursor(found.path, transcript.part, cursor, reader.state.bad_lines)
        return reader

    def _count_all(self, events: list[Event], reader: Reader, found: Found) -> None:
        state = reader.state
        try:
            run = self._tables.run(AgentRun(number_of(reader.key), "", "", None), found.path)
            run.agent, run.session, run.cwd = reader.agent, state.session or state.name, state.cwd
            for event in events:
                self._count(event, run, reader, found)
            self._write_if_due()
        except (sqlite3.Error, OSError, ToolPulseError) as error:
            raise _OwnError(error) from error

    def _count(self, event: Event, run: AgentRun, reader: Reader, found: Found) -> None:
        moment = min(event.time or found.modified, time.time())

        def tally(aspect: str) -> ModelCounts | None:
            """None if this has been counted before."""
            if not self._tables.is_new(f"{aspect} {event.scope} {event.mark}", run.id):
                return None
            run.time = max(run.time, moment)
            return run.models.setdefault(event.model, ModelCounts())

        def fail(counts: ModelCounts, classified: Classification, tool: str | None, call: str | None) -> None:
            counts.errors[classified.error_class] = counts.errors.get(classified.error_class, 0) + 1
            run.failed_at = max(run.failed_at, moment)
            if tool and self._policy.rule(tool).shape_only:
                classified = classified._replace(message=WITHHELD, path=None, topic="")
            self._tables.add_error(run.id, moment, classified, tool, event.model, call)

        if isinstance(event, Said) and (counts := tally("said")) and event.text is not None:
            counts.turns += 1
            counts.calls_as_text += bool(event.text) and silent_failures.is_call_as_text(event.text)
        elif isinstance(event, Crashed) and (counts := tally("crashed")):
            fail(counts, classify_crash(event.failure), None, None)
        elif isinstance(event, Called) and not event.nested and (counts := tally("called")):
            counts.calls += 1
        elif isinstance(event, Answered):
            call = event.call
            arguments = read_text(call.arguments).value if isinstance(call.arguments, str) else call.arguments
            arguments = None if too_deep(arguments) else arguments
            if event.result is not None and (counts := tally("answered")):
                counts.changes += not event.failure and silent_failures.changes_files(call.tool, arguments)
                if self._sink:
                    self._sink.send(event, reader, found.path)
            if event.failure and not call.nested and (counts := tally("failed")):
                same = None if arguments is None else digest(call.tool, arguments)
                fail(counts, classify(event.failure, arguments, run.cwd), call.tool, same)

    def _write_if_due(self) -> None:
        if self._tables.unwritten >= BATCH:
            self._write()

    def _write(self) -> None:
        if self._sink:
            self._sink.flush()
        self._tables.write()


class _OwnError(Exception):
    """Carries a fault of the tables or the spool past the handling of a transcript's faults."""
