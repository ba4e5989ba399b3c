"""What the dialects share: the state of a reading, and the pairing of calls with their results."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import Any, ClassVar, Final

import msgspec

from toolpulse.decode.files.entries import EntryError, parse_time
from toolpulse.decode.labels import label
from toolpulse.decode.transcripts.events import UNKNOWN_MODEL, Answered, Called, Event, Failure
from toolpulse.redact import excerpt

UNKNOWN_TOOL: Final = "unknown"
UNIQUE_ID_LENGTH: Final = 20
MAX_PATH: Final = 500
MOST_WAITING: Final = 500  # a call is given up on once this many later ones have been made
SHELL_TOOLS: Final = frozenset(
    {"bash", "powershell", "exec", "exec_command", "shell", "shell_command", "local_shell"}
)

Entry = dict[str, Any]


class State(msgspec.Struct):
    """All that a reading needs to go on later. It holds no bodies, since it is stored."""

    name: str  # the session's id, going by where the transcript lies
    owner: str | None = None  # the agent, going by the same
    dialect: str | None = None
    session: str | None = None
    origin: str = ""  # tells apart transcripts of one name
    cwd: str | None = None
    model: str = UNKNOWN_MODEL
    clock: float = 0.0
    entries: int = 0
    bad_lines: int = 0
    parent: str | None = None  # the session that this one's early history was copied from
    forked_at: float = 0.0
    runs_scripts: bool = False
    crashed_at: int = -1  # the entry that last reported a failed turn
    answered: tuple[tuple[str, str, str], ...] = ()  # the id, mark and tool of the latest calls


class Dialect(ABC):
    name: ClassVar[str]

    def __init__(self, state: State) -> None:
        self.state = state
        self.waiting: list[tuple[str, Called, int]] = []
        self._calls = 0

    @staticmethod
    @abstractmethod
    def recognises(entry: Entry) -> bool: ...

    @abstractmethod
    def read(self, entry: Entry) -> Iterator[Event]: ...

    @property
    def agent(self) -> str:
        """A coding agent has no name of its own, so it goes by its project's folder."""
        project = PureWindowsPath(self.state.cwd or "").name  # this splits at either slash
        return f"{self.name}:{project}" if project else self.name

    def stamp(self, mark: str, scope: str = "") -> dict[str, Any]:
        return {"mark": mark, "scope": scope, "time": self.state.clock, "model": self.state.model}

    def note_time(self, value: Any) -> None:
        if value is not None:
            with suppress(EntryError, OverflowError):
                self.state.clock = parse_time(value, lambda _: None)

    def note_cwd(self, value: Any) -> None:
        if self.state.cwd is None and isinstance(value, str) and value:
            self.state.cwd = excerpt(value, MAX_PATH, keep_ids=True)

    def note_model(self, value: Any) -> None:
        self.state.model = label(value) or self.state.model

    def wait_for(self, call_id: str, call: Called) -> Called:
        self._calls += 1
        self.waiting.append((call_id, call, self._calls))
        while self.waiting[0][2] <= self._calls - MOST_WAITING:
            del self.waiting[0]
        return call

    def take(self, call_id: str) -> Called | None:
        """Ids can repeat, so a result belongs to the earliest call that still waits."""
        for position, (waiting_id, call, _) in enumerate(self.waiting):
            if waiting_id == call_id:
                del self.waiting[position]
                return call
        return None

    def answer(
        self, call: Called, result: Any, failure: Failure | None, duration_ms: float | None = None
    ) -> Answered:
        stamp: dict[str, Any] = self.stamp(call.mark, call.scope) | {"model": call.model}
        return Answered(**stamp, call=call, result=result, failure=failure, duration_ms=duration_ms)

    def stray(self, mark: str, scope: str, tool: Any, failure: Failure | None) -> Answered:
        """A result whose call is not at hand. Its failure still counts."""
        call = Called(**self.stamp(mark, scope), tool=tool_name(tool), arguments=None)
        return self.answer(call, None, failure)


def mapping(value: Any) -> Entry:
    return value if isinstance(value, dict) else {}


def is_unique(call_id: str) -> bool:
    """Whether an id is random. Some providers only count, as in `functions.search_the_web:0`."""
    return len(call_id) >= UNIQUE_ID_LENGTH and ":" not in call_id


def tool_name(name: Any) -> str:
    """`mcp__docs__search` is `docs/search`, as it is for the other sources."""
    if isinstance(name, str) and name.startswith("mcp__"):
        name = name.removeprefix("mcp__").replace("__", "/", 1)
    return label(name) or UNKNOWN_TOOL


def text_of(content: Any) -> str:
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = (part if isinstance(part, str) else mapping(part).get("text") for part in content)
    return "\n".join(text for text in texts if isinstance(text, str))


def message_of(error: Any) -> str:
    """The text of an error that may be an object."""
    if isinstance(error, dict):
        parts = (error.get(key) for key in ("code", "message"))
        return ": ".join(part for part in parts if isinstance(part, str))
    return error if isinstance(error, str) else ""
