"""Examples of bodies, which keep each value's type and little else."""

import json
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Final

from toolpulse.redact.echoes import REMEMBERED_LENGTH, with_text_keys, without_echoes
from toolpulse.redact.forms import REDACTED, is_card
from toolpulse.redact.names import MAX_KEY_TEXT
from toolpulse.redact.pairs import secret_items, secret_keys
from toolpulse.redact.text import MAX_SCANNED_TEXT, excerpt

MAX_EXAMPLE_TEXT: Final = 200
MAX_EXAMPLE_ITEMS: Final = 5
MAX_EXAMPLE_KEYS: Final = 60
MAX_EXAMPLE_DEPTH: Final = 12
MAX_EXAMPLE_VALUES: Final = 400


def redact(value: Any, clean: Callable[[str], str] = str) -> Any:
    """A small example of a JSON value that is fit to store. Whatever is shown keeps its type.

    `clean` is given each text first.
    """
    return _Example(clean).of(without_echoes(value, value), 0, secret=False)


_short_excerpt = lru_cache(maxsize=4096)(excerpt)


class _Example:
    def __init__(self, clean: Callable[[str], str]) -> None:
        self._clean = clean
        self._room = MAX_EXAMPLE_VALUES

    def of(self, value: Any, depth: int, secret: bool) -> Any:
        self._room -= 1
        if isinstance(value, str):
            return REDACTED if secret and value else self._text(value, depth)
        if isinstance(value, dict):
            return self._object(value, depth + 1, secret) if depth < MAX_EXAMPLE_DEPTH else {}
        if isinstance(value, list | tuple):
            return self._array(value, depth + 1, secret) if depth < MAX_EXAMPLE_DEPTH else []
        if isinstance(value, bool):
            return value
        if isinstance(value, int):
            return 0 if secret or is_card(value) else value
        if isinstance(value, float) and math.isfinite(value):
            return 0.0 if secret else value
        return None

    def _text(self, text: str, depth: int) -> str:
        if len(text) <= MAX_SCANNED_TEXT and text.lstrip().startswith(("{", "[", '"')):
            try:
                nested = self.of(json.loads(text), depth + 1, secret=False)
            except (ValueError, RecursionError):
                pass
            else:
                text = json.dumps(nested, ensure_ascii=False)
                return text if len(text) <= MAX_EXAMPLE_TEXT else text[: MAX_EXAMPLE_TEXT - 1] + "…"
        text = self._clean(text)
        return (_short_excerpt if len(text) <= REMEMBERED_LENGTH else excerpt)(text, MAX_EXAMPLE_TEXT)

    def _object(self, value: dict[Any, Any], depth: int, secret: bool) -> dict[str, Any]:
        members = with_text_keys(value, MAX_EXAMPLE_KEYS)
        hidden = secret_keys(members)
        example: dict[str, Any] = {}
        for key, item in members.items():
            if self._room <= 0:
                break
            shown = (
                _short_excerpt(key, MAX_KEY_TEXT) if len(key) <= MAX_KEY_TEXT else excerpt(key, MAX_KEY_TEXT)
            )
            if shown in example:
                shown = f"{shown} {len(example)}"
            example[shown] = self.of(item, depth, secret or key in hidden)
        return example

    def _array(self, items: list[Any] | tuple[Any, ...], depth: int, secret: bool) -> list[Any]:
        example: list[Any] = []
        paired = secret_items(items[:MAX_EXAMPLE_KEYS])
        for place, item in enumerate(items[:MAX_EXAMPLE_ITEMS]):
            if self._room <= 0:
                break
            example.append(self.of(item, depth, secret or place in paired))
        return example
