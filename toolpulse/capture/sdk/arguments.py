"""Names a call's arguments, and keeps credentials and frameworks' own objects out of the record."""

import inspect
import json
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final

from toolpulse.capture.sdk.snapshot import snapshot
from toolpulse.redact import MAX_SCANNED_TEXT, REDACTED, excerpt, is_secret_key
from toolpulse.redact.echoes import secrets_in, without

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
        self._ignored = set(self._hidden)
        self._secret_defaults = {
            p.name: p.default for p in declared if is_secret_key(p.name) and p.default is not p.empty
        }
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

    def unrecorded(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """What the function gets that `named` leaves out, and that may be a secret for it to quote."""
        if not (self._ignored or self._secret_defaults):
            return {}
        given = dict(zip(self._positional, args, strict=False), **kwargs)
        return self._secret_defaults | {name: given[name] for name in self._ignored if name in given}


def withheld_secrets(arguments: Mapping[str, Any], unrecorded: Mapping[str, Any]) -> set[str]:
    """Those that the record will not show, so that the monitor could not know their echoes."""
    secrets: set[str] = set()
    for name, value in {**unrecorded, **arguments}.items():
        if hasattr(type(value), "get_secret_value"):
            name, value = "secret", value.get_secret_value()
        if is_secret_key(name):
            if type(value) is bytes:
                value = value.decode(errors="replace")
            elif type(value) is not str:
                value = json.loads(snapshot(value).data or "null")
            secrets |= secrets_in({name: value})
        elif name in unrecorded:
            secrets |= secrets_in(value)
    return secrets


def masked(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """In name order, so that a retry is seen however its arguments were passed."""
    return {
        name: _mask(arguments[name]) if is_secret_key(name) else arguments[name] for name in sorted(arguments)
    }


def describe(error: BaseException, arguments: Mapping[str, Any], withheld: set[str]) -> str:
    """The exception as one short text without secrets."""
    try:
        message = str(error)[: 2 * MAX_SCANNED_TEXT]
    except Exception:
        message = ""
    message = without(message, secrets_in(dict(arguments)) | withheld)
    return f"{type(error).__name__}: {excerpt(message, MAX_ERROR)}" if message else type(error).__name__


def _mask(value: Any) -> Any:
    if isinstance(value, str):
        # Enough of a checksum that different values don't look like retries, and too little to guess from.
        return f"{REDACTED} {zlib.crc32(value.encode(errors='replace')) & 0xFFF:03x}"
    return value if value is None or isinstance(value, bool) else REDACTED
