"""OpenClaw's transcripts, and those of pi, whose format it took."""

from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any, Final

from toolpulse.decode.content.bodies import read_text
from toolpulse.decode.digests import digest
from toolpulse.decode.labels import label
from toolpulse.decode.models.steps import objects, text
from toolpulse.decode.transcripts.dialect import Dialect, Entry, mapping, message_of, text_of, tool_name
from toolpulse.decode.transcripts.events import Called, Crashed, Event, Failure, Hint, Said

MESSAGES: Final = ("message", "message_end")  # the second is from `pi --mode json`
CALL_BLOCKS: Final = ("toolCall", "toolUse", "functionCall")
TIMED_OUT: Final = frozenset({"timeout", "timed_out"})
BLOCKED: Final = frozenset({"blocked", "denied", "forbidden", "disabled", "approval-unavailable"})
FAILED: Final = TIMED_OUT.union(
    BLOCKED,
    {"error", "failed", "failure", "unavailable", "aborted", "cancelled", "canceled", "killed", "invalid"},
)
# The gateway writes messages of its own under these names.
NOT_MODELS: Final = ("delivery-mirror", "gateway-injected")


class OpenClaw(Dialect):
    name = "openclaw"

    @staticmethod
    def recognises(entry: Entry) -> bool:
        kind = entry.get("type")
        return (kind == "session" and "id" in entry) or (
            kind in MESSAGES and "role" in mapping(entry.get("message"))
        )

    @property
    def agent(self) -> str:
        return self.state.owner or self.name

    def read(self, entry: Entry) -> Iterator[Event]:
        kind, message = entry.get("type"), mapping(entry.get("message"))
        written = entry.get("timestamp") or message.get("timestamp")
        self.note_time(written)
        if kind == "session":
            self._begin(entry)
        elif kind == "model_change":
            self.note_model(entry.get("modelId"))
        elif kind in MESSAGES:
            # Without an id, only its place tells an entry from one just like it.
            mark = digest(entry.get("id") or self.state.entries, written)
            role = message.get("role")
            if role == "assistant":
                yield from self._assistant(message, mark)
            elif role == "toolResult":
                yield self._result(message, mark)
            elif role == "user":
                yield Said(**self.stamp(mark, self._scope), text=None)

    @property
    def _scope(self) -> str:
        """A fork begins with a copy of its parent's entries."""
        state = self.state
        return f"{self.agent}/{state.parent if state.clock < state.forked_at else state.name}"

    def _begin(self, header: Entry) -> None:
        state = self.state
        if state.session is None:
            state.session, state.origin = label(header.get("id")), str(state.clock)
            self.note_cwd(header.get("cwd"))
            if parent := text(header.get("parentSession")):
                state.parent, state.forked_at = session_in(parent), state.clock

    def _assistant(self, message: Entry, mark: str) -> Iterator[Event]:
        if message.get("model") in NOT_MODELS:
            return
        self.waiting.clear()  # the model speaks only once it has every result that will come
        self.note_model(message.get("model"))
        content, scope = message.get("content"), self._scope
        blocks = [block for block in objects(content) if block.get("type") in CALL_BLOCKS]
        yield Said(**self.stamp(mark, scope), text="" if blocks else text_of(content))
        for position, block in enumerate(blocks):
            call_id = str(block.get("id"))
            call = Called(
                **self.stamp(digest(mark, position, call_id), scope),
                tool=tool_name(block.get("name")),
                arguments=block.get("arguments", block.get("input")),
            )
            yield self.wait_for(call_id, call)
        if message.get("stopReason") == "error":
            yield Crashed(**self.stamp(mark, scope), failure=Failure(message_of(message.get("errorMessage"))))

    def _result(self, message: Entry, mark: str) -> Event:
        content, details = message.get("content"), mapping(message.get("details"))
        failure = _failure(message.get("isError") is True, details, text_of(content))
        call = self.take(str(message.get("toolCallId", message.get("toolUseId"))))
        if call is None:
            return self.stray(mark, self._scope, message.get("toolName"), failure)
        is_placeholder = details.get("openclawSyntheticMissingToolResult")
        return self.answer(call, None if is_placeholder else {"content": content}, failure)


def session_in(path: str) -> str:
    """The session's id in the name of its file, or of an archive of it."""
    return PureWindowsPath(path).name.partition(".jsonl")[0]


def _failure(flagged: bool, details: Entry, said: str) -> Failure | None:
    if not details or details.get("persistedDetailsTruncated"):
        details = _envelope(said) | details
    status = text(details.get("status")).strip().lower()
    if not (flagged or _details_fail(details, status)):
        return None
    hint: Hint | None = "blocked" if status in BLOCKED else None
    if status in TIMED_OUT or details.get("timedOut") is True:
        hint = "timeout"
    return Failure(message_of(details.get("error")) or message_of(_envelope(said).get("error")) or said, hint)


def _envelope(said: str) -> Entry:
    """The JSON text that an exception is turned into, as opposed to an answer that has a status."""
    value = mapping(read_text(said).value) if '"error"' in said else {}
    return value if value.get("status") == "error" and value.keys() & {"tool", "error"} else {}


def _details_fail(details: Entry, status: str) -> bool:
    """OpenClaw's own test, in its order."""
    verdicts = [value for key in ("ok", "success") if isinstance(value := details.get(key), bool)]
    if False in verdicts or (status in FAILED and not verdicts):
        return True
    if details.get("timedOut") is True or _is_truthy(details.get("error")):
        return True
    code = details.get("exitCode")
    return status != "completed" and type(code) in (int, float) and code != 0


def _is_truthy(value: Any) -> bool:
    """As in JavaScript, where an empty object is."""
    return isinstance(value, dict | list) or bool(value)
