"""The file of rules in a data folder: the monitor or a sender writes it, and capture follows it."""

import contextlib
import json
import os
import threading
import time
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

if TYPE_CHECKING:
    from toolpulse.shield.rules import Rule

FILE_NAME: Final = "shield.json"
FORMAT: Final = 1  # capture passes over a book of any other, since it might misread a symptom
MAX_BYTES: Final = 16 * 1024**2
# Rules outlast a monitor's restart, but not a monitor that is gone.
LIFETIME: Final = 6 * 3600
RENEW_EVERY: Final = 600
RECHECK_SECONDS: Final = 0.25
LONGEST_WAIT: Final = 0.1  # for the disk, once

_BYPASS: Final = "bypass"  # the file that `toolpulse bypass on` leaves


def encode(rules: list[Any], now: float) -> bytes:
    """Empty without rules. Monitors with the same rules make the same bytes."""
    expires_at = now // RENEW_EVERY * RENEW_EVERY + LIFETIME
    book = {"format": FORMAT, "expires_at": expires_at, "rules": rules}
    return json.dumps(book, sort_keys=True).encode() if rules else b""


def edition(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def read(data_dir: Path) -> bytes:
    try:
        return (data_dir / FILE_NAME).read_bytes()
    except FileNotFoundError:
        return b""


def write(data_dir: Path, content: bytes) -> None:
    """Readers get the old book or the new one, never a part."""
    if content == read(data_dir):
        return
    if not content:
        (data_dir / FILE_NAME).unlink(missing_ok=True)
        return
    draft = data_dir / f"{FILE_NAME}.{os.getpid()}.{threading.get_ident()}"
    try:
        draft.touch(0o600)
        draft.write_bytes(content)
        draft.replace(data_dir / FILE_NAME)
    finally:
        draft.unlink(missing_ok=True)


class Book:
    def __init__(self, content: bytes = b"") -> None:
        """What it cannot make sense of is no rule."""
        self._rules: list[Rule] = []
        self._expires_at = 0.0
        if content:
            with contextlib.suppress(Exception):
                self._load(json.loads(content))

    def __bool__(self) -> bool:
        return bool(self._rules)

    @property
    def has_expired(self) -> bool:
        return time.time() > self._expires_at

    def rules(self, environment: str | None) -> "list[Rule]":
        return [rule for rule in self._rules if (environment or "") in rule.environments]

    def rule(self, tool: str, environment: str | None) -> "Rule | None":
        return next((rule for rule in self.rules(environment) if rule.tool == tool), None)

    def _load(self, book: dict[str, Any]) -> None:
        from toolpulse.shield.rules import Rule  # most processes never need it

        self._expires_at = float(book["expires_at"])
        for data in book["rules"] if book["format"] == FORMAT else ():
            with contextlib.suppress(Exception):
                self._rules.append(Rule(data))


class BookWatch:
    """Reads the file on a short-lived thread, so that a stuck disk holds up one call, and only briefly."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._book, self._content = Book(), b""
        self._stale_at = 0.0
        self._reader: threading.Thread | None = None
        self._waits_until = 0.0

    def current(self) -> Book:
        """Never raises."""
        now, reader = time.monotonic(), self._reader
        if now < self._stale_at:
            return self._book
        with contextlib.suppress(RuntimeError):  # no thread to be had
            if not (reader and reader.is_alive()):
                self._waits_until = now + LONGEST_WAIT
                reader = self._reader = threading.Thread(
                    target=self._read, name="toolpulse-rules", daemon=True
                )
                reader.start()
            reader.join(max(self._waits_until - now, 0))
        return self._book

    def _read(self) -> None:
        try:
            content = read(self._data_dir)
            if content and (self._data_dir / _BYPASS).exists():
                content = b""
        except OSError:
            content = b""
        if content != self._content:
            self._book, self._content = Book(content), content
        self._stale_at = time.monotonic() + RECHECK_SECONDS
