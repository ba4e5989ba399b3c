"""Lets the monitor find the echo of a secret that capture kept out of the spool.

Capture parses no body, so it cannot remove the echo itself. A fingerprint is the secret's length, its last
two bytes and a checksum, which is short where the secret is short enough to be guessed.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Final

from toolpulse.redact.echoes import LONGEST_SECRET, MOST_SECRETS, parts_of, spellings, usable
from toolpulse.redact.forms import MIN_UNGUESSABLE_LENGTH
from toolpulse.redact.names import is_secret_key
from toolpulse.redact.urls import secrets_in_url

META_KEY: Final = "secret_fingerprints"  # in a record's meta
ENDING_BYTES: Final = 2
MOST_FINGERPRINTS: Final = 4 * MOST_SECRETS

_OTHER_KEY = re.compile("idempotency|partition|cache|websocket|project|surrogate")


def fingerprints(secrets: Iterable[str]) -> list[str]:
    return [each for secret in sorted(usable(secrets)) for each in _of_secret(secret)]


def request_meta(url: str = "", headers: Iterable[tuple[bytes, bytes]] = ()) -> dict[str, list[str]]:
    """What a record's meta says of the secrets in a request's URL and headers."""
    found = fingerprints(secrets_in_url(url)) if "?" in url or "@" in url else []
    for name, value in headers:
        if _is_secret_header(name):
            found += _of_header(value[:LONGEST_SECRET])
    return {META_KEY: found} if found else {}


def echoed(wanted: Any, encoded: bytes) -> Iterator[str]:
    """The secrets with these fingerprints that some JSON holds, which must not escape what is not ASCII."""
    for fingerprint in wanted[:MOST_FINGERPRINTS] if isinstance(wanted, list) else ():
        with suppress(ValueError):  # a record from elsewhere may hold anything
            length, ending = _parse(str(fingerprint))
            for candidate in _ending_in(ending, length, encoded):
                if _of_spelling(candidate) == fingerprint:
                    yield json.loads(b'"%b"' % candidate)


def _ending_in(ending: bytes, length: int, encoded: bytes) -> set[bytes]:
    candidates, end = set(), length - 1
    while (start := encoded.find(ending, end - 1)) >= 0:
        end = start + ENDING_BYTES
        if not encoded[end : end + 1].isalnum():
            candidates.add(encoded[end - length : end])
    return candidates


@lru_cache(maxsize=1024)
def _parse(fingerprint: str) -> tuple[int, bytes]:
    length, ending, _ = fingerprint.split(":")
    if len(ending) != 2 * ENDING_BYTES or int(length) < ENDING_BYTES:
        raise ValueError("not a fingerprint")
    return int(length), bytes.fromhex(ending)


@lru_cache(maxsize=1024)
def _is_secret_header(name: bytes) -> bool:
    text = name.decode("latin-1").lower()
    return (
        is_secret_key(text)
        or text == "mcp-session-id"
        or (text.endswith("key") and not _OTHER_KEY.search(text))
    )


@lru_cache(maxsize=1024)
def _of_header(value: bytes) -> list[str]:
    return fingerprints(parts_of(value.decode(errors="replace")))


@lru_cache(maxsize=1024)
def _of_secret(secret: str) -> list[str]:
    in_json = (json.dumps(spelling, ensure_ascii=False)[1:-1] for spelling in spellings(secret))
    return sorted(_of_spelling(spelling.encode(errors="replace")) for spelling in in_json)


def _of_spelling(spelling: bytes) -> str:
    checksum = blake2b(spelling, digest_size=4 if len(spelling) >= MIN_UNGUESSABLE_LENGTH else 2)
    return f"{len(spelling)}:{spelling[-ENDING_BYTES:].hex()}:{checksum.hexdigest()}"
