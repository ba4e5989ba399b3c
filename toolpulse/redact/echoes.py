"""A tool may quote a secret that it was sent, in its error or its answer, where nothing gives it away."""

import base64
import html
import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice, repeat
from typing import Any, Final
from urllib.parse import quote, quote_plus, unquote

from toolpulse.redact.forms import REDACTED
from toolpulse.redact.names import word_set, words_of
from toolpulse.redact.pairs import secret_cells, secret_items, secret_keys
from toolpulse.redact.stand_ins import FILLER, stand_in
from toolpulse.redact.text import MAX_SCANNED_TEXT, secrets_in_text
from toolpulse.redact.urls import ALREADY_REDACTED

SHORTEST_SECRET: Final = 4
SHORTEST_UNMISTAKABLE: Final = 8  # a shorter secret counts only as a word of its own, and never in a key
LONGEST_SECRET: Final = 4096
MOST_SECRETS: Final = 64
MOST_VALUES: Final = 2000  # that are read of one body
FEW_MEMBERS: Final = 16
DEEPEST: Final = 32
REMEMBERED_LENGTH: Final = 200  # addresses, times and names come again and again

# What settings hold under names such as `auth`, and what credentials hold beside their secret.
_NO_SECRETS: Final = word_set(
    "true false none null basic bearer digest oauth oauth2 undefined default required optional enabled "
    "disabled include omit same-origin invalid expired missing"
)
_BESIDE_SECRETS: Final = word_set(
    "user username login email name id type kind method mode scheme provider region host domain url uri "
    "scope scopes tenant project expires at lang language locale theme timezone tz currency country"
)
_PATH = re.compile(r"~?(?:/[\w. -]++)+/?")  # under `pwd`, or the name of a file of credentials
_ARGUMENT = re.compile(r"(?:-[pPw]|[\w.@+-]{1,64}:(?!//))([^\s(]+)")  # as in -pPASSWORD and user:PASSWORD
_FIELD_NAME = re.compile(r"[A-Za-z_]+")
# Text without any of these holds no secret that only its place gives away.
# It opens with one set of characters, which `re` looks for ten times as fast as for alternatives.
_TELLING = re.compile(r"""[=:'"@ $/](?:(?<=[=:'"@])|(?<= )(?:-|(?i:by) )|(?<=\$)\$|(?<=\w/)\w)""")


def secrets_in(value: Any) -> set[str]:
    """The texts in a JSON value that a name or a place calls secret."""
    found: set[str] = set()
    if type(value) is dict and len(value) <= FEW_MEMBERS and _is_plain(value):
        return found
    waiting: list[tuple[Any, bool]] = [(value, False)]
    for value, secret in waiting:  # it grows meanwhile
        room = MOST_VALUES - len(waiting)
        if type(value) is str:
            if secret:
                found.update(parts_of(value))
            elif _TELLING.search(value, 0, MAX_SCANNED_TEXT):
                is_short = len(value) <= REMEMBERED_LENGTH
                found.update(_in_short_text(value) if is_short else _in_text(value[:MAX_SCANNED_TEXT]))
        elif type(value) is int and secret:
            found.add(str(value))
        elif type(value) is dict and room > 0:
            members = with_text_keys(value, room)
            hidden = secret_keys(members)
            if list in map(type, members.values()):
                waiting += zip(secret_cells(members), repeat(True))
            if hidden or secret:
                waiting += [
                    (item, key in hidden or (secret and not _is_beside_secrets(key)))
                    for key, item in members.items()
                ]
            else:
                waiting += zip(members.values(), repeat(False))
        elif type(value) in (list, tuple) and room > 0:
            places = secret_items(value[:room]) if value and type(value[0]) is str else ()
            waiting += [(item, secret or place in places) for place, item in enumerate(value[:room])]
    return usable(found) if found else found


def _is_plain(members: dict[Any, Any]) -> bool:
    """As most requests are: words and numbers under harmless names."""
    for key, value in members.items():
        kind = type(value)
        if type(key) is not str or kind in (dict, list, tuple):
            return False
        if kind is str and _TELLING.search(value, 0, MAX_SCANNED_TEXT):
            return False
    return not secret_keys(members)


def with_text_keys(value: dict[Any, Any], most: int) -> dict[str, Any]:
    """Its first members."""
    if len(value) <= most and set(map(type, value)) <= {str}:
        return value
    return {str(key): item for key, item in islice(value.items(), most)}


def parts_of(credential: str) -> Iterator[str]:
    """A credential, and what a server reads in it: a token after its scheme, a password, or cookies."""
    credential = credential[:LONGEST_SECRET].strip()
    scheme, _, token = credential.partition(" ")
    if token and scheme.lower() in ("bearer", "basic", "token", "apikey", "key", "bot"):
        yield token
        if scheme.lower() == "basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(token + "==").decode().partition(":")
                yield password or user
        return
    yield credential
    if "=" in credential.rstrip("="):
        for cookie in credential.split(";")[:MOST_SECRETS]:
            name, _, value = cookie.partition("=")
            if len(value) >= SHORTEST_UNMISTAKABLE and (name.strip() == "id" or not _is_beside_secrets(name)):
                yield unquote(value.strip('" '))
    if argument := _ARGUMENT.fullmatch(credential):
        yield argument[1]
    elif _TELLING.search(credential):
        yield from secrets_in_text(credential)


def usable(secrets: Iterable[str]) -> set[str]:
    """Without those that ordinary text would hold anyway, and what is already redacted."""
    kept = (
        secret
        for secret in secrets
        if len(secret) >= SHORTEST_SECRET
        and secret.lower() not in _NO_SECRETS
        and not _PATH.fullmatch(secret)
        and not (secret.startswith(REDACTED) or FILLER in secret or ALREADY_REDACTED.fullmatch(secret))
    )
    return set(sorted(kept)[:MOST_SECRETS])


@lru_cache(maxsize=1024)
def spellings(secret: str) -> frozenset[str]:
    """The ways in which a tool might write it."""
    if secret.isascii() and secret.isalnum():
        return frozenset([secret])
    raw = secret.encode(errors="replace")
    escaped = (json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1], repr(secret)[1:-1])
    return frozenset(
        [secret, quote(raw, safe=""), quote(raw), quote_plus(raw), html.escape(secret), *escaped]
    )


def without_echoes(value: Any, arguments: Any) -> Any:
    """The JSON value, without any text that is secret in `arguments`."""
    return without(value, secrets_in(arguments))


def without(value: Any, secrets: Collection[str], mark: str = REDACTED) -> Any:
    """The JSON value with the secrets replaced wherever they stand. What is unchanged is the same object."""
    return _Replacer(secrets, mark).of(value, 0) if secrets else value


def with_stand_ins(value: Any, secrets: Collection[str]) -> Any:
    """The same for a body that is still to be counted, whose fields, formats and lengths must not change."""
    return _Replacer(secrets, None).of(value, 0)


class _Replacer:
    def __init__(self, secrets: Collection[str], mark: str | None) -> None:
        self._secrets = sorted({each for secret in secrets for each in spellings(secret)}, key=_longest_first)
        self._mark = mark

    def of(self, value: Any, depth: int) -> Any:
        if type(value) is str:
            return self._text(value)
        if type(value) is dict and depth < DEEPEST:
            members = {self._key(str(key)): self.of(item, depth + 1) for key, item in value.items()}
            same = all(key in value and value[key] is item for key, item in members.items())
            return value if same else members
        if type(value) in (list, tuple) and depth < DEEPEST:
            items = [self.of(item, depth + 1) for item in value]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if type(value) is int and self._mark and str(value) in self._secrets:
            return 0
        return value

    def _key(self, key: str) -> str:
        """Someone's password is "customer", and the field of that name must not go missing."""
        return key if not self._mark and _FIELD_NAME.fullmatch(key) else self._text(key, keys=True)

    def _hide(self, secret: str) -> str:
        return self._mark or stand_in(secret)

    def _text(self, text: str, keys: bool = False) -> str:
        for secret in self._secrets:
            if secret in text:
                if len(secret) >= SHORTEST_UNMISTAKABLE:
                    text = text.replace(secret, self._hide(secret))
                elif not keys:
                    text = self._hide(secret).join(
                        re.split(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", text)
                    )
            if text.endswith("…"):  # an excerpt that ends inside the secret
                start = text.rfind(secret[:SHORTEST_SECRET], -len(secret) - 1)
                if start >= 0 and secret.startswith(text[start:-1]):
                    text = text[:start] + self._hide(text[start:-1]) + "…"
        return text


def _longest_first(text: str) -> tuple[int, str]:
    return -len(text), text


def _in_text(text: str) -> Iterable[str]:
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return secrets_in(json.loads(text))
    # An assignment has no clear end, as in `Pwd=…;Database=app`.
    found = {
        each for secret in secrets_in_text(text) for each in (secret, secret.partition(";")[0].rstrip(".)"))
    }
    return (part for secret in found for part in parts_of(secret))


@lru_cache(maxsize=4096)
def _in_short_text(text: str) -> tuple[str, ...]:
    return tuple(_in_text(text))


@lru_cache(maxsize=4096)
def _is_beside_secrets(key: str) -> bool:
    return not _BESIDE_SECRETS.isdisjoint(words_of(key)[-1:])
