"""Replaces the secrets in a call's bodies with stand-ins that detection cannot tell from the real values.

A stand-in has its value's type, format and length, and is an enum value only if that was. It is made from a
keyed hash, so equal values stay equal and others stay apart: retries and stuck values depend on that.
"""

import hashlib
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Final

from msgspec.structs import replace

from toolpulse.answers.formats import FORMATS, could_be_enum_value, format_numbers
from toolpulse.calls import UNKNOWN, Call, Side
from toolpulse.paths import ANY_KEY, ITEM, Path, is_data_key, render
from toolpulse.readers.registry import parses
from toolpulse.readers.secrets import without_named_secrets
from toolpulse.redact import (
    MAX_EXAMPLE_TEXT,
    MAX_SCANNED_TEXT,
    REDACTED,
    excerpt,
    is_card,
    is_secret_key,
    scrub_text,
    secret_items,
    secret_members,
)
from toolpulse.redact.stand_ins import STAND_IN

SIDES: Final[tuple[Side, ...]] = ("request", "response")
MARK_LENGTH: Final = 8
CARD_DIGITS_KEPT: Final = 4  # the issuer's, which keep a long id that only looks like a card in its bin
REMEMBERED_LENGTH: Final = 200
DATE_LENGTH: Final = 18  # the start of a text that makes it a local date or a mail date

_LETTERS: Final = "ghijklmnopqrstuvwxyz"  # none that could make a word look hexadecimal
_OPENINGS: Final = {"url": "s3://", "json": '["', "html": "<html"}
_FIXED_FORMATS: Final = frozenset({"datetime", "datetime without zone", "date", "number"})


class Masker:
    def __init__(self, key: str) -> None:
        self._key = hashlib.sha256(key.encode()).digest()
        self._places: set[Path] = set()

    def mask(self, call: Call) -> None:
        for side in SIDES:
            if (body := getattr(call, side)) is not UNKNOWN:
                self._places = set()
                if side == "response" and type(body) is str:
                    self._text_answer(call)
                else:
                    setattr(call, side, self._value(body, (), secret=False))
                call.masked += tuple((side, render(_as_in_breaches(place))) for place in self._places)

    def _text_answer(self, call: Call) -> None:
        """A masked text may no longer be readable, so its fields go with it, masked as JSON's are.

        Only the partition's owner knows the tool's format. It gets what each reader makes of the text.
        """
        text, found = call.response, dict(parses(call.response))
        masked = {
            name: replace(each, value=self._value(each.value, (), False)) for name, each in found.items()
        }
        call.response = self._text(text, False, without_named_secrets(text, found.values()))
        if call.response != text:
            self._places.add(())
        if self._places and not call.failed:
            call.parses = masked

    def _value(self, value: Any, place: Path, secret: bool) -> Any:
        kind = type(value)
        if kind is dict:
            return self._object(value, place, secret)
        if kind is list:
            return self._array(value, (*place, ITEM), secret)
        masked = value
        if kind is str:
            masked = self._text(value, secret)
        elif kind is int and (secret or is_card(value)):
            kept = 1 if secret else CARD_DIGITS_KEPT
            masked = int(("1" if secret else str(value)[:kept]) + self._scrambled(str(abs(value)))[kept:])
        elif kind is float and secret:
            masked = int.from_bytes(self._noise(repr(value), 4)) / 2**32
        if masked is not value:
            self._places.add(place)
        return masked

    def _object(self, value: dict[str, Any], place: Path, secret: bool) -> dict[str, Any]:
        paired = secret_members(value)
        masked = {}
        for key, item in value.items():
            hides = secret or is_secret_key(key) or key in paired
            shown = key
            if (clean := _scrubbed(key)) != key:
                number = int.from_bytes(self._noise(key, 6))
                shown = f"{REDACTED} {number:015d}" if is_data_key(key) else clean
                self._places.add(place)
            masked[shown] = self._value(item, (*place, shown), hides)
        return masked

    def _array(self, items: list[Any], place: Path, secret: bool) -> list[Any]:
        paired = secret_items(items)
        return [self._value(item, place, secret or number in paired) for number, item in enumerate(items)]

    def _text(self, text: str, secret: bool, cleaned: str | None = None) -> str:
        """`cleaned` is the text less the secrets that are already known."""
        cleaned = cleaned or text
        if text == REDACTED or not text.strip():
            return text
        if secret:
            shown = REDACTED
        elif len(text) > MAX_SCANNED_TEXT:  # a stored example shows no more than its start
            shown = REDACTED if _format(text) == "json" else excerpt(cleaned, MAX_EXAMPLE_TEXT)
        elif (shown := _scrubbed(self._within_json(cleaned))) == text:
            return text
        wanted = (_format(text), could_be_enum_value(text))
        for stand_in in self._stand_ins(text, shown, *wanted):
            if (_format(stand_in), could_be_enum_value(stand_in)) == wanted:
                break
        return stand_in

    def _within_json(self, text: str) -> str:
        if text[0] not in "{[":
            return text
        places, self._places = self._places, set()
        try:
            masked = self._value(json.loads(text), (), secret=False)
            return json.dumps(masked) if self._places else text
        except (ValueError, RecursionError):
            return text
        finally:
            self._places = places

    def _stand_ins(self, text: str, shown: str, form: str, is_enum: bool) -> Iterator[str]:
        """The most telling first."""
        letters = "".join(_LETTERS[byte % len(_LETTERS)] for byte in self._noise(text, 48))

        def fitted(start: str, least: int = 0) -> str:
            """`start` and a mark of the value, in the text's length. At least that much of `start` stays."""
            kept = start[: max(len(text) - MARK_LENGTH - 1, least)]
            return f"{kept}~{letters[:MARK_LENGTH]}".ljust(len(text), "~")[: len(text)]

        if is_enum:
            yield letters[: len(text)]
        elif form in _FIXED_FORMATS:
            yield self._scrambled(text)
        elif form == "uuid":
            yield self._scrambled(text, "0123456789abcdef")
        elif form == "email":
            yield f"{letters.ljust(64, 'x')[: len(text) - 4]}@x.x".ljust(len(text), "x")
        yield fitted(shown)
        if form.endswith(" date"):
            yield fitted(self._scrambled(text)[:DATE_LENGTH], DATE_LENGTH)
        opening = _OPENINGS.get(form, "")
        yield fitted(opening, len(opening))

    def _scrambled(self, text: str, alphabet: str = "0123456789") -> str:
        return "".join(
            alphabet[byte % len(alphabet)] if character.lower() in alphabet else character
            for character, byte in zip(text, self._noise(text, len(text)), strict=True)
        )

    def _noise(self, text: str, length: int) -> bytes:
        return hashlib.shake_256(self._key + text.encode(errors="replace")).digest(length)


def _format(text: str) -> str:
    return FORMATS[format_numbers([text])[0]]


def _scrubbed(text: str) -> str:
    """The text as it is, if all its secrets have stand-ins already."""
    scrubbed = _remembered_scrub(text) if len(text) <= REMEMBERED_LENGTH else scrub_text(text)
    return text if scrubbed == text or scrubbed == STAND_IN.sub(REDACTED, text) else scrubbed


def _as_in_breaches(place: Path) -> Path:
    return tuple(ANY_KEY if isinstance(step, str) and is_data_key(step) else step for step in place)


_remembered_scrub = lru_cache(maxsize=16384)(scrub_text)
