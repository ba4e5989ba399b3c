"""Turns any Python value into JSON, without raising, changing it or consuming it."""

import dataclasses
import datetime
import enum
import json
from collections import UserList, deque
from collections.abc import AsyncIterator, Iterator, Mapping, Set, ValuesView
from contextlib import suppress
from pathlib import PurePath
from typing import Any, Final, NamedTuple

from toolpulse.redact import REDACTED

MAX_BYTES: Final = 2 * 1024**2
MAX_ITEMS: Final = MAX_BYTES // 2  # each takes two bytes at least

# Their `str` is their value. Named by package, so that none has to be imported.
_TEXT_PACKAGES: Final = frozenset({"decimal", "fractions", "uuid", "ipaddress", "pydantic", "pydantic_core"})
_SIZED: Final = (dict, list, str, tuple)
_NATIVE: Final = (*_SIZED, int, float, type(None))
_OPAQUE: Final = object()


class Snapshot(NamedTuple):
    """JSON, or else the reason why there is none."""

    data: bytes = b""
    skipped: str | None = None


class _TooLargeError(Exception):
    pass


def snapshot(value: Any) -> Snapshot:
    try:
        if not isinstance(value, _NATIVE):
            plain = _plain(value)
            if plain is _OPAQUE:
                return Snapshot(skipped=_why_opaque(value))
            value = plain
        if isinstance(value, _SIZED) and len(value) > MAX_BYTES:
            raise _TooLargeError
        try:
            text = _encode(value)
        except TypeError:  # a key that JSON has no form for
            text = _encode(_with_text_keys(value))
    except _TooLargeError:
        return Snapshot(skipped="too_large")
    except RecursionError:
        return Snapshot(skipped="too_deep")
    except Exception:
        return Snapshot(skipped="unserializable")
    return Snapshot(text.encode()) if len(text) <= MAX_BYTES else Snapshot(skipped="too_large")


def _plain(value: Any) -> Any:
    """One step closer to JSON. It goes by the type, since asking a lazy object anything may run it."""
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    if hasattr(kind, "get_secret_value"):
        return REDACTED
    if hasattr(kind, "__pydantic_serializer__") and hasattr(kind, "model_dump"):
        return value.model_dump(by_alias=True, warnings=False)  # its JSON mode would drain generators
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name, None) for field in kind.__attrs_attrs__}
    if names := getattr(kind, "__struct_fields__", None) or getattr(kind, "__fields__", None):
        return {name: getattr(value, name, None) for name in names}  # msgspec, and pydantic 1
    if issubclass(kind, enum.Enum):
        return value.value
    if issubclass(kind, datetime.date | datetime.time):
        return value.isoformat()
    if issubclass(kind, datetime.timedelta):
        return f"{'-' * (value.days < 0)}PT{abs(value.total_seconds()):f}S"
    if issubclass(kind, Iterator):
        return _OPAQUE
    if issubclass(kind, PurePath) or package in _TEXT_PACKAGES:
        return str(value)
    if package == "numpy" and hasattr(kind, "tolist"):
        return _bounded(value, value.size).tolist()
    if issubclass(kind, Mapping):
        return dict(_bounded(value, len(value)))
    if issubclass(kind, Set | ValuesView | deque | range | UserList):
        items = list(_bounded(value, len(value)))
        if issubclass(kind, set | frozenset):  # so that equal arguments look equal
            with suppress(TypeError):
                items = sorted(items)
        return items
    return _OPAQUE


def _stand_in(value: Any) -> Any:
    """Never the object's `repr`, which may hold a secret or an address that differs on every call."""
    plain = _plain(value)
    return f"<{type(value).__name__}>" if plain is _OPAQUE else plain


def _bounded(value: Any, items: int) -> Any:
    if items > MAX_ITEMS:
        raise _TooLargeError
    return value


def _why_opaque(value: Any) -> str:
    if issubclass(type(value), bytes | bytearray | memoryview):
        return "binary"
    return "stream" if issubclass(type(value), Iterator | AsyncIterator) else "unserializable"


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {_text_key(key): _with_text_keys(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_text_keys(item) for item in value]
    return value if isinstance(value, str | int | float | None) else _with_text_keys(_stand_in(value))


def _text_key(key: Any) -> str:
    plain = _with_text_keys(key)
    return plain if isinstance(plain, str) else _encode(plain)


_encode: Final = json.JSONEncoder(separators=(",", ":"), default=_stand_in).encode
