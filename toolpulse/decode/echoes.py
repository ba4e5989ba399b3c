"""Takes the secrets that a call was sent out of all that quotes them, before anything else sees the call."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Final

import msgspec

from toolpulse.calls import UNKNOWN, Call, Side
from toolpulse.paths import ANY_KEY, ITEM, Path, is_data_key, render
from toolpulse.redact import URL_REDACTED
from toolpulse.redact.echoes import secrets_in, spellings, with_stand_ins, without
from toolpulse.redact.fingerprints import echoed

# In a body that is counted, a shorter one is more likely a word of the tool's own, as in {"token": "USDC"}.
SHORTEST_IN_COUNTED_BODY: Final = 6

_encode = msgspec.json.Encoder(enc_hook=str).encode


def remove_echoes(call: Call, error: Any, fingerprints: Any) -> Any:
    """Changes the call's URL and bodies, and returns the error. `fingerprints` come from capture."""
    sent = secrets_in(call.request)
    failed = bool(error) or call.failed
    secrets = sent | secrets_in(call.response) if failed else sent
    if not (secrets or fingerprints):
        return error
    request, response = _encoded(call.request), _encoded(call.response)
    if fingerprints:
        others = _encoded([error, call.url])
        secrets = secrets.union(*(echoed(fingerprints, part) for part in (request, response, others)))
    if not secrets:
        return error
    telling = [secret for secret in secrets if len(secret) >= SHORTEST_IN_COUNTED_BODY]
    if call.url:
        call.url = without(call.url, telling, URL_REDACTED)
    _mask(call, "request", [secret for secret in telling if _count(secret, request) > (secret in sent)])
    if failed:  # its answer is not counted
        call.response = without(call.response, [secret for secret in secrets if _count(secret, response)])
    else:
        _mask(call, "response", [secret for secret in telling if _count(secret, response)])
    return without(error, secrets)


def _mask(call: Call, side: Side, secrets: list[str]) -> None:
    if secrets:
        body = getattr(call, side)
        setattr(call, side, masked := with_stand_ins(body, secrets))
        call.masked += tuple((side, render(place)) for place in set(_changes(body, masked, ())))


def _changes(old: Any, new: Any, place: Path) -> Iterator[Path]:
    if old is new:
        return
    if type(old) is list:
        for before, after in zip(old, new, strict=True):
            yield from _changes(before, after, (*place, ITEM))
    elif type(old) is dict and old.keys() == new.keys():
        for key, before in old.items():
            yield from _changes(before, new[key], (*place, ANY_KEY if is_data_key(key) else key))
    else:
        yield place


def _count(secret: str, encoded: bytes) -> int:
    return sum(map(encoded.count, _in_json(secret)))


@lru_cache(maxsize=1024)
def _in_json(secret: str) -> list[bytes]:
    return [_encoded(spelling)[1:-1] for spelling in spellings(secret)]


def _encoded(value: Any) -> bytes:
    try:
        return b"" if value is UNKNOWN else _encode(value)
    except UnicodeEncodeError:  # half a surrogate pair
        return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")
