"""Which names say that a value is secret."""

import re
from functools import lru_cache
from typing import Any, Final

MAX_KEY_TEXT: Final = 100
MOST_WORDS_IN_A_LABEL: Final = 4

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_KEY = re.compile(
    r"""pass_?(?:word|wd|phrase|code)|secrets?(?![a-z])|credential|authorization|cookie
    |(?:api|access|private|secret|signing|encryption|licen[cs]e|subscription|client|app|application|auth
        |master|account|consumer|routing|integration|service|session|ssh|functions)_?keys?(?![a-z])
    |(?:access|refresh|auth|api)_tokens|connection_?string|card_?number|security_code|code_verifier
    |(?:^|_)(?:pwd|jwt|bearer|cvv|cvc|ssn|otp|totp|csrf|xsrf|dsn|hmac|mnemonic)(?:_|$)
    |(?:^|_)(?:o?auth|(?:ssh|store|key)?pass|pin|signature)$|token(?:_value|_string)?$""",
    re.VERBOSE,
)
# Keys that speak about a secret without holding one, and tokens that only mark a place in a listing.
_HARMLESS_KEY = re.compile(
    r"""_(?:count|type|name|length|enabled|required|at|expires|expiry|url|uri|endpoint|policy|status)$
    |^(?:has|is|num|requires)_
    |(?:page|next|prev|previous|continuation|pagination|sync|cursor|per|first|max|stop|eos|bos)_?token$""",
    re.VERBOSE,
)
_QUALIFIER = re.compile(r" (?:\(|(?:for|of|value|again|confirmation)\b).*", re.IGNORECASE)
# Every secret name holds one of these, which are much quicker to look for.
_STEMS: Final = (
    *("pass", "secret", "credential", "auth", "cookie", "key", "token", "connection", "card", "security"),
    *(
        "verifier",
        "pwd",
        "jwt",
        "bearer",
        "cvv",
        "cvc",
        "ssn",
        "otp",
        "srf",
        "dsn",
        "hmac",
        "mnemonic",
        "pin",
    ),
    "signature",
)


def is_secret_key(key: str) -> bool:
    """Whether a field, header or parameter of this name holds a credential."""
    return _is_secret_key(key[-MAX_KEY_TEXT:])


def names_secret(name: Any) -> bool:
    """Whether a value is itself such a name. "Admin password" is, and the title "Secret Garden" is not."""
    return type(name) is str and len(name) <= MAX_KEY_TEXT and _names_secret(name)


def stems_in(text: str) -> list[str]:
    """Empty where the text surely holds no secret name."""
    lowered = text.lower()
    return [stem for stem in _STEMS if stem in lowered]


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def words_of(key: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(key)]


@lru_cache(maxsize=4096)
def _is_secret_key(key: str) -> bool:
    words = "_".join(words_of(key))
    return bool(_SECRET_KEY.search(words)) and not _HARMLESS_KEY.search(words)


@lru_cache(maxsize=4096)
def _names_secret(name: str) -> bool:
    if " " not in name:
        return _is_secret_key(name)
    words = "_".join(words_of(_QUALIFIER.sub("", name)))
    ends_so = any(len(words) - found.end() <= 1 for found in _SECRET_KEY.finditer(words))
    return name.count(" ") < MOST_WORDS_IN_A_LABEL and ends_so and not _HARMLESS_KEY.search(words)
