"""What an answer amounts to as a whole: results, nothing, or an error in disguise."""

from functools import lru_cache
from typing import Any, Final, NamedTuple

from toolpulse.paths import ANY_KEY, Path, is_data_key

# Containers that describe an answer without being it.
_TRIMMINGS: Final = frozenset(
    [
        "meta",
        "metadata",
        "_meta",
        "_metadata",
        "pagination",
        "paging",
        "pageInfo",
        "page_info",
        "links",
        "_links",
        "_shards",
        "extensions",
        "errors",
        "warnings",
        "response_metadata",
    ]
)
_ERROR_KEYS: Final = frozenset({"error", "errors", "error_message", "errorMessage", "error_code", "fault"})
_VERDICT_KEYS: Final = frozenset({"ok", "success", "status"})
_MARKERS: Final = _ERROR_KEYS | _VERDICT_KEYS
_FAILED: Final = ("error", "fail", "failed", "failure")
_MOST_ERROR_BODY_KEYS: Final = 6
_DEEPEST_WRAPPER: Final = 3
_CONTAINERS: Final = frozenset({list, dict})


class Contents(NamedTuple):
    empty: bool
    results: int | None = None  # the length of the main list, if there is just one
    path: Path = ()  # of the only container


_NOTHING: Final = Contents(True)
_SOMETHING: Final = Contents(False)


def contents(body: Any, path: Path = ()) -> Contents:
    """A body is empty if it is null, "", [] or {}, or all its containers are. Wrappers are looked into."""
    kind = type(body)
    if kind is list:
        return _of_list(len(body), path)
    if kind is not dict:
        return _NOTHING if body is None or (kind is str and (not body or body.isspace())) else _SOMETHING
    if not body:
        return Contents(True, None, path)
    keys = [key for key, value in body.items() if type(value) in _CONTAINERS and key not in _TRIMMINGS]
    if len(keys) == 1 and len(path) < _DEEPEST_WRAPPER:
        return contents(body[keys[0]], (*path, ANY_KEY if is_data_key(keys[0]) else keys[0]))
    return Contents(True, None, path) if keys and not any(body[key] for key in keys) else _SOMETHING


@lru_cache(maxsize=1024)  # which is quicker than making one
def _of_list(length: int, path: Path) -> Contents:
    return Contents(not length, length, path)


def is_error_body(body: Any) -> bool:
    """A small object that says it failed, and carries nothing else of substance."""
    if type(body) is not dict or len(body) > _MOST_ERROR_BODY_KEYS or _MARKERS.isdisjoint(body):
        return False
    status = body.get("status")
    says_so = (
        body.get("ok") is False
        or body.get("success") is False
        or (type(status) is str and status.lower() in _FAILED)
        or any(body.get(key) and type(body[key]) in (str, dict, list, bool) for key in _ERROR_KEYS)
    )
    return says_so and not any(
        value and type(value) in (list, dict) and key not in _ERROR_KEYS and key not in _TRIMMINGS
        for key, value in body.items()
    )
