"""Names a call's arguments, and keeps credentials and frameworks' own objects out of the record."""

import inspect
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final

from toolpulse.echoes import without_echoes
from toolpulse.redact import MAX_SCANNED_TEXT, REDACTED, excerpt, is_secret_key

MAX_ERROR: Final = 300

# Frameworks pass these beside the model's arguments. They hold whole conversations.
_INJECTED = re.compile(
    r"\b(?:RunContext\w*|ToolContext|ToolRuntime|RunnableConfig|Injected\w+|\w*CallbackManager\w*|Context)\b"
)
_RECEIVERS: Final = ("self", "cls")


class Parameters:
    def __init__(self, function: Callable[..., Any], ignore: Iterable[str]) -> None:
        try:
            declared = list(inspect.signature(function).parameters.values())
        except ValueError:  # some built-ins have no signature
            declared = []
        self._positional = [
            p.name for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]
        self._rest = next((p.name for p in declared if p.kind is p.VAR_POSITIONAL), "args")
        self._hidden = {ignore} if isinstance(ignore, str) else set(ignore)
        unknown = self._hidden - {p.name for p in declared}
        if unknown and not any(p.kind is p.VAR_KEYWORD for p in declared):
            raise TypeError(f"ignore= names {min(unknown)!r}, which is not a parameter of the function")
        self._hidden.update(p.name for p in declared if _INJECTED.search(str(p.annotation)))
        self._hidden.update(name for name in self._positional[:1] if name in _RECEIVERS)

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments that were given, by name."""
        named = dict(zip(self._positional, args, strict=False), **kwargs)
        if len(args) > len(self._positional):
            named[self._rest] = args[len(self._positional) :]
        for name in self._hidden:
            named.pop(name, None)
        return named


def masked(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """In name order, so that a retry is seen however its arguments were passed."""
    return {
        name: _mask(arguments[name]) if is_secret_key(name) else arguments[name] for name in sorted(arguments)
    }


def describe(error: BaseException, arguments: Mapping[str, Any]) -> str:
    """The exception as one short text without secrets."""
    try:
        message = str(error)[: 2 * MAX_SCANNED_TEXT]
    except Exception:
        message = ""
    message = without_echoes(message, dict(arguments))
    return f"{type(error).__name__}: {excerpt(message, MAX_ERROR)}" if message else type(error).__name__


def _mask(value: Any) -> Any:
    if isinstance(value, str):
        # Enough of a checksum that different values don't look like retries, and too little to guess from.
        return f"{REDACTED} {zlib.crc32(value.encode(errors='replace')) & 0xFFF:03x}"
    return value if value is None or isinstance(value, bool) else REDACTED
