"""Conversations in bodies. Models take them, and so do tools such as memories and guardrails."""

from typing import Any, Final

from toolpulse.decode.content.bodies import Body
from toolpulse.decode.digests import digest

_CONVERSATIONS: Final = ("messages", "input", "contents")
_SPEAKERS: Final = ("system", "developer", "user", "assistant")
_WORDS: Final = ("content", "parts")


def conversations(body: Any) -> list[str]:
    """The keys of the body that hold turns."""
    if not isinstance(body, dict):
        return []
    return [key for key in _CONVERSATIONS if isinstance(body.get(key), list) and any(map(is_turn, body[key]))]


def is_turn(value: Any) -> bool:
    return isinstance(value, dict) and value.get("role") in _SPEAKERS and not value.keys().isdisjoint(_WORDS)


def without_words(body: Body) -> Body:
    """The body with a checksum for what each turn says, which is enough to tell a retry."""
    keys = conversations(body.value)
    return Body(body.value | {key: list(map(_wordless, body.value[key])) for key in keys}) if keys else body


def _wordless(turn: Any) -> Any:
    if not isinstance(turn, dict):
        return digest(turn)
    return turn | {key: digest(turn[key]) for key in _WORDS if turn.get(key) is not None}
