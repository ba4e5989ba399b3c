"""Keeps secrets, and for a `shape_only` tool people's names, out of what is counted."""

from hashlib import blake2b
from typing import Any

import msgspec

from toolpulse import paths
from toolpulse.answers.formats import FORMATS, format_numbers
from toolpulse.calls import Breach, Call
from toolpulse.paths import ANY_KEY, ITEM, is_data_key
from toolpulse.profile.vocabulary import Field, Vocabulary
from toolpulse.redact.people import error_kind, personal_keys
from toolpulse.redact.stand_ins import stand_in


def hide(secret: str) -> str:
    """Only plain text is ever kept as an enum value. Any other stays, so that its format is still counted."""
    return stand_in(secret) if FORMATS[format_numbers([secret])[0]] == "text" else secret


def without_people(call: Call, vocabulary: Vocabulary) -> Call:
    """A copy whose error is only its kind, and whose maps have numbers for keys."""
    hidden: set[str] = set()
    request = _numbered(call.request, vocabulary.root("request"), None, hidden)
    response = _numbered(call.response, vocabulary.root("response"), None, hidden)
    if (reading := call.reading) and reading.value is not None:
        value = _numbered(reading.value, vocabulary.root("response"), None, hidden)
        reading = msgspec.structs.replace(reading, value=value)
    return msgspec.structs.replace(
        call,
        reading=reading,
        request=request,
        response=response,
        error=call.error and error_kind(call.error),
        breaches=tuple(dict.fromkeys(_without_keys(breach, hidden) for breach in call.breaches)),
    )


def _numbered(value: Any, field: Field | None, parent: str | None, hidden: set[str]) -> Any:
    known = field.children if field else {}
    if type(value) is list:
        return [_numbered(item, known.get(ITEM), None, hidden) for item in value]
    if type(value) is not dict:
        return value
    # A key that is already a field stays one, or it would seem to have gone missing.
    personal = {key for key in value if key not in known}
    if personal and list(known) != [ANY_KEY]:
        personal &= personal_keys(value, parent)
    hidden |= personal
    numbered = {}
    for key, item in value.items():
        if key in personal or is_data_key(key):
            number = int.from_bytes(blake2b(key.encode(errors="replace"), digest_size=8).digest())
            numbered[str(number)] = _numbered(item, known.get(ANY_KEY), None, hidden)
        else:
            numbered[key] = _numbered(item, known.get(key), key, hidden)
    return numbered


def _without_keys(breach: Breach, hidden: set[str]) -> Breach:
    if not breach.field:
        return breach
    path = tuple(ANY_KEY if segment in hidden else segment for segment in paths.parse(breach.field))
    return msgspec.structs.replace(breach, field=paths.render(path))
