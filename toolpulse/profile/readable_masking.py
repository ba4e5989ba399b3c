"""Masks whole bodies for files that people keep, in which a text's layout must outlast its secrets."""

from typing import Any, Final

from toolpulse.answers.formats import FORMATS, PROSE, format_numbers
from toolpulse.profile.masking import Masker
from toolpulse.readers.secrets import without_named_secrets
from toolpulse.redact import scrub_text

SHORTEST_DOCUMENT: Final = 16  # characters that a table or a record with a secret in it needs


class ReadableMasker(Masker):
    """A value that is a secret gets its stand-in. A text that holds some keeps all its other words."""

    def _text(self, text: str, secret: bool, cleaned: str | None = None) -> str:
        form = FORMATS[format_numbers([text])[0]]
        if secret or form not in PROSE or (form == "text" and len(text.split(maxsplit=1)) < 2):
            return super()._text(text, secret, cleaned)
        if cleaned is None and len(text) >= SHORTEST_DOCUMENT and ("\n" in text or "{" in text):
            cleaned = without_named_secrets(text)
        return scrub_text(self._within_json(cleaned or text))


class ConstantMasker(ReadableMasker):
    """Its stand-ins tell only a value's format and length, so they are the same on every run."""

    def __init__(self) -> None:
        super().__init__("")

    def masked(self, body: Any) -> Any:
        self._places = set()
        return self._value(body, (), secret=False)

    def _noise(self, text: str, length: int) -> bytes:
        return bytes(length)
