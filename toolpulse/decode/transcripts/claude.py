"""Claude Code's transcripts. A resumed session repeats earlier lines, so marks hold across files."""

from collections.abc import Iterator
from typing import Final

from toolpulse.decode.digests import digest
from toolpulse.decode.labels import label
from toolpulse.decode.models.steps import objects, text
from toolpulse.decode.transcripts.dialect import Dialect, Entry, is_unique, mapping, text_of, tool_name
from toolpulse.decode.transcripts.events import Called, Crashed, Event, Failure, Said

SPEAKERS: Final = ("user", "assistant")
BOOKKEEPING: Final = ("file-history-snapshot", "queue-operation")
NO_MODEL: Final = "<synthetic>"


class ClaudeCode(Dialect):
    name = "claude-code"

    @staticmethod
    def recognises(entry: Entry) -> bool:
        kind = entry.get("type")
        if kind in SPEAKERS:
            return "content" in mapping(entry.get("message"))
        if kind == "system" and entry.get("subtype") == "init":
            return "session_id" in entry
        return kind in BOOKKEEPING or (kind is not None and ("leafUuid" in entry or "parentUuid" in entry))

    def read(self, entry: Entry) -> Iterator[Event]:
        if entry.get("subtype") == "init":  # all that `--output-format stream-json` says of its folder
            self.note_cwd(entry.get("cwd"))
            self.note_model(entry.get("model"))
        # `progress` lines quote a subagent's messages, which are counted in the subagent's own file.
        if entry.get("type") not in SPEAKERS:
            return
        state, message = self.state, mapping(entry.get("message"))
        self.note_time(entry.get("timestamp"))
        self.note_cwd(entry.get("cwd"))
        state.session = label(entry.get("sessionId") or entry.get("session_id")) or state.session
        state.origin = state.origin or digest(state.session, entry.get("agentId"))
        mark = digest(entry.get("uuid") or (state.name, state.origin, state.entries), entry.get("timestamp"))
        if entry["type"] == "assistant":
            yield from self._assistant(entry, message, mark)
            return
        results = [block for block in objects(message.get("content")) if block.get("type") == "tool_result"]
        for block in results:
            yield self._result(block, mark)
        if not results:
            yield Said(**self.stamp(mark), text=None)

    def _assistant(self, entry: Entry, message: Entry, mark: str) -> Iterator[Event]:
        content = message.get("content")
        if message.get("model") != NO_MODEL:
            self.note_model(message.get("model"))
        if entry.get("isApiErrorMessage") is True or (
            message.get("model") == NO_MODEL and entry.get("error")
        ):
            yield Crashed(**self.stamp(mark), failure=Failure(text_of(content) or text(entry.get("error"))))
            return
        blocks = [block for block in objects(content) if block.get("type") == "tool_use"]
        if not blocks:
            yield Said(**self.stamp(mark), text=text_of(content))
        for block in blocks:
            call_id = str(block.get("id"))
            call = Called(
                **self.stamp(_call_mark(call_id, mark)),
                tool=tool_name(block.get("name")),
                arguments=block.get("input"),
            )
            yield self.wait_for(call_id, call)

    def _result(self, block: Entry, mark: str) -> Event:
        call_id, content = str(block.get("tool_use_id")), block.get("content")
        failure = Failure(text_of(content)) if block.get("is_error") is True else None
        if call := self.take(call_id):
            self.state.answered = ((call_id, call.mark, call.tool),)
            return self.answer(call, {"content": content}, failure)
        for answered_id, call_mark, tool in self.state.answered:
            if answered_id == call_id:  # the line was written twice
                return self.stray(call_mark, "", tool, failure)
        return self.stray(_call_mark(call_id, mark), "", None, failure)


def _call_mark(call_id: str, line_mark: str) -> str:
    """A fork gives its copied lines new uuids, but their calls keep their ids."""
    return digest(call_id) if is_unique(call_id) else digest(line_mark, call_id)
