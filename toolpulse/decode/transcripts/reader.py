"""Turns the lines of one transcript into events, recognising its dialect from what they hold."""

from typing import Final

from toolpulse.decode.digests import digest
from toolpulse.decode.files.entries import EntryError, parse_entry
from toolpulse.decode.labels import label
from toolpulse.decode.transcripts.claude import ClaudeCode
from toolpulse.decode.transcripts.codex import Codex
from toolpulse.decode.transcripts.containers import Line
from toolpulse.decode.transcripts.dialect import Dialect, Entry, State, mapping, text_of
from toolpulse.decode.transcripts.events import Event
from toolpulse.decode.transcripts.openclaw import OpenClaw, session_in

DIALECTS: Final[dict[str, type[Dialect]]] = {each.name: each for each in (OpenClaw, ClaudeCode, Codex)}
MOST_UNRECOGNISED: Final = 200  # lines, before a file is taken for something else


class HalfWrittenError(EntryError):
    """The last line is still being written."""


class Reader:
    def __init__(self, state: State) -> None:
        self.state = state
        self._dialect = DIALECTS[state.dialect](state) if state.dialect else None

    @property
    def agent(self) -> str:
        return label(self._dialect.agent if self._dialect else self.state.owner) or "unknown"

    @property
    def key(self) -> str:
        """The same for a transcript and for its copy in a database or an archive."""
        state = self.state
        return digest(state.dialect, state.owner, state.name, state.origin)

    @property
    def is_settled(self) -> bool:
        """No call waits for its result, so a later reading can start here from `state` alone."""
        return not (self._dialect and self._dialect.waiting)

    @property
    def has_given_up(self) -> bool:
        return self._dialect is None and self.state.entries + self.state.bad_lines >= MOST_UNRECOGNISED

    def read(self, line: Line) -> list[Event]:
        """Entries of unknown types give nothing. Bad JSON, or another dialect's, raises EntryError."""
        try:
            return self._read(parse_entry(line.text))
        except EntryError:
            if not line.is_whole:
                raise HalfWrittenError from None
            self.state.bad_lines += 1
            raise

    def _read(self, entry: Entry) -> list[Event]:
        if "type" not in entry and "kind" in entry:  # OpenClaw's cold storage wraps the rows of its database
            if entry["kind"] == "header" and isinstance(entry.get("sessionId"), str):
                self.state.name = session_in(entry["sessionId"])
                return []
            if entry["kind"] == "event" and "row" in entry:
                entry = parse_entry(text_of(mapping(entry["row"]).get("event_json")))
        self.state.entries += 1
        if not (self._dialect and self._dialect.recognises(entry)):
            found = next((dialect for dialect in DIALECTS.values() if dialect.recognises(entry)), None)
            if found and self._dialect:
                raise EntryError(f"it is from {found.name}. Keep each transcript in a file of its own.")
            if found:
                self._dialect, self.state.dialect = found(self.state), found.name
        if self._dialect is None:
            return []
        try:
            return list(self._dialect.read(entry))
        except RecursionError:
            raise EntryError("it is nested too deeply.") from None
