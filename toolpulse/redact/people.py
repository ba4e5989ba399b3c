"""For a `shape_only` tool: what might name a person, in an error or among an object's keys."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final

from toolpulse.redact.names import word_set, words_of

ANY_ERROR: Final = "error"

_ERROR_KIND = re.compile(
    r"""(?:[a-z_]+\.)*(?:[A-Z][A-Za-z]{0,60})?(?:Error|Exception|Timeout|Exit)(?=:|\Z)
    |(?:-\d{1,5}|[1-5]\d\d)(?=[: ]|\Z)
    |(?:timeout|dns|tls|protocol|unreachable|upstream_proxy|connection_(?:refused|closed|failed)
        |no[_ ](?:response|reply)|stream[ ]closed|HTTP[ ]\d{3}|tool[ ]error
        |task[ ]failed|server[_ ]exited|cancell?ed)\Z""",
    re.VERBOSE,
)
_IDENTIFIER = re.compile(r"[$@_]{0,2}[A-Za-z][A-Za-z0-9_:-]*|\(text\)")
_CAPITALISED = re.compile(r"[A-Z][a-z]+")
_PLURAL = re.compile(r"[a-z]+[^sui]s|people|staff|children|roster|directory|map|lookup|index|leaderboard")
# Plurals that name a fixed set of fields.
_RECORDS: Final = word_set(
    "details settings options params parameters arguments args properties props attributes fields results "
    "stats statistics metrics links headers flags features preferences limits totals coordinates coords "
    "dimensions timestamps dates bounds capabilities extensions credentials facts filters variables hits "
    "series"
)
_FIELD_WORDS: Final = word_set(
    "id name type kind status state code message error errors total count size page limit offset next "
    "previous cursor more data items results result nodes edges info meta value values key title "
    "description url date time at min max mean first last start end from to before after old new source "
    "target request response input output billing shipping home work primary default current user owner "
    "author sender recipient address email"
)


def error_kind(error: str) -> str:
    """The exception's class, the code or capture's own word for the failure, and none of the tool's text."""
    found = _ERROR_KIND.match(error)
    return found[0] if found else ANY_ERROR


def personal_keys(members: Mapping[str, Any], parent: str | None) -> set[str]:
    """The keys that seem to be a map's data, and no names of fields. `parent` is the object's own key."""
    open_keys = [key for key in members if not _is_field_word(key)]
    if parent and _names_a_map(parent):
        return set(open_keys)
    # Among keys in lower case, or without a single common field, `Alice` is no field.
    capitals_are_odd = len(open_keys) == len(members) or any(
        key[:1].islower() for key in (*members, parent or "")
    )
    records = {key: frozenset(item) for key in open_keys if type(item := members[key]) is dict and item}
    alike = Counter(records.values())
    return {
        key
        for key in open_keys
        if not _IDENTIFIER.fullmatch(key)
        or (capitals_are_odd and _CAPITALISED.match(key))
        or (key in records and alike[records[key]] > 1)
    }


@lru_cache(maxsize=4096)
def _is_field_word(key: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(key)) and not _FIELD_WORDS.isdisjoint(words_of(key)[-1:])


@lru_cache(maxsize=4096)
def _names_a_map(key: str) -> bool:
    words = words_of(key) or [""]
    return (
        "by" in words[:-1]
        or "per" in words[:-1]
        or (words[-1] not in _RECORDS and bool(_PLURAL.fullmatch(words[-1])))
    )
