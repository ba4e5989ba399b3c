"""What a transcript says happened, whichever agent wrote it."""

from typing import Any, Final, Literal

import msgspec

UNKNOWN_MODEL: Final = "unknown"

Hint = Literal["timeout", "blocked"]


class Failure(msgspec.Struct, frozen=True):
    text: str  # not yet scrubbed
    hint: Hint | None = None  # what the format says outside the text


class Event(msgspec.Struct, kw_only=True):
    """Events of one type with the same scope and mark are the same event, in whichever file they lie."""

    mark: str
    scope: str
    time: float
    model: str


class Said(Event, kw_only=True):
    """A message: the model's text, or None for a prompt."""

    text: str | None


class Crashed(Event, kw_only=True):
    """The model failed to answer."""

    failure: Failure


class Called(Event, kw_only=True):
    tool: str
    arguments: Any
    nested: bool = False  # made by a script that the model wrote, so not the model's own call


class Answered(Event, kw_only=True):
    """Has its call's mark. A format that reports a result twice may give two."""

    call: Called
    result: Any  # in the shape of an MCP result, or None where the tool's answer is not known
    failure: Failure | None
    duration_ms: float | None = None
